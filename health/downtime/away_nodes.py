"""Since when nodes have been down, and when they came back."""

from datetime import datetime

from health.engine.context import Context
from health.nodes.kubelet_liveness import is_silent, last_sign, lease_silent_since, quiet_nodes
from health.objects.meta import Ref
from health.objects.node import Node
from health.pods.memo import once_per


def away_nodes(context: Context) -> dict[str, datetime]:
    """The nodes whose pods can't be counted on whatever they say, each with its last sign of life."""
    snapshot = context.snapshot
    before = snapshot.history.away_nodes
    away = {
        node.name: before.get(node.name) or lease_silent_since(node, context) or _changed_at(node, context)
        for node in quiet_nodes(context)
        if is_silent(node.name, context)
    }
    # A deleted node's pods stay as they were for up to a minute.
    for name in (before.keys() | snapshot.history.departed_nodes.keys()) - snapshot.nodes.keys():
        if snapshot.pods_on(name):
            away[name] = before.get(name) or snapshot.history.departed_nodes[name].at
    return away


def down_nodes(away: dict[str, datetime], context: Context) -> dict[str, datetime]:
    """Those that are away or not Ready, each since the earlier of the two."""
    down = {}
    for node in quiet_nodes(context):
        times = [away.get(node.name), None if node.ready_status == "True" else _changed_at(node, context)]
        if since := min(filter(None, times), default=None):
            down[node.name] = since
    return down


@once_per()
def workloads_on(node: str, context: Context) -> set[Ref]:
    snapshot = context.snapshot
    return set(filter(None, map(snapshot.top_owner, snapshot.pods_on(node))))


def back_at(name: str, since: datetime, context: Context) -> datetime:
    """For a node that was down from `since`. If it was never marked as not Ready, only its Lease says."""
    node = context.snapshot.nodes.get(name)
    if node is None:
        return context.now
    changed_at = _changed_at(node, context)
    return changed_at if changed_at > since else min(last_sign(node, context) or context.now, context.now)


def _changed_at(node: Node, context: Context) -> datetime:
    ready = node.condition("Ready")
    if ready is None or ready.last_transition_time is None:
        return context.now
    # The control plane writes `Unknown`, and the kubelet the others.
    at = ready.last_transition_time
    return min(at if ready.status == "Unknown" else context.snapshot.server_time(node.name, at), context.now)
