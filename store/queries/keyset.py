"""Paging by position, for pages and the API. A position is a row's sort values, so rows may come and go meanwhile."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.core import signing
from django.db.models import F, IntegerField, OrderBy, Q, QuerySet, Value
from django.db.models.functions import Cast

from store.models.versions import Versioned
from store.queries.dialects import UNINDEXED, nullable_columns
from store.queries.trouble_ranks import CALM, KNOWN_TROUBLE, TROUBLE


class SortKey(NamedTuple):
    column: str
    descending: bool
    nullable: bool

    def term(self, *, backwards: bool) -> OrderBy:
        nulls_first, nulls_last = (self.nullable and backwards) or None, (self.nullable and not backwards) or None
        return OrderBy(F(self.column), self.descending != backwards, nulls_first, nulls_last)

    def equal_to(self, value: object) -> Q:
        return Q((self.column, value))

    def beyond(self, value: object, *, backwards: bool) -> Q:
        """Nulls come last."""
        if value is None:
            return Q((f"{self.column}__isnull", False)) if backwards else Q(pk__in=[])
        further = Q((f"{self.column}__{'lt' if self.descending != backwards else 'gt'}", value))
        return further | self.equal_to(None) if self.nullable and not backwards else further


class Slice(NamedTuple):
    rows: list[Any]
    # The cursors of the slices on either side, if there are any.
    next: str | None
    previous: str | None


def cursor_signer(scope: str) -> signing.Signer:
    """A signed cursor needs no checking, and fits only the list and order that it came from.

    No character of it is escaped in an address, so it can be copied from one.
    """
    return signing.Signer(salt=scope, sep="~")


def slice_of(rows: QuerySet[Any], size: int, cursor: str = "", skip: int = 0) -> Slice:
    """The rows that follow `cursor`, or the first `skip` rows. Raises `BadSignature` for another list's cursor."""
    keys = _sort_keys(rows)
    signer = cursor_signer(f"{rows.model.__name__} {keys}")
    backwards, position = signer.unsign_object(cursor) if cursor else (False, None)
    # A list that is filtered first has few rows to rank, or has to read them all anyway.
    is_by_trouble = keys[0].column == TROUBLE
    # No index gives the rank. With a key before it, PostgreSQL may read every version in the hope of ranking fewer.
    if [key.column for key in keys[:2]] == [UNINDEXED, TROUBLE]:
        keys = keys[1:]
    found = (_read_by_trouble if is_by_trouble else _read)(rows, keys, position, skip, size + 1, backwards=backwards)
    page = found[:size]

    def cursor_at(row: object, *, backwards: bool) -> str:
        return signer.sign_object([backwards, row and _position_of(row, keys)], compress=True)

    onward = cursor_at(page[-1], backwards=backwards) if len(found) > size else None
    # From an empty page, whose rows have all gone, the way back starts at the list's very end.
    back = cursor_at(page[0] if page else None, backwards=not backwards) if position or skip else None
    return Slice(page[::-1], back, onward) if backwards else Slice(page, onward, back)


def _read_by_trouble(
    rows: QuerySet[Any], keys: list[SortKey], position: list[object] | None, skip: int, size: int, *, backwards: bool
) -> list[Any]:
    """Sorts only the few troubled rows. The others are all of one rank, so an index has them in order."""
    troubled = rows.filter(is_troubled=True).alias(**{TROUBLE: F(KNOWN_TROUBLE)})
    # Cast, as PostgreSQL reads a bare number in ORDER BY as the place of a column.
    calm = rows.filter(CALM).alias(**{TROUBLE: Cast(Value(0), IntegerField())})
    parts = [troubled, calm] if keys[0].descending != backwards else [calm, troubled]
    if position:
        parts = parts[parts.index(troubled if position[0] else calm) :]
    found = _read(parts[0], keys, position, skip, size, backwards=backwards)
    for rest in parts[1:] if len(found) < size else ():
        skip = max(skip - parts[0].count(), 0) if skip and not found else 0
        found += _read(rest, keys, None, skip, size, backwards=backwards)
    return found[:size]


def _read(
    rows: QuerySet[Any], keys: list[SortKey], position: list[object] | None, skip: int, size: int, *, backwards: bool
) -> list[Any]:
    # Annotated, so that a column which is deferred or in another table costs no further query.
    rows = rows.annotate(**{f"sort_{index}": F(key.column) for index, key in enumerate(keys)})
    rows = rows.order_by(*(key.term(backwards=backwards) for key in keys))
    if position:
        rows = rows.filter(_beyond(keys, position, backwards=backwards))
    return list(rows[skip : skip + size])


def _sort_keys(rows: QuerySet[Any]) -> list[SortKey]:
    nullable = nullable_columns(rows)
    # A version's primary key changes with every update, and its list's order is complete without it.
    tie_breakers = () if issubclass(rows.model, Versioned) else ("pk",)
    terms: Sequence[Any] = (*(rows.query.order_by or rows.model._meta.ordering), *tie_breakers)
    keys: dict[str, SortKey] = {}
    for term in terms:
        if isinstance(term, str):
            column, descending = term.removeprefix("-"), term.startswith("-")
        else:
            column, descending = term.expression.name, term.descending
        keys.setdefault(column, SortKey(column, descending, column in nullable))
    return list(keys.values())


def _position_of(row: object, keys: list[SortKey]) -> list[object]:
    values = [getattr(row, f"sort_{index}") for index in range(len(keys))]
    return [value.isoformat() if isinstance(value, datetime) else value for value in values]


def _beyond(keys: list[SortKey], position: list[object], *, backwards: bool) -> Q:
    key, value = keys[0], position[0]
    further = key.beyond(value, backwards=backwards)
    if len(keys) == 1:
        return further
    condition = further | (key.equal_to(value) & _beyond(keys[1:], position[1:], backwards=backwards))
    if key.nullable:
        return condition
    # This says nothing new, but lets the database enter an index at the cursor.
    return Q((f"{key.column}__{'lte' if key.descending != backwards else 'gte'}", value)) & condition
