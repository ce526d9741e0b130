"""A filtered, sorted page of rows, and the form that filters it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import QueryDict

from dashboard.page_context import VIEW_PARAMETERS, Content, Visit
from dashboard.paging import page_of
from store.config.file import current_config
from store.queries.dialects import sorted_after_filtering
from store.queries.filter_types import StrictFilterSet
from store.queries.filters import PodFilter
from store.queries.trouble_ranks import WORST_FIRST

WORDS = {"true": "yes", "false": "no"}
EXAMPLES = {"selector": "app=web,!canary", "min_seconds": "30"}


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    label: str
    value: str
    hint: str
    example: str
    # Each value with its text. Empty for a text box.
    options: Sequence[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class FilterForm:
    fields: list[Field]
    # Filters that have no field and came with a link: name, value, and the query string without it.
    chips: list[tuple[str, str, str]]

    @property
    def names(self) -> str:
        return " ".join(field.name for field in self.fields)


def listing(visit: Visit, filters: type[StrictFilterSet], rows: QuerySet[Any], *fields: str) -> Content:
    """`rows` in the result are all that match, for charts to add up."""
    matching = worst_first(visit.parameters, filters, rows)
    return {"rows": matching, "page": page_of(matching, visit.parameters), "form": form_for(visit, filters, *fields)}


def worst_first(parameters: QueryDict, filters: type[StrictFilterSet], rows: QuerySet[Any]) -> QuerySet[Any]:
    """The rows that match. Nodes, pods and workloads are sorted by their trouble, unless another order is asked for."""
    if not parameters.get("ordering") and WORST_FIRST in filters.base_filters["ordering"].choices:
        parameters = parameters.copy()
        parameters["ordering"] = WORST_FIRST
    return filters(parameters, rows).filtered()


def own_pods_worst_first(parameters: QueryDict, pods: QuerySet[Any]) -> QuerySet[Any]:
    """For the pods of one node or workload."""
    return sorted_after_filtering(worst_first(parameters, PodFilter, pods))


def form_for(visit: Visit, filters: type[StrictFilterSet], *fields: str) -> FilterForm:
    shown = ("search", *fields)
    chips = []
    for name, values in visit.parameters.lists():
        if name in filters.base_filters and name not in (*shown, *VIEW_PARAMETERS) and any(values):
            without = visit.parameters.copy()
            del without[name]
            without.pop("page", None)
            chips.append((name, ",".join(values), without.urlencode()))
    return FilterForm([_field(visit, name, filters.base_filters[name]) for name in shown], chips)


def _field(visit: Visit, name: str, declared: Any) -> Field:
    default = getattr(declared, "default", "")
    value = ",".join(filter(None, visit.parameters.getlist(name))) or default
    # `rule` takes any text, but its useful values are few.
    offered = sorted(current_config().all_rules) if name == "rule" else declared.choices
    # A link can ask for several choices at once.
    choices = dict.fromkeys([default, *offered, value]) if offered else {}
    return Field(
        name=name,
        label="Labels" if name == "selector" else name.replace("_", " ").capitalize(),
        value=value,
        hint=declared.extra["help_text"].replace("`", ""),
        example=EXAMPLES.get(name, ""),
        options=[(choice, WORDS.get(choice, choice or "any")) for choice in choices],
    )
