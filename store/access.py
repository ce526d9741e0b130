"""Who is asking, and the tokens and links by which they prove it."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from store.models import AuditRecord, Profile, Role, SignInLink, Token

TOKEN_PREFIX = "kv_"
LINK_LIFE = timedelta(hours=1)
# Noting every use would turn each read into a write.
USE_NOTED_EVERY = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Viewer:
    """A signed-in user or a token."""

    name: str
    role: Role
    # None for all.
    clusters: frozenset[str] | None = None

    def has_role(self, role: Role) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)


def viewer_of_user(user: User) -> Viewer:
    profile = Profile.objects.filter(user=user).first()
    if profile is None:
        return Viewer(user.get_username(), Role.ADMIN if user.is_superuser else Role.VIEWER)
    return _viewer(user.get_username(), profile)


def viewer_of_token(secret: str) -> Viewer | None:
    now = timezone.now()
    live = Q(revoked_at__isnull=True) & (Q(expires_at__isnull=True) | Q(expires_at__gt=now))
    token = Token.objects.filter(live, digest=_digest(secret)).first()
    if token is None:
        return None
    if token.used_at is None or now - token.used_at > USE_NOTED_EVERY:
        Token.objects.filter(pk=token.pk).update(used_at=now)
    return _viewer(f"token {token.name}", token)


def create_token(
    name: str,
    actor: str,
    role: Role = Role.OPERATOR,
    clusters: Sequence[str] | None = None,
    expires_at: datetime | None = None,
) -> str:
    """Returns the token, which can't be had again."""
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    limited_to = None if clusters is None else list(clusters)
    with transaction.atomic():
        Token.objects.create(
            name=name, digest=_digest(secret), role=role, clusters=limited_to, expires_at=expires_at, created_by=actor
        )
        audit(actor, "token.create", name, f"{role} on {'all clusters' if clusters is None else ', '.join(clusters)}")
    return secret


def create_sign_in_secret(username: str = "admin") -> str:
    """For a one-time link. A user who doesn't exist yet is made an admin with no password."""
    user = User.objects.filter(username=username).first()
    if user is None:
        user = User.objects.create_user(username)
        Profile.objects.create(user=user, role=Role.ADMIN)
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lt=timezone.now()).delete()
    SignInLink.objects.create(user=user, digest=_digest(secret), expires_at=timezone.now() + LINK_LIFE)
    return secret


def redeem_sign_in_secret(secret: str) -> User | None:
    links = SignInLink.objects.filter(digest=_digest(secret), expires_at__gt=timezone.now())
    link = links.select_related("user").first()
    # Of two requests with the same link, only one deletes it.
    return link.user if link and links.delete()[0] and link.user.is_active else None


def audit(actor: str, action: str, target: str, detail: str = "") -> None:
    AuditRecord.objects.create(actor=actor, action=action, target=target, detail=detail)


def _viewer(name: str, grant: Profile | Token) -> Viewer:
    return Viewer(name, Role(grant.role), None if grant.clusters is None else frozenset(grant.clusters))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
