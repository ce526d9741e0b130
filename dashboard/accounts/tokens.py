"""The page of API tokens."""

from datetime import timedelta

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from dashboard.accounts.forms import TokenForm
from dashboard.accounts.roles import user_of, viewer_of
from store.accounts.tokens import create_token, revoke_token, token_rights, token_state, tokens_managed_by


@require_http_methods(["GET", "HEAD", "POST"])
def tokens(request: HttpRequest) -> HttpResponse:
    viewer, now = viewer_of(request), timezone.now()
    form, secret = TokenForm(request), None
    if form.is_valid():
        wanted, days = form.granted_to(form.cleaned_data["name"]), form.cleaned_data["days"]
        expires_at = now + timedelta(days=days) if days else None
        with form.showing_errors():
            # Shown in this answer: a redirect would have to store it on the way.
            secret = create_token(
                wanted.name,
                viewer.name,
                wanted.role,
                wanted.cluster_names,
                expires_at,
                user_of(request),
                wanted.namespace_patterns,
                wanted.team_names,
            )
            form.warn_of_unknown_names(wanted)
    rows = [(token, token_rights(token), token_state(token, now)) for token in tokens_managed_by(viewer)]
    return render(request, "accounts/tokens.html", {"form": form, "secret": secret, "rows": rows})


@require_POST
def revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    viewer = viewer_of(request)
    token = next((token for token in tokens_managed_by(viewer) if token.pk == token_id), None)
    if token is None:
        raise Http404
    revoke_token(token, viewer.name)
    messages.success(request, f"The token “{token.name}” is revoked.")
    return redirect("tokens")
