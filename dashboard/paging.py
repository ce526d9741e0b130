"""Pages of a list.

The `page` parameter is a number. In the links between pages, a dot and a cursor follow it, so that a page starts where
the one before ended even if a poll has added or removed rows since.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from django.core.signing import BadSignature
from django.db.models import QuerySet
from django.http import QueryDict

from store.queries.keyset import slice_of
from store.queries.parameters import value_of, whole_number_from

T = TypeVar("T")

PAGE_SIZE = 50
LAST_PAGE = 10_000


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: list[T]
    number: int
    has_next: bool
    next_cursor: str | None = None
    previous_cursor: str | None = None
    # The whole list, for its totals.
    source: QuerySet[Any, T] | Sequence[T] | None = field(default=None, repr=False, compare=False)

    @property
    def has_previous(self) -> bool:
        return self.number > 1

    @property
    def next(self) -> str:
        return ".".join(filter(None, (str(min(self.number + 1, LAST_PAGE)), self.next_cursor)))

    @property
    def previous(self) -> str:
        """The first page is always the top of the list."""
        return ".".join(filter(None, (str(self.number - 1), self.previous_cursor if self.number > 2 else None)))

    def __iter__(self) -> Iterator[T]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def page_of(rows: QuerySet[Any, T] | Sequence[T], parameters: QueryDict, size: int = PAGE_SIZE) -> Page[T]:
    number = page_number(parameters)
    start = (number - 1) * size
    if not isinstance(rows, QuerySet):
        return Page(list(rows[start : start + size]), number, has_next=len(rows) > start + size, source=rows)
    cursor = value_of(parameters, "page").partition(".")[2]
    try:
        found = slice_of(rows, size, cursor, skip=0 if cursor else start)
    except BadSignature:
        # The address was edited, or comes from another installation.
        found = slice_of(rows, size, skip=start)
    return Page(found.rows, number, found.next is not None, found.next, found.previous, rows)


def page_number(parameters: QueryDict) -> int:
    number = value_of(parameters, "page").partition(".")[0]
    return whole_number_from({"page": number}, "page", 1, LAST_PAGE) or 1


def first_rows(rows: QuerySet[Any, T] | Sequence[T], size: int) -> Page[T]:
    """For a list beside a page's main one. `has_next` says that there are more."""
    return page_of(rows, QueryDict(), size)
