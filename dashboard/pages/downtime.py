"""When workloads and nodes were down, added up and listed."""

from collections.abc import Iterator
from datetime import timedelta

from alerts.queries import incidents_of_spells
from dashboard.charts.bars import Bar
from dashboard.charts.chart import Chart
from dashboard.charts.groups import largest_groups
from dashboard.listing import listing
from dashboard.page_context import Content, Visit, page
from dashboard.totals import Total
from health.text.words import format_length
from store.models.downtime import OF_A_NODE
from store.queries.downtime import (
    STATES,
    DowntimeFilter,
    Spells,
    losses_from,
    seconds_by,
    seconds_by_state,
    spells_in,
    unwatched_in,
)

_MOST_GAPS = 10
_MOST_LINKED = 200


@page("downtime.html", needs=("Node", "Pod"))
def downtime(visit: Visit) -> Content:
    viewpoint = visit.viewpoint
    content = listing(visit, DowntimeFilter, spells_in(viewpoint, visit.time_range), "of", "state", "namespace")
    spells = content["rows"]
    workloads, nodes = spells.exclude(OF_A_NODE), spells.filter(OF_A_NODE)
    return content | {
        "more_totals": list(_totals(visit, workloads, nodes)),
        "incidents": incidents_of_spells(viewpoint, list(content["page"])),
        "unwatched": [
            (viewpoint.clusters[g.cluster_id], g) for g in unwatched_in(viewpoint, visit.time_range)[:_MOST_GAPS]
        ],
        "charts": [
            _longest(visit, "Workloads with no replica", workloads, "down"),
            _longest(visit, "Workloads short of replicas", workloads, "short"),
            _longest(visit, "Nodes down", nodes, "down"),
        ],
    }


def _totals(visit: Visit, workloads: Spells, nodes: Spells) -> Iterator[Total]:
    of = visit.parameters.get("of")
    if of != "nodes":
        sums = seconds_by_state(workloads)
        yield Total("seconds", "Workloads down", _words(sums["down"]))
        yield from (
            Total(state, state.capitalize(), _words(sums[state])) for state in ("short", "unknown") if sums[state]
        )
    if of != "workloads":
        yield Total("seconds" if of else "nodes", "Nodes down", _words(seconds_by_state(nodes)["down"]))
    if visit.parameters.get("name") and len(losses := losses_from(workloads)) == 1:
        yield Total("loss", losses[0].ref.key, losses[0].how_long)


def _words(seconds: float) -> str:
    return format_length(timedelta(seconds=seconds))


def _longest(visit: Visit, title: str, spells: Spells, state: str) -> Chart:
    totals = seconds_by(spells.filter(STATES[state]), "cluster", "kind", "namespace", "name")
    bars: list[Bar] = []
    for (cluster_id, kind, namespace, name), seconds in sorted(totals.items(), key=lambda each: -each[1]):
        if not seconds or len(bars) > _MOST_LINKED:
            break
        cluster = visit.viewpoint.clusters[cluster_id].name
        label = "/".join(filter(None, (namespace, name))) + (f" ({cluster})" if visit.has_many_clusters else "")
        url = visit.link_to_part("downtime", cluster=cluster, kind=kind, namespace=namespace, name=name, state=state)
        tone = "critical" if state == "down" else "warning"
        bars.append(Bar(label, seconds, url, tone, _words(seconds)))
    return largest_groups(visit, title, bars, when_empty="None in this time range.")
