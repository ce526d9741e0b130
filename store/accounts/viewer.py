"""Who is asking, what they may do, and the record of what they did."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from django.contrib.auth.models import User

from store.models import AuditRecord, Role
from store.scope.grants import Scope, checked_namespaces


@dataclass(frozen=True, slots=True)
class Viewer:
    """A signed-in user or a token."""

    name: str
    role: Role
    # None for all.
    clusters: frozenset[str] | None = None
    namespaces: frozenset[str] | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self.clusters, self.namespaces)

    @property
    def namespace_patterns(self) -> list[str] | None:
        return None if self.namespaces is None else sorted(self.namespaces)

    def has_role(self, role: Role) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def is_full_admin(self) -> bool:
        return self.is_admin and self.scope.is_everything

    @property
    def cluster_names(self) -> list[str] | None:
        return None if self.clusters is None else sorted(self.clusters)

    @property
    def rights(self) -> str:
        clusters = "all clusters" if self.cluster_names is None else ", ".join(self.cluster_names) or "no cluster"
        patterns = self.namespace_patterns
        return f"{self.role} on {clusters}" + (
            "" if patterns is None else f", in {', '.join(patterns) or 'no namespace'}"
        )

    def covers(self, other: "Viewer") -> bool:
        return other.within(self) == other

    def within(self, limit: "Viewer") -> "Viewer":
        """This viewer, less whatever `limit` may not do."""
        role = self.role if limit.has_role(self.role) else limit.role
        scope = self.scope.within(limit.scope)
        return Viewer(self.name, role, scope.clusters, scope.namespaces)


COMMAND_LINE = Viewer("command line", Role.ADMIN)


def viewer_with(
    name: str, role: str, clusters: Collection[str] | None, namespaces: Collection[str] | None = None
) -> Viewer:
    return Viewer(name, Role(role), None if clusters is None else frozenset(clusters), checked_namespaces(namespaces))


def viewer_of_user(user: User) -> Viewer:
    if not hasattr(user, "profile"):
        return Viewer(user.get_username(), Role.ADMIN if user.is_superuser else Role.VIEWER)
    return viewer_with(user.get_username(), user.profile.role, user.profile.clusters, user.profile.namespaces)


def is_from_provider(user: User) -> bool:
    return hasattr(user, "profile") and bool(user.profile.issuer)


def audit(actor: str, action: str, target: str, detail: str = "") -> None:
    AuditRecord.objects.create(actor=actor, action=action, target=target, detail=detail)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
