"""Pages of a list. Nothing is counted, since counting 150,000 pods costs more than showing 50."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet
from django.http import QueryDict

from health.errors import InputError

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
    asked = parameters.get("page") or "1"
    if not (asked.isdecimal() and len(asked) < 10 and 1 <= int(asked) <= LAST_PAGE):
        raise InputError(f"page: give a number from 1 to {LAST_PAGE:,}.")
    start = (int(asked) - 1) * size
    found = list(rows[start : start + size + 1])
    return Page(found[:size], int(asked), has_next=len(found) > size)
