"""When workloads and nodes were down, added up and listed."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from operator import attrgetter

from alerts.queries import incidents_of_spells
from dashboard.charts.bars import Bar
from dashboard.charts.chart import Chart
from dashboard.charts.groups import is_drawn, largest_groups
from dashboard.listing import listing
from dashboard.page_context import Content, Visit, page
from dashboard.totals import Total
from health.text.words import format_length
from store.queries.downtime import STATES, DowntimeFilter, Spells, Sums, losses_from, spells_in, sums_of, unwatched_in

_MOST_GAPS = 10
# One more than a chart shows at most, so that it can say that it is cut.
_MOST_BARS = 201


@page("downtime.html", needs=("Node", "Pod"))
def downtime(visit: Visit) -> Content:
    viewpoint = visit.viewpoint
    content = listing(visit, DowntimeFilter, spells_in(viewpoint, visit.time_range), "of", "state", "namespace")
    sums, gaps = sums_of(content["rows"]), unwatched_in(viewpoint, visit.time_range)[:_MOST_GAPS]
    workloads, nodes = [each for each in sums if each.namespace], [each for each in sums if not each.namespace]
    return content | {
        "list_size": sum(each.spells for each in sums),
        "more_totals": list(_totals(visit, content["rows"], workloads, nodes)),
        "incidents": incidents_of_spells(viewpoint, list(content["page"])),
        "unwatched": [(viewpoint.clusters[gap.cluster_id], gap) for gap in gaps],
        "charts": [
            _longest(visit, "Workloads with no replica", workloads, "down"),
            _longest(visit, "Workloads short of replicas", workloads, "short"),
            _longest(visit, "Nodes down", nodes, "down"),
        ],
    }


def _totals(visit: Visit, spells: Spells, workloads: Sequence[Sums], nodes: Sequence[Sums]) -> Iterator[Total]:
    of = visit.parameters.get("of")
    if of != "nodes":
        seconds = {state: sum(getattr(each, state) for each in workloads) for state in STATES}
        yield Total("seconds", "Workloads down", format_length(seconds.pop("down")))
        yield from (Total(state, state.capitalize(), format_length(total)) for state, total in seconds.items() if total)
    if of != "workloads":
        yield Total("seconds" if of else "nodes", "Nodes down", format_length(sum(each.down for each in nodes)))
    if visit.parameters.get("name") and len(workloads) == 1:
        yield from (Total("loss", loss.ref.key, loss.how_long) for loss in losses_from(spells))


def _longest(visit: Visit, title: str, sums: Sequence[Sums], state: str) -> Chart:
    bars: list[Bar] = []
    tone = "warning" if state == "short" else "critical"
    for each in nlargest(_MOST_BARS, (each for each in sums if getattr(each, state)), key=attrgetter(state)):
        cluster, seconds = visit.viewpoint.clusters[each.cluster].name, getattr(each, state)
        own = {"cluster": cluster, "kind": each.kind, "namespace": each.namespace, "name": each.name, "state": state}
        filters = {name: value for name, value in own.items() if value}
        url = visit.link_to_part("downtime", **filters) if is_drawn(visit, len(bars)) else ""
        label = f"{each.namespace}/{each.name}".lstrip("/") + (f" ({cluster})" if visit.has_many_clusters else "")
        bars.append(Bar(label, seconds, url, tone, format_length(seconds)))
    return largest_groups(visit, title, bars, when_empty="None in this time range.")
