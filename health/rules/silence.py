"""Whether a kubelet has stopped speaking, which many rules need to know."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Annotated, ClassVar

from health.node_progress import LEASE_SILENT, last_sign_of_life
from health.objects.node import Lease, Node
from health.rules.rule import Context, Thresholds

CONTROLLER_LEASE = "kube-system/kube-controller-manager"


class NodeDownThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "node-down"
    lease_silent: Annotated[timedelta, "How long a Lease may go unrenewed."] = LEASE_SILENT
    lease_critical: Annotated[timedelta, "The silence after which `lease-stale` is critical."] = timedelta(seconds=60)
    api_return: Annotated[timedelta, "How long kubelets get to report after the API server was away."] = timedelta(
        seconds=30
    )
    joining: Annotated[timedelta, "How long a new node may take to become Ready."] = timedelta(minutes=5)
    kubelet_start: Annotated[timedelta, "How long a kubelet that is starting may be not Ready."] = timedelta(seconds=30)
    removal_overdue: Annotated[timedelta, "How long a node in planned removal may hold pods."] = timedelta(minutes=15)
    shutdown_trace: Annotated[
        timedelta, "How long before its last heartbeat a shutdown may have begun and still explain the silence."
    ] = timedelta(minutes=10)
    vanished_for: Annotated[timedelta, "How long a `vanished` finding stays open."] = timedelta(hours=1)
    wrong_clock: Annotated[
        timedelta, "In a dump, a Ready node whose Lease is older than this may only have a wrong clock."
    ] = timedelta(minutes=2)


def is_silent(node_name: str, context: Context) -> bool:
    """If so, what the node last reported about its pods is stale."""
    node = context.snapshot.nodes.get(node_name)
    if node is not None:
        return node.ready_status == "Unknown" or lease_silent_since(node, context) is not None
    beat = context.snapshot.heartbeats.get(node_name)
    return beat is not None and context.now - beat.at > context.thresholds(NodeDownThresholds).lease_silent


def quiet_nodes(context: Context) -> list[Node]:
    """Those that aren't Ready or whose Lease looks old. All others are up."""
    snapshot = context.snapshot
    oldest = context.now - context.thresholds(NodeDownThresholds).lease_silent
    late = {name for name, beat in snapshot.heartbeats.items() if beat.at < oldest}
    return [node for name, node in snapshot.nodes.items() if name in late or node.ready_status != "True"]


def last_sign(node: Node, context: Context) -> datetime | None:
    """None without a Lease to go by: status reports alone come only every five minutes."""
    beat = context.snapshot.heartbeats.get(node.name) if context.snapshot.knows("Lease") else None
    return last_sign_of_life(node, beat, context.now) if beat else None


def lease_silent_since(node: Node, context: Context) -> datetime | None:
    """From when its silence counts against it, if that is too long ago."""
    limit = context.thresholds(NodeDownThresholds).lease_silent
    since = last_sign(node, context)
    if since is None or context.now - since <= limit or has_wrong_clock(node, context):
        return None
    back_at, earlier = context.snapshot.api_back_at, context.earlier("node-down", node.ref)
    # No kubelet could renew while the API server was away. That doesn't excuse one that was silent before.
    if earlier and "counted_from" in earlier.facts:
        counted_from = datetime.fromisoformat(earlier.facts["counted_from"])
        if since <= counted_from:
            return counted_from
    if back_at is None:
        return since
    since = max(since, back_at)
    return since if context.now - since > limit and not is_api_just_back(context) else None


def is_api_just_back(context: Context) -> bool:
    back_at = context.snapshot.api_back_at
    return back_at is not None and context.now - back_at <= context.thresholds(NodeDownThresholds).api_return


def has_wrong_clock(node: Node, context: Context) -> bool:
    """A dump's Lease has only the node's own time, so a slow clock looks like silence."""
    beat, since = context.snapshot.heartbeats.get(node.name), last_sign(node, context)
    if beat is None or since is None or beat.server_stamped or node.ready_status == "Unknown":
        return False
    limits = context.thresholds(NodeDownThresholds)
    age = context.now - since
    if age <= limits.lease_silent:
        return False
    # A working node controller would have marked a node unreachable that was really silent for so long.
    controller = context.snapshot.all(Lease).get(CONTROLLER_LEASE)
    renewed = controller.spec.renew_time if controller else None
    if renewed and renewed - since > limits.wrong_clock:
        return True
    return any(
        lag > limits.lease_silent and abs(age - lag) <= limits.lease_silent for lag in _clock_lags(node, context)
    )


def _clock_lags(node: Node, context: Context) -> Iterator[timedelta]:
    """How far the node dated things before the API server did."""
    snapshot = context.snapshot
    pairs = [(node.metadata.creation_timestamp, c.last_transition_time) for c in node.status.conditions]
    pairs += [(p.metadata.creation_timestamp, p.status.start_time) for p in snapshot.pods_on(node.name)]
    pairs += [(e.metadata.creation_timestamp, e.first_seen) for e in snapshot.events_about(node) if e.reporting_node]
    return (by_server - by_node for by_server, by_node in pairs if by_server and by_node)
