"""Who is asking, what they may do, and the record of what they did."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.contrib.auth.models import User

from store.config.file import current_config
from store.models import AuditRecord, Role
from store.models.access import Grant
from store.queries.teams import Holding, held_by
from store.scope.grants import Scope
from store.scope.names import checked_namespaces, checked_teams


@dataclass(frozen=True)
class Viewer:
    """A signed-in user or a token."""

    name: str
    role: Role
    # None for all.
    clusters: frozenset[str] | None = None
    namespaces: frozenset[str] | None = None
    # Their Namespaces come on top of `namespaces`, which is then not None.
    teams: frozenset[str] = frozenset()
    # For a token: the namespaces that it names and that its owner has only through a team.
    lent: frozenset[Holding] = frozenset()

    @cached_property
    def scope(self) -> Scope:
        """By the labels that Namespaces have now. With only teams, a cluster counts only if one of them is in it."""
        held = held_by(self.teams, current_config()) | self.lent
        places = frozenset(each for each in held if self.clusters is None or each.cluster in self.clusters)
        has_only_places = self.namespaces is not None and not self.namespaces
        clusters = frozenset(each.cluster for each in places) if has_only_places else self.clusters
        return Scope(clusters, self.namespaces, places)

    @property
    def team_names(self) -> list[str]:
        return sorted(self.teams)

    @property
    def as_stored(self) -> dict[str, Any]:
        """The columns of a `Grant`."""
        limits = {"clusters": self.cluster_names, "namespaces": self.namespace_patterns, "teams": self.team_names}
        return {"role": self.role, **limits}

    @property
    def namespace_patterns(self) -> list[str] | None:
        return None if self.namespaces is None else sorted(self.namespaces)

    @property
    def named_namespaces(self) -> list[str]:
        return sorted({*(self.namespaces or ()), *(each.namespace for each in self.lent)})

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
        limits = ", ".join([*(f"team {team}" for team in self.team_names), *self.named_namespaces]) or "no namespace"
        return f"{self.role} on {clusters}" + ("" if self.namespaces is None else f", in {limits}")

    def covers(self, other: "Viewer") -> bool:
        return other.within(self) == other

    def within(self, limit: "Viewer") -> "Viewer":
        """This viewer, less whatever `limit` may not do."""
        role = self.role if limit.has_role(self.role) else limit.role
        named = Scope(self.clusters, self.namespaces)
        kept = named.within(Scope(limit.clusters, limit.namespaces))
        if self.namespaces is None or limit.namespaces is None:
            return Viewer(self.name, role, kept.clusters, kept.namespaces, self.teams | limit.teams, self.lent)
        lent = {each for each in self.lent if limit.scope.has_place(each.cluster, each.namespace)}
        if kept.namespaces != self.namespaces:
            lent |= {each for each in limit.scope.places if named.has_place(each.cluster, each.namespace)}
        return Viewer(self.name, role, kept.clusters, kept.namespaces, self.teams & limit.teams, frozenset(lent))


COMMAND_LINE = Viewer("command line", Role.ADMIN)


def viewer_with(
    name: str,
    role: str,
    clusters: Collection[str] | None,
    namespaces: Collection[str] | None = None,
    teams: Collection[str] | None = None,
) -> Viewer:
    """With neither namespaces nor a team, it has all namespaces."""
    patterns = checked_namespaces((namespaces or ()) if teams else namespaces)
    return Viewer(
        name, Role(role), None if clusters is None else frozenset(clusters), patterns, checked_teams(teams or ())
    )


def viewer_granted(name: str, grant: Grant) -> Viewer:
    return viewer_with(name, grant.role, grant.clusters, grant.namespaces, grant.teams)


def viewer_of_user(user: User) -> Viewer:
    if not hasattr(user, "profile"):
        return Viewer(user.get_username(), Role.ADMIN if user.is_superuser else Role.VIEWER)
    return viewer_granted(user.get_username(), user.profile)


def is_from_provider(user: User) -> bool:
    return hasattr(user, "profile") and bool(user.profile.issuer)


def audit(actor: str, action: str, target: str, detail: str = "") -> None:
    AuditRecord.objects.create(actor=actor, action=action, target=target, detail=detail)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
