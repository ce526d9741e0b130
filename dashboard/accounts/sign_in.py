"""Signing in by password or by one-time link, and changing one's password."""

from http import HTTPStatus
from typing import Any

from axes.helpers import get_cool_off
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods

from dashboard.accounts.roles import user_of
from health.text.words import format_duration
from store.accounts.sign_in_links import redeem_sign_in_secret
from store.accounts.users import set_password
from store.accounts.viewer import is_from_provider

CAME_BY_LINK = "came_by_link"


class SignInForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {"invalid_login": "The name or the password is wrong."}


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    form_class = SignInForm

    def get_context_data(self, **content: Any) -> dict[str, Any]:
        return super().get_context_data(has_provider=bool(settings.OIDC), link_command=settings.LINK_COMMAND, **content)

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"label_suffix": ""}


def start_session(request: HttpRequest, user: User) -> None:
    login(request, user, backend="django.contrib.auth.backends.ModelBackend")


def refusal(request: HttpRequest, status: HTTPStatus, heading: str, message: str) -> HttpResponse:
    return render(request, "accounts/refused.html", {"heading": heading, "message": message}, status=status)


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    wait = get_cool_off(request)
    message = f"Try again in {format_duration(wait)}, or ask an admin for a sign-in link."
    response = refusal(request, HTTPStatus.TOO_MANY_REQUESTS, "Too many wrong passwords", message)
    response["Retry-After"] = str(int(wait.total_seconds()))
    return response


@login_not_required
@require_GET
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := redeem_sign_in_secret(secret):
        start_session(request, user)
        request.session[CAME_BY_LINK] = True
        if not user.has_usable_password():
            offer = f"You are signed in as {user.username}. That link is used up, and you have no password yet."
            messages.info(request, offer, extra_tags="offer-password")
    elif not request.user.is_authenticated:
        messages.error(request, "That link has been used or has expired.")
        return redirect("sign-in")
    return redirect("fleet")


@require_http_methods(["GET", "HEAD", "POST"])
def change_password(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if is_from_provider(user):
        return render(request, "accounts/password.html")
    # A link is how someone who has forgotten their password gets back in.
    knows_password = user.has_usable_password() and not request.session.get(CAME_BY_LINK)
    form_class = PasswordChangeForm if knows_password else SetPasswordForm
    form = form_class(user, request.POST if request.method == "POST" else None, label_suffix="")
    form.fields["new_password1"].help_text = "At least 12 characters. Not a common one, all digits, or like your name."
    form.fields["new_password2"].help_text = ""
    if not form.is_valid():
        return render(request, "accounts/password.html", {"form": form})
    set_password(user, form.cleaned_data["new_password1"], user.username)
    update_session_auth_hash(request, user)
    request.session.pop(CAME_BY_LINK, None)
    messages.success(request, "Your password is set, and your other sessions have ended.")
    return redirect("password")
