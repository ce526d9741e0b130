"""Query parameters as the OpenAPI document gives them. A view takes those that it declares, and no others."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter

from store.queries.filter_types import LARGEST_NUMBER, AtLeast, Selector, Whether
from store.queries.parameters import TIME_FORMS

CLUSTER = OpenApiParameter("cluster", many=True, description="Only this cluster. Repeat it for several.")
AT = OpenApiParameter("at", description=f"Answer as of an earlier moment: {TIME_FORMS}.")
FORMAT = OpenApiParameter("format", enum=["json", "csv"], description="`csv` exports the whole list, not a page.")


def time_range(default: str = "6h") -> tuple[OpenApiParameter, ...]:
    how_far = f"How far back from the end, such as `30m` or `7d`. The default is `{default}`."
    return (
        OpenApiParameter("range", description=how_far),
        OpenApiParameter("since", description=f"The start, in place of `range`: {TIME_FORMS}."),
        OpenApiParameter("until", description=f"The end, by default `at` or now: {TIME_FORMS}."),
    )


TIME_RANGE = time_range()
LEDGER_RANGE = OpenApiParameter(
    "range", description="How far back from `until` or now, such as `7d`, in place of `since`."
)
CHART_RANGE = OpenApiParameter("range", description="As on the page, where it is for the charts. It narrows no list.")


def parameters_of(filterset_class: Any) -> list[OpenApiParameter]:
    return [_parameter(name, declared) for name, declared in filterset_class.base_filters.items()]


def _parameter(name: str, declared: Any) -> OpenApiParameter:
    schema: dict[str, Any] = {"type": "string"}
    if isinstance(declared, Whether):
        schema = {"type": "boolean"}
    elif isinstance(declared, AtLeast):
        schema = {"type": "number", "minimum": 0, "maximum": LARGEST_NUMBER}
    elif choices := getattr(declared, "choices", ()):
        schema["enum"] = list(choices)
    if getattr(declared, "takes_many", False) and not isinstance(declared, Selector):
        schema = {"type": "array", "items": schema}
    return OpenApiParameter(name, schema, description=declared.extra.get("help_text", ""))
