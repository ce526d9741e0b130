"""Whether a kubelet has stopped renewing its Lease, which many rules need to know."""

from datetime import datetime, timedelta
from typing import Annotated, ClassVar

from health.engine.context import Context, once_per_poll
from health.engine.rule import facts_of
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble
from health.facts import Facts
from health.nodes.outage_stages import LEASE_SILENT, last_sign_of_life
from health.objects.node import Node


class NodeDownThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "node-down"
    lease_silent: Annotated[
        timedelta,
        "How long a Lease may go unrenewed. One that lasts over 40 s gets three quarters of the excess on top.",
    ] = LEASE_SILENT
    lease_critical: Annotated[timedelta, "How long a Lease may go unrenewed before `lease-stale` is critical."] = (
        timedelta(seconds=60)
    )
    api_return: Annotated[timedelta, "How long kubelets get to renew their Leases after an API server outage."] = (
        timedelta(seconds=30)
    )
    joining: Annotated[timedelta, "How long a new node may take to become Ready."] = timedelta(minutes=5)
    kubelet_start: Annotated[timedelta, "How long a node may be not Ready while its kubelet starts."] = timedelta(
        seconds=30
    )
    removal_overdue: Annotated[timedelta, "How long a node in planned removal may hold pods."] = timedelta(minutes=15)
    shutdown_trace: Annotated[
        timedelta,
        "A shutdown explains why a node is down only if it began at most this long before the node went down.",
    ] = timedelta(minutes=10)
    vanished_for: Annotated[timedelta, "How long a `vanished` finding stays open."] = timedelta(hours=1)
    spot_silent: Annotated[
        timedelta, "How long a silent spot node is only info, if each of its workloads serves elsewhere."
    ] = timedelta(minutes=5)


class NodeDownFacts(Facts, frozen=True):
    # The status of its Ready condition and, while that is True, when the kubelet last reported it.
    ready: str = ""
    reported: datetime | None = None
    silent: bool = False
    # When its silence is counted from.
    counted_from: datetime | None = None
    # When its graceful shutdown began.
    shutdown: datetime | None = None


def is_silent(node_name: str, context: Context) -> bool:
    """Whether its kubelet has stopped reporting. If so, the statuses of its pods are out of date."""
    return node_name in silent_nodes(context)


@once_per_poll
def silent_nodes(context: Context) -> set[str]:
    """With those whose Lease has outlived their Node."""
    snapshot = context.snapshot
    names = [*(node.name for node in quiet_nodes(context)), *(snapshot.heartbeats.keys() - snapshot.nodes.keys())]
    return {name for name in names if _has_stopped_reporting(name, context)}


def _has_stopped_reporting(node_name: str, context: Context) -> bool:
    node = context.snapshot.nodes.get(node_name)
    if node is not None:
        return node.ready_status == "Unknown" or lease_silent_since(node, context) is not None
    beat = context.snapshot.heartbeats.get(node_name)
    return beat is not None and context.now - beat.at > silence_limit(node_name, context)


def silence_limit(node_name: str, context: Context) -> timedelta:
    beat = context.snapshot.heartbeats.get(node_name)
    return context.thresholds(NodeDownThresholds).lease_silent + (beat.extra_wait if beat else timedelta())


@once_per_poll
def quiet_nodes(context: Context) -> list[Node]:
    """The nodes that aren't Ready or whose Lease looks old. All others are up."""
    snapshot = context.snapshot
    oldest = context.now - context.thresholds(NodeDownThresholds).lease_silent
    late = {name for name, beat in snapshot.heartbeats.items() if beat.at < oldest}
    return [node for name, node in snapshot.nodes.items() if name in late or node.ready_status != "True"]


def last_sign(node: Node, context: Context) -> datetime | None:
    """When the kubelet last showed that it was alive.

    None if there is no Lease: status reports come only every five minutes, which is too seldom to go by.
    """
    beat = context.snapshot.heartbeats.get(node.name) if context.snapshot.knows("Lease") else None
    return last_sign_of_life(node, beat, context.now) if beat else None


def lease_silent_since(node: Node, context: Context) -> datetime | None:
    """Since when the Lease counts as unrenewed, or None if that is still within the limit."""
    limit = silence_limit(node.name, context)
    since = last_sign(node, context)
    if since is None or context.now - since <= limit:
        return None
    back_at, earlier = context.snapshot.api_back_at, context.earlier.get(Trouble.KUBELET_AWAY, node.ref)
    # No kubelet could renew during an API server outage, so we count from the end of the outage. But a kubelet that had
    # already stopped before it keeps its earlier time.
    counted_from = facts_of(earlier, NodeDownFacts).counted_from
    if counted_from and since <= counted_from:
        return counted_from
    if back_at is None:
        return since
    since = max(since, back_at)
    return since if context.now - since > limit and not is_api_just_back(context) else None


def is_api_just_back(context: Context) -> bool:
    back_at = context.snapshot.api_back_at
    return back_at is not None and context.now - back_at <= context.thresholds(NodeDownThresholds).api_return
