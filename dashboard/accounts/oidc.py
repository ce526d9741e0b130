"""Signing in through an OpenID Connect provider: the code flow, with PKCE and a nonce."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import reduce, wraps
from http import HTTPStatus
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET
from joserfc.errors import JoseError

from dashboard.accounts.sign_in import refusal, start_session
from health.text.words import one_line, some_of
from store.accounts.groups import grants_to
from store.accounts.users import admit_from_provider, turn_away_from_provider
from store.accounts.viewer import Viewer, viewer_with
from store.models import Role

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
# Groups are read only at sign-in, so this is how long a change at the provider can take.
SESSION_LIFE = timedelta(hours=12)
NEXT_PAGE = "oidc_next"


def provider_view(view: Callable[[HttpRequest, Any], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Gives the view a client of the provider, and turns the provider's failures into pages."""

    @login_not_required
    @require_GET
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not settings.OIDC:
            raise Http404
        try:
            return view(request, _client())
        except requests.RequestException as error:
            logger.error("The OIDC provider did not answer: %s", one_line(str(error)))
            message = "Try again shortly. Meanwhile a local account, or a link from `kubevitals user link`, works."
            return refusal(request, HTTPStatus.BAD_GATEWAY, "The sign-in provider does not answer", message)
        except (AuthlibBaseError, JoseError) as error:
            # Only the code: a provider's description may quote what it was sent.
            logger.warning("An OIDC sign-in failed: %s", one_line(str(error.error), 60))
            message = "It was refused, took too long, or began in another browser. The web server's log has the cause."
            return refusal(request, HTTPStatus.BAD_REQUEST, "The sign-in did not succeed", message)

    return guarded


@provider_view
def start(request: HttpRequest, client: Any) -> HttpResponse:
    wanted = request.GET.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, allowed_hosts=None)
    response: HttpResponse = client.authorize_redirect(request, request.build_absolute_uri(reverse("oidc-callback")))
    request.session[NEXT_PAGE] = wanted if is_ours else reverse("fleet")
    return response


@provider_view
def callback(request: HttpRequest, client: Any) -> HttpResponse:
    claims = _claims(request, client)
    issuer, subject = claims["iss"], str(claims["sub"])
    name = str(claims.get("preferred_username") or claims.get("email") or subject)
    groups = _groups(claims)
    wanted = rights_of(name, groups)
    if wanted is None:
        turn_away_from_provider(issuer, subject)
        logger.warning("%s", one_line(f"{name} is in none of KUBEVITALS_OIDC_GROUPS, but in: {some_of(groups, 20)}"))
        message = "You are in no group that may use kubevitals. Ask an admin."
        return refusal(request, HTTPStatus.FORBIDDEN, "No access", message)
    user = admit_from_provider(issuer, subject, wanted)
    if not user.is_active:
        return refusal(request, HTTPStatus.FORBIDDEN, "No access", "Your account is disabled. Ask an admin.")
    next_page = request.session.pop(NEXT_PAGE, None) or reverse("fleet")
    start_session(request, user)
    # Given as seconds, it would start again whenever the session is saved.
    request.session.set_expiry(SESSION_LIFE)
    return HttpResponseRedirect(next_page)


def rights_of(name: str, groups: list[str]) -> Viewer | None:
    """The highest role, on the clusters of the groups that give it. A lower role's clusters would widen it."""
    grants = [
        viewer_with(name, grant.role, grant.clusters, grant.namespaces, teams)
        for grant, teams in grants_to(groups, settings.OIDC["groups"])
    ]
    if not grants:
        return None
    highest = max((grant.role for grant in grants), key=Role.values.index)
    return reduce(_joined, (grant for grant in grants if grant.role == highest))


def _joined(one: Viewer, other: Viewer) -> Viewer:
    """A scope is some clusters by some namespaces. If two grants don't add up to one, the first stands."""

    def union(some: frozenset[str] | None, more: frozenset[str] | None) -> frozenset[str] | None:
        return None if some is None or more is None else some | more

    is_alike = one.clusters == other.clusters or (one.namespaces, one.teams) == (other.namespaces, other.teams)
    if is_alike or other.covers(one):
        namespaces = union(one.namespaces, other.namespaces)
        teams = frozenset() if namespaces is None else one.teams | other.teams
        return replace(one, clusters=union(one.clusters, other.clusters), namespaces=namespaces, teams=teams)
    return one


def _client() -> Any:
    """A new one each time, so that it never holds keys that the provider has withdrawn."""
    provider = settings.OIDC
    return OAuth().register(
        "provider",
        client_id=provider["client_id"],
        client_secret=provider["client_secret"],
        server_metadata_url=f"{provider['issuer'].rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": provider["scope"], "code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )


def _claims(request: HttpRequest, client: Any) -> dict[str, Any]:
    token = client.authorize_access_token(request)
    # Without an ID token, nothing was verified, whatever else the answer holds.
    if "id_token" not in token or not token["userinfo"]["sub"]:
        raise AuthlibBaseError("missing_id_token_or_subject")
    claims = dict(token["userinfo"])
    if not _groups(claims) and client.server_metadata.get("userinfo_endpoint"):
        # Some providers give groups only here. The library checks that it is about the same subject.
        claims = dict(client.userinfo(token=token)) | {key: value for key, value in claims.items() if value}
    return claims


def _groups(claims: Mapping[str, Any]) -> list[str]:
    name = settings.OIDC["groups_claim"]
    found: Any = claims
    # A claim's own name may have dots, as Auth0's do. Otherwise they lead inside, as in `realm_access.roles`.
    for key in [name] if name in claims else name.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return [group for group in (found if isinstance(found, list) else [found]) if isinstance(group, str)]
