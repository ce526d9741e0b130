"""What we can tell from a node's conditions, taints, events and history. Times are on the API server's clock."""

from datetime import datetime, timedelta

from health.engine.context import Context
from health.engine.rule import facts_of
from health.engine.troubles import Trouble
from health.nodes.kubelet_liveness import NodeDownFacts, NodeDownThresholds, is_silent, last_sign, silence_limit
from health.nodes.lifecycle import has_never_been_ready, is_spot
from health.nodes.planned_outages import announced_removal, is_parked, was_drained
from health.objects.meta import Condition
from health.objects.node import CLOUD_SHUTDOWN_TAINT, CORDON_TAINT, Node
from health.pods.eviction_traces import eviction_of_pod
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say, with_aside

# A kubelet renews its Lease every 10 s.
ONE_RENEWAL = timedelta(seconds=15)
# A kubelet sets all its conditions in one report when it starts or returns.
SAME_REPORT = timedelta(seconds=5)


def changed_at(node: Node, condition: Condition | None, context: Context) -> datetime | None:
    moment = condition.last_transition_time if condition else None
    if moment is None or condition is None:
        return None
    # The node controller writes Unknown. Any other status is dated by the node's clock, which may need correcting.
    return min(
        moment if condition.status == "Unknown" else context.snapshot.server_time(node.name, moment), context.now
    )


def describe_condition(node: Node, condition: Condition, context: Context) -> Text:
    since = changed_at(node, condition, context)
    said = quote(node, ": ".join(filter(None, (condition.reason, condition.message.rstrip(". ")))))
    state = quote(node, f"{condition.type}={condition.status}")
    return with_aside(say("{state} since {at}", state=state, at=since) if since else state, said) + say(".")


def last_event_at(node: Node, context: Context, *reasons: str) -> datetime | None:
    snapshot = context.snapshot
    times = [snapshot.last_seen(event) for event in snapshot.events_about(node) if event.reason in reasons]
    return max(filter(None, times), default=None)


def down_since(node: Node, context: Context) -> datetime | None:
    ready = node.condition("Ready")
    left_ready = changed_at(node, ready, context) if ready and not ready.is_true else None
    went_silent = last_sign(node, context) if is_silent(node.name, context) else None
    return min(filter(None, (left_ready, went_silent)), default=None)


def is_joining(node: Node, context: Context) -> bool:
    created = node.metadata.creation_timestamp
    if created is None or context.now - created >= context.thresholds(NodeDownThresholds).joining:
        return False
    past, beat = context.snapshot.history.of_node(node.name), context.snapshot.heartbeats.get(node.name)
    if node.ready_status == "True" or past.ready_losses or last_event_at(node, context, "NodeReady"):
        return False
    return past.never_ready or has_never_been_ready(node, timedelta(seconds=beat.skew_seconds if beat else 0))


def cordoned_at(node: Node, context: Context) -> datetime | None:
    taint = node.taint(CORDON_TAINT)
    return (
        (taint.time_added if taint else None)
        or context.snapshot.history.of_node(node.name).cordoned_at
        or last_event_at(node, context, "NodeNotSchedulable")
    )


def shutdown_began_at(node: Node, context: Context) -> datetime | None:
    """If the node is down because of a graceful shutdown, when that began."""
    ready, snapshot = node.condition("Ready"), context.snapshot
    remembered = snapshot.history.of_node(node.name).shutdown_began_at
    if node.is_shutting_down:
        return changed_at(node, ready, context) or remembered or context.now
    if ready is None or not is_silent(node.name, context):
        return None
    facts = facts_of(context.earlier.get(Trouble.KUBELET_AWAY, node.ref), NodeDownFacts)
    if facts.shutdown and (remembered or facts.silent):
        return facts.shutdown
    return remembered or _shutdown_trace(node, context)


def _shutdown_trace(node: Node, context: Context) -> datetime | None:
    """When a shutdown began, going by its event and the pods that it stopped.

    The kubelet also says so in the Ready condition, but the node controller overwrites that.
    """
    snapshot = context.snapshot
    events = [event for event in snapshot.events_about(node) if event.reason == "Shutdown"]
    traces = [snapshot.last_seen(event) for event in events if "cancel" not in event.message]
    for pod in snapshot.pods_on(node.name):
        stop = eviction_of_pod(pod, snapshot, context.now) if pod.is_finished else None
        if stop and stop.cause == "node-shutdown":
            traces.append(stop.at)
    since = down_since(node, context)
    if since is None:
        return None
    undone = [snapshot.last_seen(event) for event in events if "cancel" in event.message]
    undone += [last_event_at(node, context, "NodeReady"), snapshot.history.of_node(node.name).rebooted_at]
    earliest = max([since - context.thresholds(NodeDownThresholds).shutdown_trace, *filter(None, undone)])
    return min([trace for trace in traces if trace and trace > earliest], default=None)


def planned_reason(node: Node, context: Context) -> Text:
    """Why a node that is down was meant to go; empty if it wasn't."""
    since = down_since(node, context)
    if marker := announced_removal(node, since, context):
        return marker
    if is_spot(node) and (node.taint(CLOUD_SHUTDOWN_TAINT) or shutdown_began_at(node, context)):
        return say("the cloud is taking back this spot machine")
    if is_parked(node, context):
        return say("it is empty and its machine is stopped, as AKS leaves the spare nodes of a pool in Deallocate mode")
    if not was_drained(node, cordoned_at(node, context), since, context):
        return NOTHING
    return say(
        "it was cordoned and drained first{by}", by=" by kured" if node.metadata.annotations.kured_reboot else ""
    )


def runs_despite_taint(node: Node, context: Context) -> bool:
    """Whether a node with a shutdown taint is running. A Lease looks fresh for a while after the power goes."""
    limits = context.thresholds(NodeDownThresholds)
    taint, sign = node.shutdown_taint, last_sign(node, context)
    tainted_at = taint.time_added if taint else None
    tainted_at = tainted_at or context.snapshot.history.of_node(node.name).shutdown_tainted_at
    if sign is None:
        # Without a Lease, the only sign of life is that the node controller has left the node Ready.
        return node.ready_status == "True" and (tainted_at is None or context.now - tainted_at > limits.lease_critical)
    if context.now - sign > silence_limit(node.name, context):
        return False
    if tainted_at:
        return sign > tainted_at
    return context.now - sign <= ONE_RENEWAL and not node.is_shutting_down


def memory_trouble(node: Node, context: Context, within: timedelta) -> Text:
    """Evidence that the node has lately run short of memory. Empty if it hasn't."""
    pressure, past = node.condition("MemoryPressure"), context.snapshot.history.of_node(node.name)
    if pressure and pressure.is_true:
        return describe_condition(node, pressure, context)
    pressure_at = max(filter(None, (past.memory_pressure_at, _pressure_ended_at(node, context))), default=None)
    if pressure_at and context.now - pressure_at <= within:
        return say("It was under memory pressure at {at}.", at=pressure_at)
    return NOTHING


def _pressure_ended_at(node: Node, context: Context) -> datetime | None:
    """When memory pressure last ended.

    If MemoryPressure turned False together with the other conditions, the kubelet had only just started or returned,
    and there was no pressure.
    """
    pressure = node.condition("MemoryPressure")
    ended = changed_at(node, pressure, context) if pressure and pressure.status == "False" else None
    others = [changed_at(node, node.condition(other), context) for other in ("DiskPressure", "PIDPressure")]
    reported = min(filter(None, others), default=None)
    return ended if ended and reported and ended - reported > SAME_REPORT else None
