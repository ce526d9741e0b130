from django.urls import path

from dashboard.alerting import handover, incident_list, incidents, mail, silences

urlpatterns = [
    path("alerts/", incident_list.incidents, name="alerts"),
    path("alerts/<str:id>/acknowledge/", incidents.set_acknowledgement, name="acknowledge"),
    path("alerts/<str:id>/close/", incidents.close_left_open, name="close-alerts"),
    path("incidents/<str:id>/notes/", incidents.write_note, name="incident-notes"),
    path("handover/", handover.handover, name="handover"),
    path("mail/", mail.mail_log, name="mail-log"),
    path("mail/test/", mail.send_test_mail, name="test-mail"),
    path("mail/retry/", mail.retry_mail, name="retry-mail"),
    path("mail/<int:id>/", mail.message_page, name="message"),
    path("silences/", silences.silence_list, name="silences"),
    path("silences/new/", silences.new_silence, name="new-silence"),
    path("silences/<int:id>/end/", silences.stop_silence, name="end-silence"),
]
