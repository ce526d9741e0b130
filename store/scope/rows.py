"""Limit a table to a scope's namespaces. A model that doesn't say how it belongs to namespaces is refused.

A model declares `NAMESPACE_COLUMN`: the name of a column, or None if it is about the cluster as a whole. If more or
fewer rows than those of a reader's namespaces are theirs to see, its `visible_given(own)` gives the condition.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar, TypeVar

from django.db.models import Model, QuerySet
from django.db.models.query import ModelIterable

from store.models import DowntimeSpell, FindingVersion
from store.scope.findings import visible_findings, word_for
from store.scope.grants import Scope

_M = TypeVar("_M", bound=Model)
_PREPARED_AT_ONCE = 200


class _ForOneReader(ModelIterable[Any]):
    scope: ClassVar[Scope]


def restricted(rows: QuerySet[_M], scope: Scope) -> QuerySet[_M]:
    table: Any = rows.model
    if not hasattr(table, "NAMESPACE_COLUMN"):
        raise TypeError(f"{table.__name__} must declare NAMESPACE_COLUMN")
    if scope.namespaces is None or table.NAMESPACE_COLUMN is None:
        return rows
    if table is FindingVersion:
        return loaded_for(visible_findings(rows, scope), scope, word_for)
    own = scope.covering(table.NAMESPACE_COLUMN)
    rows = rows.filter(table.visible_given(own) if hasattr(table, "visible_given") else own)
    return loaded_for(rows, scope, _without_tenants) if table is DowntimeSpell else rows


def _without_tenants(spells: Sequence[DowntimeSpell], _scope: Scope) -> None:
    for spell in spells:
        spell.tenants = ""


def loaded_for(rows: QuerySet[_M], reader: Scope, prepare: Callable[[list[Any], Scope], None]) -> QuerySet[_M]:
    """Rows go through `prepare` as they are loaded, so no page can forget to. `values()` is not covered."""

    class Prepared(_ForOneReader):
        scope = reader

        def __iter__(self) -> Iterator[Any]:
            loaded = super().__iter__()
            while batch := list(islice(loaded, _PREPARED_AT_ONCE)):
                prepare(batch, reader)
                yield from batch

    # Django has no public hook on the rows of one queryset. This one survives filtering and slicing.
    rows._iterable_class = Prepared  # noqa: SLF001
    return rows


def limited_reader_of(rows: QuerySet[Any]) -> Scope | None:
    """None if the rows are loaded as they are stored. Otherwise a filter on their texts could give parts away."""
    loader = rows._iterable_class  # noqa: SLF001
    return loader.scope if issubclass(loader, _ForOneReader) else None
