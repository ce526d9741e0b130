from django.contrib.auth.views import LogoutView
from django.urls import path

from dashboard.accounts import oidc, sign_in, tokens, users

urlpatterns = [
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/<str:secret>/", sign_in.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(next_page="sign-in", http_method_names=["post"]), name="sign-out"),
    path("oidc/start/", oidc.start, name="oidc-start"),
    path("oidc/callback/", oidc.callback, name="oidc-callback"),
    path("password/", sign_in.change_password, name="password"),
    path("tokens/", tokens.tokens, name="tokens"),
    path("tokens/<int:token_id>/revoke/", tokens.revoke, name="token-revoke"),
    path("users/", users.users, name="users"),
    path("users/<int:user_id>/", users.edit_user, name="user"),
    path("users/<int:user_id>/link/", users.make_link, name="user-link"),
    path("audit/", users.audit_log, name="audit"),
]
