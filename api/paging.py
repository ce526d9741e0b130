"""Cursor paging over any ordering. A cursor holds the sort values of a row, so rows may come and go between pages."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.core import signing
from django.db.models import F, OrderBy, Q, QuerySet
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from store.models.versions import Versioned
from store.queries.parameters import ParameterError, value_of, whole_number_from

DEFAULT_PAGE_SIZE = 100
LARGEST_PAGE_SIZE = 500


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


class KeysetPagination(BasePagination):
    """Takes an ordered queryset, or a short list that is already in memory. It never counts."""

    next: str | None = None
    previous: str | None = None

    def paginate_queryset(
        self, queryset: QuerySet[Any] | Sequence[Any], request: Request, view: object = None
    ) -> list[Any]:
        self.request = request
        size = whole_number_from(request.query_params, "page_size", 1, LARGEST_PAGE_SIZE) or DEFAULT_PAGE_SIZE
        return self._page_of_rows(queryset, size) if isinstance(queryset, QuerySet) else self._slice(queryset, size)

    def get_paginated_response(self, data: object) -> Response:
        return Response({"next": self.next, "previous": self.previous, "results": data})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        link = {"type": "string", "format": "uri", "nullable": True}
        properties = {"next": link, "previous": link, "results": schema}
        return {"type": "object", "required": list(properties), "properties": properties}

    def get_schema_operation_parameters(self, view: object) -> list[dict[str, Any]]:
        size = {"type": "integer", "minimum": 1, "maximum": LARGEST_PAGE_SIZE, "default": DEFAULT_PAGE_SIZE}
        return [
            {
                "name": "cursor",
                "in": "query",
                "description": "From `next` or `previous`.",
                "schema": {"type": "string"},
            },
            {"name": "page_size", "in": "query", "description": "The most results on a page.", "schema": size},
        ]

    def _page_of_rows(self, rows: QuerySet[Any], size: int) -> list[Any]:
        keys = _sort_keys(rows)
        scope = f"{rows.model.__name__} {keys}"
        backwards, position = self._cursor(scope) or (False, None)
        # Annotated, so that a column which is deferred or in another table costs no further query.
        rows = rows.annotate(**{f"sort_{index}": F(key.column) for index, key in enumerate(keys)})
        rows = rows.order_by(*(key.term(backwards=backwards) for key in keys))
        if position:
            rows = rows.filter(_beyond(keys, position, backwards=backwards))
        found = list(rows[: size + 1])
        page, has_more = found[:size], len(found) > size
        onward = self._link(scope, [backwards, _position_of(page[-1], keys)]) if has_more else None
        # From an empty page, whose rows have all gone, the way back starts at the list's very end.
        back = self._link(scope, [not backwards, _position_of(page[0], keys) if page else None]) if position else None
        self.next, self.previous = (back, onward) if backwards else (onward, back)
        return page[::-1] if backwards else page

    def _slice(self, items: Sequence[Any], size: int) -> list[Any]:
        start = self._cursor("offset") or 0
        self.next = self._link("offset", start + size) if start + size < len(items) else None
        self.previous = self._link("offset", max(0, start - size)) if start else None
        return list(items[start : start + size])

    def _cursor(self, scope: str) -> Any:
        # Signed, so its values need no checking, and it fits only the list and order it came from.
        text = value_of(self.request.query_params, "cursor")
        try:
            return signing.Signer(salt=scope).unsign_object(text) if text else None
        except signing.BadSignature:
            raise ParameterError("cursor", "it is not from this list in this order; start again without it") from None

    def _link(self, scope: str, cursor: object) -> str:
        signed = signing.Signer(salt=scope).sign_object(cursor, compress=True)
        return replace_query_param(self.request.build_absolute_uri(), "cursor", signed)


def _sort_keys(rows: QuerySet[Any]) -> list[SortKey]:
    nullable = {field.name for field in rows.model._meta.fields if field.null}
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
