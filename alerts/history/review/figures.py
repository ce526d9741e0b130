"""The Review's tables, and the figures in them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django.utils.text import slugify

from health.text.parts import NOTHING, Text
from health.text.words import format_length

MOST_FIGURES = 10


@dataclass(frozen=True, slots=True)
class Figure:
    label: str
    value: float | None
    before: float | None
    # `count`, `seconds` or `percent`.
    unit: str
    # The page that lists its rows, and that page's parameters.
    page: str
    parameters: Mapping[str, Any]
    note: Text = NOTHING
    # Which of that page's totals it is, if not the one that is named after its unit.
    measure: str = ""

    @property
    def query(self) -> str:
        return query_of(self.parameters)

    @property
    def texts(self) -> list[str]:
        """Its value, and the one before."""
        return [in_words(each, self.unit) for each in (self.value, self.before)]


@dataclass(frozen=True)
class Section:
    title: str
    # Of all its rows, the worst first.
    values: Sequence[float | None]
    # Makes the figure of the row at a place. There can be thousands of rows, of which few are shown.
    figure_at: Callable[[int], Figure]
    most: int | None = None

    @classmethod
    def of(cls, title: str, figures: Sequence[Figure]) -> "Section":
        return cls(title, [each.value for each in figures], figures.__getitem__)

    @cached_property
    def figures(self) -> list[Figure]:
        return [self.figure_at(place) for place in range(len(self.values[: self.most]))]

    @property
    def rest(self) -> list[float]:
        """The values of the rows that there is no room for."""
        return [value or 0 for value in self.values[len(self.figures) :]]

    @property
    def id(self) -> str:
        return slugify(self.title)

    def cut(self, most: int = MOST_FIGURES) -> "Section":
        return replace(self, most=most)

    @property
    def left_out(self) -> str:
        if not self.rest:
            return ""
        unit = self.figures[0].unit
        # Shares don't add up.
        amount, which = (min(self.rest), "or more") if unit == "percent" else (sum(self.rest), "in all")
        return f"And {len(self.rest):,} more, with {in_words(amount, unit)} {which}."


def query_of(parameters: Mapping[str, Any]) -> str:
    return urlencode({name: value for name, value in parameters.items() if value}, doseq=True)


def in_words(value: float | None, unit: str) -> str:
    if value is None:
        return "unknown"
    if unit == "seconds":
        return format_length(value)
    return f"{value:,.0f}{'%' if unit == 'percent' else ''}"
