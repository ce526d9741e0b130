"""The clusters and namespaces that someone may see."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from django.db.models import Q

from health.errors import InputError
from health.text.words import one_line

_PATTERN = re.compile(r"[a-z0-9*-]{1,63}")
_MOST_PATTERNS = 200


@dataclass(frozen=True, slots=True)
class Scope:
    # None for all.
    clusters: frozenset[str] | None = None
    # Names, or globs with `*`. None for all, with all that is said about the cluster as a whole.
    namespaces: frozenset[str] | None = None

    @property
    def is_everything(self) -> bool:
        return self.clusters is None and self.namespaces is None

    def has_namespace(self, namespace: str) -> bool:
        """`namespace` may itself be a glob. It counts only if one of ours covers it."""
        if self.namespaces is None:
            return True
        return bool(namespace) and any(fnmatchcase(namespace, pattern) for pattern in self.namespaces)

    def covering(self, column: str = "namespace") -> Q:
        """`has_namespace` as a condition on a column."""
        if self.namespaces is None:
            return Q()
        globs = sorted(each for each in self.namespaces if "*" in each)
        condition = Q((f"{column}__in", sorted(self.namespaces.difference(globs))))
        for glob in globs:
            start, _, rest = glob.partition("*")
            by_pattern = Q((f"{column}__regex", f"^{glob.replace('*', '.*')}$"))
            condition |= by_pattern if rest else Q((f"{column}__startswith", start))
        return condition & ~Q((column, ""))

    def within(self, limit: "Scope") -> "Scope":
        """Two globs that only overlap give nothing, which errs on the side of too little."""
        clusters = self.clusters if limit.clusters is None else limit.clusters
        if self.clusters is not None and limit.clusters is not None:
            clusters = self.clusters & limit.clusters
        if self.namespaces is None or limit.namespaces is None:
            return Scope(clusters, limit.namespaces if self.namespaces is None else self.namespaces)
        kept = frozenset(filter(limit.has_namespace, self.namespaces))
        narrower = (each for each in limit.namespaces if self.has_namespace(each))
        return Scope(clusters, kept | {each for each in narrower if not Scope(None, kept).has_namespace(each)})


def checked_namespaces(patterns: Collection[str] | None) -> frozenset[str] | None:
    if patterns is None:
        return None
    if len(patterns) > _MOST_PATTERNS:
        raise InputError(f"at most {_MOST_PATTERNS} namespaces can be listed; use a glob such as shop-*")
    for pattern in patterns:
        if not _PATTERN.fullmatch(pattern):
            raise InputError(f"{one_line(pattern, 70)!r} is not a namespace's name, or a glob such as shop-*")
    return frozenset(patterns)
