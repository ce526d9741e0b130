"""Who is asking, and the tokens and links by which they prove it."""

import hashlib
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from health.errors import InputError
from store.models import AuditRecord, Profile, Role, SignInLink, Token

TOKEN_PREFIX = "kv_"
LONGEST_TOKEN_NAME = 100
LINK_LIFE = timedelta(hours=1)
# Noting every use would turn each read into a write.
USE_NOTED_EVERY = timedelta(minutes=5)
# A provider tells of someone's groups only when they sign in, and someone who has left never does.
PROVIDER_TRUSTED_FOR = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class Viewer:
    """A signed-in user or a token."""

    name: str
    role: Role
    # None for all.
    clusters: frozenset[str] | None = None

    def has_role(self, role: Role) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def is_full_admin(self) -> bool:
        return self.is_admin and self.clusters is None

    @property
    def cluster_names(self) -> list[str] | None:
        return None if self.clusters is None else sorted(self.clusters)

    @property
    def rights(self) -> str:
        if self.cluster_names is None:
            return f"{self.role} on all clusters"
        return f"{self.role} on {', '.join(self.cluster_names) or 'no cluster'}"

    def covers(self, other: "Viewer") -> bool:
        return other.within(self) == other

    def within(self, limit: "Viewer") -> "Viewer":
        """This viewer, less whatever `limit` may not do."""
        role = self.role if limit.has_role(self.role) else limit.role
        if self.clusters is None or limit.clusters is None:
            return Viewer(self.name, role, limit.clusters if self.clusters is None else self.clusters)
        return Viewer(self.name, role, self.clusters & limit.clusters)


COMMAND_LINE = Viewer("command line", Role.ADMIN)


def viewer_with(name: str, role: str, clusters: Collection[str] | None) -> Viewer:
    return Viewer(name, Role(role), None if clusters is None else frozenset(clusters))


def viewer_of_user(user: User) -> Viewer:
    if not hasattr(user, "profile"):
        return Viewer(user.get_username(), Role.ADMIN if user.is_superuser else Role.VIEWER)
    return viewer_with(user.get_username(), user.profile.role, user.profile.clusters)


def is_from_provider(user: User) -> bool:
    return hasattr(user, "profile") and bool(user.profile.issuer)


def viewer_of_token(secret: str) -> Viewer | None:
    now = timezone.now()
    token = Token.objects.select_related("owner__profile").filter(digest=_digest(secret)).first()
    if token is None or token_state(token, now) != "active":
        return None
    if token.used_at is None or now - token.used_at > USE_NOTED_EVERY:
        Token.objects.filter(pk=token.pk).update(used_at=now)
    return token_rights(token)


def token_rights(token: Token) -> Viewer:
    granted = viewer_with(f"token {token.name}", token.role, token.clusters)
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
    role: Role = Role.OPERATOR,
    clusters: Sequence[str] | None = None,
    expires_at: datetime | None = None,
    owner: User | None = None,
) -> str:
    """Returns the token, which can't be had again."""
    if not name.strip() or len(name) > LONGEST_TOKEN_NAME or not name.isprintable():
        raise InputError(f"a token's name is 1 to {LONGEST_TOKEN_NAME} printable characters")
    granted = viewer_with(name, role, clusters)
    if owner and not viewer_of_user(owner).covers(granted):
        raise InputError("a token can't have a role or clusters that you don't have")
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    with transaction.atomic():
        Token.objects.create(
            name=name,
            digest=_digest(secret),
            role=role,
            clusters=granted.cluster_names,
            expires_at=expires_at,
            created_by=actor,
            owner=owner,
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


def create_sign_in_secret(username: str = "admin") -> str:
    """For a one-time link. A user who doesn't exist yet is made an admin with no password."""
    user = User.objects.filter(username=username).first()
    if user is None:
        with transaction.atomic():
            user = User.objects.create_user(username)
            Profile.objects.create(user=user, role=Role.ADMIN)
            audit(COMMAND_LINE.name, "user.create", username, viewer_of_user(user).rights)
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


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
