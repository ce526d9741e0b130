"""The Review's tables, and the figures in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    # The worst first.
    figures: Sequence[Figure]
    # The values of the rows that there is no room for.
    rest: Sequence[float] = ()

    @property
    def id(self) -> str:
        return slugify(self.title)

    def cut(self, most: int = MOST_FIGURES) -> "Section":
        rest = [each.value or 0 for each in self.figures[most:]]
        return replace(self, figures=self.figures[:most], rest=[*rest, *self.rest])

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
