"""What a grant may name. The settings use this, so it needs no database."""

import re
from collections.abc import Collection

from health.errors import InputError
from health.text.words import one_line

# A label's value.
TEAM_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")
_PATTERN = re.compile(r"[a-z0-9*-]{1,63}")
_MOST_PATTERNS = 200


def checked_namespaces(patterns: Collection[str] | None) -> frozenset[str] | None:
    if patterns is None:
        return None
    if len(patterns) > _MOST_PATTERNS:
        raise InputError(f"at most {_MOST_PATTERNS} namespaces can be listed; use a team, or a glob such as shop-*")
    for pattern in patterns:
        if not _PATTERN.fullmatch(pattern):
            raise InputError(f"{one_line(pattern, 70)!r} is not a namespace's name, or a glob such as shop-*")
    return frozenset(patterns)


def checked_teams(names: Collection[str]) -> frozenset[str]:
    for name in names:
        if not TEAM_NAME.fullmatch(name):
            raise InputError(f"{one_line(name, 70)!r} can't be a team's name, which is the value of a label")
    return frozenset(names)
