"""Requests and limits against allocatable, and what nodes reserve against the formula."""

from collections.abc import Sequence

from dashboard.charts.bars import Bar, grouped_bar_chart
from dashboard.charts.chart import Chart
from dashboard.charts.groups import bars_wanted, cut_to
from dashboard.charts.usage import usage_charts
from dashboard.listing import form_for
from dashboard.page_context import Content, Visit, page
from dashboard.paging import first_rows, page_of
from health.objects.meta import Ref
from health.util.quantity import Amounts, format_amount
from store.queries.filters import NodeFilter
from store.queries.node_surveys import nearest_to_evicting
from store.queries.reservations import MachineShape, ReservationFilter, chosen_shapes

RESOURCES = {"cpu": "CPU", "memory": "Memory"}
MOST_CHARTED = 6
_MOST_RANKED = 20
# One pool with huge limits would otherwise squeeze all other bars to slivers.
_LONGEST_PERCENT = 250


@page("reservations.html", needs=("Node", "Pod"))
def reservations(visit: Visit) -> Content:
    shapes = chosen_shapes(visit.viewpoint, visit.parameters)
    chosen = {(shape.cluster.pk, shape.pool) for shape in shapes}
    nodes = ReservationFilter(visit.parameters, visit.viewpoint.nodes()).filtered()
    return {
        "fullest": first_rows(nearest_to_evicting(visit.viewpoint, nodes, _MOST_RANKED + 1), _MOST_RANKED),
        "usage_charts": _pool_usage(visit, shapes[0]) if len(chosen) == 1 else [],
        "page": page_of(shapes, visit.parameters),
        "form": form_for(visit, NodeFilter, "pool", "zone", "selector"),
        "charts": [
            chart(visit, shapes, resource) for chart in (_load_chart, _reserved_chart) for resource in RESOURCES
        ],
    }


def _pool_usage(visit: Visit, shape: MachineShape) -> list[Chart]:
    in_its_cluster = Visit(visit.parameters, visit.viewpoint.narrowed_to(shape.cluster.name))
    return usage_charts(in_its_cluster, Ref("Pool", "", shape.pool), visit.link_to_part("reservations"))


def _load_chart(visit: Visit, shapes: Sequence[MachineShape], resource: str) -> Chart:
    def share(shape: MachineShape, amounts: Amounts) -> float:
        return 100 * (shape.share_of(amounts, resource) or 0)

    known = [shape for shape in shapes if shape.allocatable.get(resource) and resource in shape.requests]
    fullest = sorted(known, key=lambda shape: -share(shape, shape.requests))[: bars_wanted(visit, MOST_CHARTED)]
    series: dict[str, list[Bar]] = {"Requests": [], "Limits": []}
    for shape in fullest:
        for bars, amounts in zip(series.values(), (shape.requests, shape.limits), strict=True):
            percent = share(shape, amounts)
            text = f"{percent:.0f}%{' (cut)' if percent > _LONGEST_PERCENT else ''}"
            bars.append(_bar(visit, shape, shapes, min(percent, _LONGEST_PERCENT), text))
    title, note = f"{RESOURCES[resource]} against allocatable", "Mean of each size. The dotted line is 100%"
    chart = grouped_bar_chart(title, series, note, "No node's load is known.", 100)
    return cut_to(chart, len(fullest), len(known), "fullest")


def _reserved_chart(visit: Visit, shapes: Sequence[MachineShape], resource: str) -> Chart:
    known = [shape for shape in shapes if resource in shape.reserved and resource in shape.expected]
    shortest = sorted(known, key=lambda shape: shape.reserved[resource] - shape.expected[resource])
    shortest = shortest[: bars_wanted(visit, MOST_CHARTED)]
    series: dict[str, list[Bar]] = {"Reserved": [], "Formula": []}
    for shape in shortest:
        for bars, amounts in zip(series.values(), (shape.reserved, shape.expected), strict=True):
            bars.append(_bar(visit, shape, shapes, amounts[resource], format_amount(resource, amounts[resource])))
    title = f"{RESOURCES[resource]} reserved"
    note = "Both with the eviction threshold" if resource == "memory" else "Against the formula"
    chart = grouped_bar_chart(title, series, note, "No node's size is known.")
    return cut_to(chart, len(shortest), len(known), "shortest")


def _traits(shape: MachineShape) -> tuple[str, ...]:
    cpu, memory = (format_amount(resource, shape.capacity.get(resource, 0)) for resource in RESOURCES)
    return f"{cpu} CPU, {memory}", shape.kubelet_version, shape.example_node


def _label(visit: Visit, shape: MachineShape, shapes: Sequence[MachineShape]) -> str:
    """Its pool, and where that has several shapes, the first thing that tells this one from the rest."""
    name = f"{shape.cluster.name} / {shape.pool}" if visit.has_many_clusters else shape.pool
    others = [_traits(o) for o in shapes if o is not shape and (o.cluster, o.pool) == (shape.cluster, shape.pool)]
    own = (trait for index, trait in enumerate(_traits(shape)) if all(other[index] != trait for other in others))
    return f"{name}: {next(own)}" if others else name


def _bar(visit: Visit, shape: MachineShape, shapes: Sequence[MachineShape], value: float, text: str) -> Bar:
    label = _label(visit, shape, shapes)
    pool = {"cluster": shape.cluster.name, "pool": shape.pool, "kubelet_version": shape.kubelet_version}
    return Bar(label, value, visit.links.to_page("nodes", ordering="-commitment", **pool), text=text)
