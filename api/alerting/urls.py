from django.urls import path

from api.alerting import handover, incidents, mail, review, silences

urlpatterns = [
    path("review/", review.ReviewDetail.as_view(), name="api-review"),
    path("handover/", handover.HandoverDetail.as_view(), name="api-handover"),
    path("handover/report/", handover.HandoverReport.as_view(), name="api-handover-report"),
    path("incidents/", incidents.IncidentList.as_view(), name="api-incidents"),
    path("incidents/<str:id>/", incidents.IncidentDetail.as_view(), name="api-incident"),
    path("incidents/<str:id>/acknowledgement/", incidents.Acknowledge.as_view(), name="api-acknowledgement"),
    path("incidents/<str:id>/close/", incidents.CloseAlerts.as_view(), name="api-close-alerts"),
    path("incidents/<str:id>/report/", incidents.IncidentReport.as_view(), name="api-incident-report"),
    path("incidents/<str:id>/notes/", incidents.AddNote.as_view(), name="api-incident-notes"),
    path("silences/", silences.SilenceList.as_view(), name="api-silences"),
    path("silences/preview/", silences.SilencePreview.as_view(), name="api-silence-preview"),
    path("silences/<int:id>/", silences.SilenceDetail.as_view(), name="api-silence"),
    path("mail/", mail.MessageList.as_view(), name="api-mail"),
    path("mail/<int:id>/retry/", mail.MailRetry.as_view(), name="api-mail-retry"),
]
