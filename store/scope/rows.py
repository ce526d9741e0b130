"""Limit a table to a scope's namespaces. A model that doesn't say how it belongs to namespaces is refused.

A model declares `NAMESPACE_COLUMN`: the name of a column, or None if it is about the cluster as a whole. It may add:
- `visible_given(own)`: the condition for the rows that someone sees, given the one for their own namespaces;
- `hide_others(censor)`: changes a loaded row so that its texts name no other namespace.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

from django.db.models import Model, Q, QuerySet
from django.db.models.query import ModelIterable

from store.models import PodVersion, WorkloadVersion
from store.scope.grants import Scope

_M = TypeVar("_M", bound=Model)

# An object is written `namespace/name`, which an image with a tag is not. A command has `-n namespace`, and a Service's
# address is `name.namespace.svc`.
_MENTION = re.compile(
    r"(?<![\w./-])(?:[A-Z]\w+/)?([a-z0-9][a-z0-9-]*)/[a-z0-9][\w.-]*+(?![:@]\w)"
    r'|(?:-n|[Nn]amespace) ([a-z0-9][a-z0-9-]*)|(?:(?<=amespace ")|(?<=amespace \\"))([a-z0-9][a-z0-9-]*)'
    r"|(?<![\w-])[\w-]++\.([a-z0-9][a-z0-9-]*)\.svc\b"
)
# Where a Service's address is hidden, so is its bare name.
_SERVICE = re.compile(r'(?<=service )\\?"[\w-]+\\?"')
# No team owns it, and a remedy may have to name one of its pods.
_SYSTEM = "kube-system"


class Censor:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._is_foreign = cache(self._look_up)

    def _look_up(self, word: str) -> bool:
        if word == _SYSTEM or self.scope.has_namespace(word):
            return False
        return any(table.objects.filter(namespace=word).exists() for table in (WorkloadVersion, PodVersion))

    def names_others(self, text: str) -> bool:
        return any(self._is_foreign(found[found.lastindex or 0]) for found in _MENTION.finditer(text))

    def masked(self, text: str) -> str:
        masked = _MENTION.sub(
            lambda found: "(hidden)" if self._is_foreign(found[found.lastindex or 0]) else found[0], text
        )
        return text if masked == text else _SERVICE.sub("(hidden)", masked)

    def restrict(self, rows: QuerySet[_M]) -> QuerySet[_M]:
        table: Any = rows.model
        if not hasattr(table, "NAMESPACE_COLUMN"):
            raise TypeError(f"{table.__name__} must declare NAMESPACE_COLUMN")
        if self.scope.namespaces is None or table.NAMESPACE_COLUMN is None:
            return rows
        own = in_namespaces(self.scope, table.NAMESPACE_COLUMN)
        rows = rows.filter(table.visible_given(own) if hasattr(table, "visible_given") else own)
        censor = self

        class Censored(ModelIterable[Any]):
            def __iter__(self) -> Iterator[Any]:
                for row in super().__iter__():
                    row.hide_others(censor)
                    yield row

        if hasattr(table, "hide_others"):
            # Django has no public hook on the rows of one queryset. This one survives filtering and slicing.
            rows._iterable_class = Censored
        return rows


def is_censored(rows: QuerySet[Any]) -> bool:
    return rows._iterable_class.__name__ == "Censored"


def in_namespaces(scope: Scope, column: str = "namespace") -> Q:
    if scope.namespaces is None:
        return Q()
    globs = sorted(each for each in scope.namespaces if "*" in each)
    condition = Q((f"{column}__in", sorted(scope.namespaces.difference(globs))))
    for glob in globs:
        start, _, rest = glob.partition("*")
        condition |= (
            Q((f"{column}__regex", f"^{glob.replace('*', '.*')}$")) if rest else Q((f"{column}__startswith", start))
        )
    return condition & ~Q((column, ""))
