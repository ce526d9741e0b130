"""Each filter that narrows a list, whether a field or a link set it, with the way to remove it."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from django.http import QueryDict

from store.queries.filter_types import StrictFilterSet, Time
from store.queries.parameters import names_from, parse_time, values_of

WORDS = {"true": "yes", "false": "no"}


class FilterInForce(NamedTuple):
    label: str
    text: str
    # If it is a fixed time, which the browser shows in its own zone.
    moment: datetime | None
    # The query string without it.
    without: str


def filters_in_force(parameters: QueryDict, filters: type[StrictFilterSet]) -> list[FilterInForce]:
    declared = {"cluster": None, **filters.base_filters}
    return [
        _in_force(parameters, name, declared[name])
        for name in parameters
        if name in declared and name != "ordering" and values_of(parameters, name)
    ]


def label_of(name: str) -> str:
    return "Labels" if name == "selector" else name.replace("_", " ").capitalize()


def _in_force(parameters: QueryDict, name: str, declared: Any) -> FilterInForce:
    without = parameters.copy()
    del without[name]
    without.pop("page", None)
    text, moment = ",".join(values_of(parameters, name)), None
    if choices := getattr(declared, "choices", ()):
        text = _choice_in_words(names_from(parameters, name), choices)
    elif isinstance(declared, Time) and text[0].isdigit():
        with suppress(ValueError):
            moment = parse_time(text)
    return FilterInForce(label_of(name), text, moment, without.urlencode())


def _choice_in_words(chosen: list[str], choices: Sequence[str]) -> str:
    others = [each for each in choices if each not in chosen]
    if len(others) == 1 and len(chosen) > 2:
        return f"not {others[0]}"
    return ", ".join(WORDS.get(each, each) for each in chosen)
