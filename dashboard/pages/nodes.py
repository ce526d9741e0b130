"""The list of nodes, and one node."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, cast

from django.db.models import F, Q

from dashboard.charts.bars import Bar, bar_chart
from dashboard.charts.node_history import node_history
from dashboard.charts.trends import trend_charts
from dashboard.charts.usage import usage_charts
from dashboard.charts.waterfall import waterfall
from dashboard.listing import listing, own_pods_worst_first
from dashboard.page_context import Content, Visit, page
from dashboard.pages.changes import changes_of
from dashboard.pages.findings import findings_about, links_about
from dashboard.pages.predictions import node_predictions
from dashboard.paging import page_of
from dashboard.standing import standing_of
from dashboard.timelines import event_entries, newest_first
from dashboard.tones import NODE_STATES
from health.nodes.leases import Heartbeat
from health.nodes.lifecycle import is_being_removed, removal_notices
from health.nodes.outage_stages import Outage, Stage, outage_of
from health.objects.meta import Ref
from store.models import NodeState, NodeVersion
from store.polls.leases import latest_heartbeats
from store.queries.filters import NodeFilter
from store.queries.tallies import tally

# Twice what a kubelet allows by default.
MOST_PODS_READ = 250
STAGE_TONES = dict(zip(Stage, ("healthy", "warning", "critical", "critical", "warning"), strict=True))


@page("nodes.html", needs=("Node",))
def nodes(visit: Visit) -> Content:
    fields = ("troubled", "state", "cordoned", "pool", "zone", "selector")
    content = listing(visit, NodeFilter, visit.viewpoint.nodes(), *fields)
    counts = {
        (state, troubled): n
        for state, troubled, n in tally(content["rows"].annotate(troubled=F("is_troubled")), "state", "troubled")
    }
    groups = [(state, state != NodeState.READY, *shown) for state, shown in NODE_STATES.items()]
    groups.insert(-1, (NodeState.READY, True, "warning", "Ready, with an alarm"))
    bars = [
        Bar(label, count, visit.link_to_part("nodes", state=str(state), troubled=str(troubled).lower()), tone)
        for state, troubled, tone, label in groups
        if (count := counts.get((state, troubled)))
    ]
    title = "Nodes by state" if visit.sees_everything else "Nodes by last known state"
    return content | {"charts": [bar_chart(title, bars), *trend_charts(visit, "Nodes over time")]}


@page("node.html", needs=("Node", "Pod", "Lease"))
def node(visit: Visit, name: str) -> Content:
    viewpoint, ref = visit.viewpoint, Ref("Node", "", name)
    row = cast(NodeVersion | None, viewpoint.last_known(ref))
    content = findings_about(visit, node=name) | changes_of(visit, ref) | links_about(visit, ref, node=name)
    pods = page_of(own_pods_worst_first(visit.parameters, viewpoint.pods().filter(node=name)), visit.parameters)
    content |= {"name": name, "node": row, "page": pods, "timeline": newest_first(event_entries(visit, ref))}
    if row is None:
        # Pods and the ledger can name a node of which no version is kept.
        if not (pods or content["findings"] or visit.is_in_a_ledger(Q(node=name), ref)):
            raise visit.not_found(NodeVersion, key=str(ref))
        return content
    content |= {"has_gone": viewpoint.has_gone(row), "charts": [node_history(visit, row)]}
    content["usage_charts"] = usage_charts(visit, ref, visit.links.to_object(row.cluster_id, *ref))
    if content["has_gone"]:
        return content
    for resource in ("cpu", "memory"):
        largest_first = visit.links.to_list("pods", node=name, ordering=f"-{resource}_requests")
        content["charts"].append(waterfall(row, resource, largest_first))
    return content | _standing(visit, row) | node_predictions(visit, name)


def _standing(visit: Visit, row: NodeVersion) -> Content:
    cluster = visit.cluster
    beats = None if visit.viewpoint.at else latest_heartbeats([cluster.pk]).get(cluster.pk)
    seen_at = visit.statuses[cluster.pk].data_at or visit.now
    pods = visit.viewpoint.pods().filter(node=row.name)[:MOST_PODS_READ] if row.state != NodeState.READY else []
    outage = outage_of(
        row.object,
        Heartbeat(row.silent_since) if row.silent_since else None,
        [pod.object for pod in pods],
        seen_at + timedelta(seconds=cluster.clock_offset_seconds),
        # The poll has judged it silent already, by the configured threshold.
        lease_silent=timedelta(),
        server_version=cluster.server_version,
    )
    return {
        "stages": list(
            _stages(outage, is_live=visit.is_live(cluster.pk, "Node"), ready_tone=standing_of(visit, row).tone)
        ),
        "next_steps": outage.next_steps,
        "removal": next(iter(removal_notices(row.object)), None) if is_being_removed(row.object) else None,
        "lease_age": beats and beats.age_of(row.name),
        "heartbeat": beats and beats.by_node.get(row.name),
    }


def _stages(outage: Outage, *, is_live: bool, ready_tone: str) -> Iterator[dict[str, Any]]:
    order = list(Stage)
    for stage, tone in STAGE_TONES.items():
        is_current, is_reached = stage is outage.stage, stage in outage.reached
        if is_current:
            note = "now" if is_live else "when last seen"
        elif stage is order[0]:
            note, tone = "stopped", "neutral"
        else:
            note = "passed" if is_reached else "skipped" if order.index(stage) < order.index(outage.stage) else ""
        yield {
            "name": stage.value[0].upper() + stage.value[1:],
            "tone": ready_tone if tone == "healthy" else tone,
            "is_reached": is_reached,
            "is_current": is_current,
            "note": note,
            "since": outage.reached.get(stage),
        }
