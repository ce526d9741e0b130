"""The rights that an OIDC provider's groups give. The settings use this, so models are left to the caller."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Literal

import msgspec

from health.errors import InputError
from store.scope.names import TEAM_NAME, checked_namespaces, checked_teams

RoleName = Literal["viewer", "operator", "admin"]
# In a group's name, it stands for any team's.
ANY_TEAM = "{team}"


class GroupGrant(msgspec.Struct, forbid_unknown_fields=True):
    role: RoleName
    clusters: list[str] | None = None
    namespaces: list[str] | None = None
    team: str | Annotated[list[str], msgspec.Meta(min_length=1)] | None = None

    def teams(self, named_by_group: str) -> list[str]:
        given = [self.team] if isinstance(self.team, str) else self.team or []
        return [each.replace(ANY_TEAM, named_by_group) for each in given]

    def check(self, group: str) -> None:
        if group.count(ANY_TEAM) != any(ANY_TEAM in team for team in self.teams(ANY_TEAM)):
            raise InputError(f"{ANY_TEAM} must stand both in `team` and, once, in the name of the group {group!r}")
        checked_namespaces(self.namespaces)
        checked_teams(self.teams("team"))


def grants_to(groups: Iterable[str], grants: Mapping[str, GroupGrant]) -> list[tuple[GroupGrant, list[str]]]:
    """Each with its teams, in the order of `grants`. A group gets only the entry that names it most exactly."""
    order = list(grants)
    found = filter(None, (next(_entries_for(group, grants), None) for group in groups))
    return [(grants[name], teams) for name, teams in sorted(found, key=lambda entry: order.index(entry[0]))]


def _entries_for(group: str, grants: Mapping[str, GroupGrant]) -> Iterator[tuple[str, list[str]]]:
    if group in grants and ANY_TEAM not in group:
        yield group, grants[group].teams("")
    for name in sorted((name for name in grants if ANY_TEAM in name), key=len, reverse=True):
        before, after = map(re.escape, name.split(ANY_TEAM))
        if found := re.fullmatch(f"{before}({TEAM_NAME.pattern}){after}", group):
            teams = grants[name].teams(found[1])
            if all(map(TEAM_NAME.fullmatch, teams)):
                yield name, teams
