"""What all the rows of a list come to. A figure on another page that links to the list promises one of these."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import Count, QuerySet, Sum

from dashboard.page_context import Visit
from dashboard.paging import Page
from store.models import NodeState, NodeVersion, ProbeFailureRecord, RestartRecord
from store.queries.headroom import RESOURCES, headroom_of
from store.queries.reservations import MachineShape

# One row of these stands for `count` of them.
_TALLIED = (RestartRecord, ProbeFailureRecord)


class Total(NamedTuple):
    # What a figure names in its `data-figure`.
    measure: str
    label: str
    text: str


def totals_of(visit: Visit, page: Page[Any], size: int | None = None) -> list[Total]:
    """A page that has added its rows up for a chart gives their `size`, so that they are not read again."""
    rows = page.source
    if isinstance(rows, QuerySet):
        count = _count(_size_of(rows, page) if size is None else size)
        return [count, *(_ready(visit, rows) if rows.model is NodeVersion else ())]
    if rows and isinstance(rows[0], MachineShape):
        return _headrooms(rows)
    return [] if rows is None else [_count(len(rows))]


def _count(number: int) -> Total:
    return Total("count", "In all", f"{number:,}")


def _size_of(rows: QuerySet[Any], page: Page[Any]) -> int:
    is_tallied = rows.model in _TALLIED
    if not (page.has_next or page.has_previous):
        return sum(row.count for row in page) if is_tallied else len(page)
    return rows.order_by().aggregate(list_total=Sum("count") if is_tallied else Count("*"))["list_total"] or 0


def _ready(visit: Visit, nodes: QuerySet[NodeVersion]) -> list[Total]:
    """No node counts as ready on the word of old data."""
    live = [pk for pk in visit.viewpoint.clusters if visit.is_live(pk, "Node")]
    ready = nodes.filter(cluster__in=live, state=NodeState.READY)
    return [Total("ready", "Ready", f"{ready.count():,}")] if live else []


def _headrooms(shapes: Sequence[MachineShape]) -> list[Total]:
    found = {resource: headroom_of(shapes, resource) for resource in RESOURCES}
    return [Total(name, f"Headroom, {name}", f"{share:,}%") for name, share in found.items() if share is not None]
