"""What goes around a table on any page: the fields that filter it, and the ways to get its rows out."""

from collections.abc import Sequence
from typing import Any

from django import template
from django.http import QueryDict
from django.template import RequestContext

from dashboard.api_addresses import api_address
from dashboard.field_errors import field_errors
from dashboard.paging import Page
from dashboard.totals import Total, totals_of

register = template.Library()


@register.inclusion_tag("parts/export.html", takes_context=True)
def export(context: RequestContext, list_address: str = "", *, is_filtered_here: bool = False) -> dict[str, str]:
    """For this page's own list, or for a table that shows the first rows of the list page at `list_address`."""
    request = context.request
    further = request.GET if is_filtered_here or not list_address else QueryDict()
    address = api_address(list_address or request.path, further)
    return {
        "address": request.build_absolute_uri(address),
        "csv": f"{address}{'&' if '?' in address else '?'}format=csv",
    }


@register.inclusion_tag("parts/list_totals.html", takes_context=True)
def list_totals(context: RequestContext, page: Page[Any], more: Sequence[Total] = ()) -> dict[str, object]:
    return {"totals": [*totals_of(context["visit"], page, context.get("list_size")), *more]}


@register.inclusion_tag("parts/field.html", takes_context=True)
def field(
    context: RequestContext,
    name: str,
    label: str,
    value: object = "",
    options: Sequence[tuple[str, str]] = (),
    **hints: str,
) -> dict[str, object]:
    """A field of a form that is sent in the address. If its value was refused, it keeps it and says why."""
    problem = ""
    if wrong := field_errors(context.request).get(name):
        wrong.is_shown, value, problem = True, wrong.typed, wrong.error.problem.removesuffix(".")
        # A field for a date shows no other text.
        hints.pop("type", None)
        options = options and [*options, (wrong.typed, wrong.typed)]
    shown = {"name": name, "label": label, "value": value, "options": options, "problem": problem}
    return shown | hints | {"is_wide": bool(problem) or name in ("search", "selector")}
