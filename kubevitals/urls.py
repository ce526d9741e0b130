from django.urls import include, path

urlpatterns = [
    path("api/v1/", include("api.alerting.urls")),
    path("", include("api.urls")),
    path("", include("dashboard.accounts.urls")),
    path("", include("dashboard.alerting.urls")),
    path("", include("dashboard.urls")),
]

handler400 = "dashboard.errors.bad_request"
handler403 = "dashboard.errors.forbidden"
handler404 = "dashboard.errors.not_found"
handler500 = "dashboard.errors.server_error"
