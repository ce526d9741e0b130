"""Let long work show that it is still going."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
OnProgress = Callable[[], object]

ITEMS_PER_REPORT = 1000


def unreported() -> None:
    """For a caller that has nobody to tell."""


def reporting(items: Iterable[T], on_progress: OnProgress) -> Iterator[T]:
    remaining = iter(items)
    while batch := list(islice(remaining, ITEMS_PER_REPORT)):
        on_progress()
        yield from batch
