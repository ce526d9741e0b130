"""API tokens. Only their digests are stored."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import DatabaseError, transaction
from django.utils import timezone

from health.errors import InputError
from store.accounts.viewer import (
    Viewer,
    audit,
    digest_of,
    is_from_provider,
    viewer_granted,
    viewer_of_user,
    viewer_with,
)
from store.models import Role, Token

TOKEN_PREFIX = "kv_"
LONGEST_TOKEN_NAME = 100
# Noting every use would turn each read into a write.
USE_NOTED_EVERY = timedelta(minutes=5)
# A provider tells of someone's groups only when they sign in, and someone who has left never does.
PROVIDER_TRUSTED_FOR = timedelta(days=30)


def viewer_of_token(secret: str) -> Viewer | None:
    now = timezone.now()
    token = Token.objects.select_related("owner__profile").filter(digest=digest_of(secret)).first()
    if token is None or token_state(token, now) != "active":
        return None
    if token.used_at is None or now - token.used_at > USE_NOTED_EVERY:
        # With a full disk nothing can be written, and that is when someone needs to read.
        with suppress(DatabaseError):
            Token.objects.filter(pk=token.pk).update(used_at=now)
    return token_rights(token)


def token_rights(token: Token) -> Viewer:
    name = f"token {token.name} of {token.owner.username}" if token.owner else f"token {token.name}"
    granted = viewer_granted(name, token)
    return granted.within(viewer_of_user(token.owner)) if token.owner else granted


def token_state(token: Token, now: datetime) -> str:
    owner = token.owner
    if token.revoked_at or (owner and not owner.is_active):
        return "revoked"
    if token.expires_at and token.expires_at <= now:
        return "expired"
    if owner and is_from_provider(owner) and now - (owner.last_login or owner.date_joined) > PROVIDER_TRUSTED_FOR:
        return "paused"
    return "active"


def create_token(
    name: str,
    actor: str,
    role: Role = Role.VIEWER,
    clusters: Sequence[str] | None = None,
    expires_at: datetime | None = None,
    owner: User | None = None,
    namespaces: Sequence[str] | None = None,
    teams: Sequence[str] | None = None,
) -> str:
    """Returns the token. It is not stored, so it can't be shown again."""
    if not name.strip() or len(name) > LONGEST_TOKEN_NAME or not name.isprintable():
        raise InputError(f"a token's name is 1 to {LONGEST_TOKEN_NAME} printable characters")
    granted = viewer_with(name, role, clusters, namespaces, teams)
    if owner and granted.within(viewer_of_user(owner)).rights != granted.rights:
        raise InputError("a token can't have a role, clusters, teams or namespaces that you don't have")
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    with transaction.atomic():
        Token.objects.create(
            name=name,
            digest=digest_of(secret),
            expires_at=expires_at,
            created_by=actor,
            owner=owner,
            **granted.as_stored,
        )
        audit(actor, "token.create", name, granted.rights)
    return secret


def revoke_token(token: Token, actor: str) -> None:
    with transaction.atomic():
        if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
            audit(actor, "token.revoke", token.name, f"made by {token.created_by}")


def tokens_managed_by(viewer: Viewer) -> list[Token]:
    """A user's own and, for an admin, all that reach no further than the admin does. Newest first."""
    return [
        token
        for token in Token.objects.select_related("owner__profile").order_by("-pk")
        if (token.owner and token.owner.username == viewer.name)
        or (viewer.is_admin and viewer.covers(token_rights(token)))
    ]
