"""Pages of a list. Nothing is counted, since counting 150,000 pods costs more than showing 50."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet
from django.http import QueryDict

from store.queries.parameters import whole_number_from

T = TypeVar("T")

PAGE_SIZE = 50
LAST_PAGE = 10_000


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: list[T]
    number: int
    has_next: bool

    @property
    def has_previous(self) -> bool:
        return self.number > 1

    def __iter__(self) -> Iterator[T]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def page_of(rows: QuerySet[Any, T] | Sequence[T], parameters: QueryDict, size: int = PAGE_SIZE) -> Page[T]:
    number = page_number(parameters)
    start = (number - 1) * size
    found = list(rows[start : start + size + 1])
    return Page(found[:size], number, has_next=len(found) > size)


def page_number(parameters: QueryDict) -> int:
    return whole_number_from(parameters, "page", 1, LAST_PAGE) or 1


def first_rows(rows: QuerySet[Any, T] | Sequence[T], size: int = PAGE_SIZE) -> Page[T]:
    """For a list beside a page's main one. `has_next` says that there are more."""
    return page_of(rows, QueryDict(), size)
