"""A filtered, sorted page of rows, and the form that filters it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import QueryDict

from dashboard.filters_in_force import WORDS, FilterInForce, filters_in_force, label_of
from dashboard.page_context import Content, Visit
from dashboard.paging import page_of
from store.config.file import current_config
from store.queries.dialects import sorted_after_filtering
from store.queries.filter_types import StrictFilterSet
from store.queries.filters import PodFilter
from store.queries.trouble_ranks import WORST_FIRST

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
    in_force: list[FilterInForce]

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
    return form_of(visit.parameters, filters, *fields)


def form_of(parameters: QueryDict, filters: type[StrictFilterSet], *fields: str) -> FilterForm:
    shown = [_field(parameters, name, filters.base_filters[name]) for name in ("search", *fields)]
    return FilterForm(shown, filters_in_force(parameters, filters))


def _field(parameters: QueryDict, name: str, declared: Any) -> Field:
    default = getattr(declared, "default", "")
    value = ",".join(filter(None, parameters.getlist(name))) or default
    # `rule` takes any text, but its useful values are few.
    offered = sorted(current_config().all_rules) if name == "rule" else declared.choices
    # A link can ask for several choices at once.
    choices = dict.fromkeys([default, *offered, value]) if offered else {}
    return Field(
        name=name,
        label=label_of(name),
        value=value,
        hint=declared.extra["help_text"].replace("`", ""),
        example=EXAMPLES.get(name, ""),
        options=[(choice, WORDS.get(choice, choice or "any")) for choice in choices],
    )
