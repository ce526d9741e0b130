"""Cursor paging over any ordering."""

from collections.abc import Sequence
from typing import Any

from django.core import signing
from django.db.models import QuerySet
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from store.queries.keyset import Slice, cursor_signer, slice_of
from store.queries.parameters import ParameterError, value_of, whole_number_from

DEFAULT_PAGE_SIZE = 100
LARGEST_PAGE_SIZE = 500


class KeysetPagination(BasePagination):
    """Takes an ordered queryset, or a short list that is already in memory. It never counts."""

    next: str | None = None
    previous: str | None = None

    def paginate_queryset(
        self, queryset: QuerySet[Any] | Sequence[Any], request: Request, view: object = None
    ) -> list[Any]:
        self.request = request
        size = whole_number_from(request.query_params, "page_size", 1, LARGEST_PAGE_SIZE) or DEFAULT_PAGE_SIZE
        cursor = value_of(request.query_params, "cursor")
        try:
            if isinstance(queryset, QuerySet):
                found = slice_of(queryset, size, cursor)
            else:
                found = _slice_of_list(queryset, size, cursor)
        except signing.BadSignature:
            raise ParameterError("cursor", "it is not from this list in this order; start again without it") from None
        self.next, self.previous = self._link(found.next), self._link(found.previous)
        return found.rows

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
                "description": "What follows `cursor=` in `next` or `previous`.",
                "schema": {"type": "string"},
            },
            {"name": "page_size", "in": "query", "description": "The most results on a page.", "schema": size},
        ]

    def _link(self, cursor: str | None) -> str | None:
        return cursor and replace_query_param(self.request.build_absolute_uri(), "cursor", cursor)


def _slice_of_list(items: Sequence[Any], size: int, cursor: str) -> Slice:
    signer = cursor_signer("offset")
    start = signer.unsign_object(cursor) if cursor else 0
    return Slice(
        list(items[start : start + size]),
        next=signer.sign_object(start + size) if start + size < len(items) else None,
        previous=signer.sign_object(max(0, start - size)) if start else None,
    )
