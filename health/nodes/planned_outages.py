"""Whether a node that is down was meant to go. A sign counts only if it means "now" and came before the outage."""

from datetime import datetime, timedelta

from health.engine.context import Context
from health.engine.troubles import Trouble
from health.nodes.kubelet_liveness import NodeDownThresholds, is_silent
from health.nodes.lifecycle import is_drainable, is_spot, removal_notices, stays_through_drain
from health.nodes.reservations import platform_of
from health.objects.node import CLOUD_SHUTDOWN_TAINT, Node
from health.objects.pod import Pod
from health.text.parts import NOTHING, Text

# A node's last heartbeat can be a little older than a sign that was followed at once by the power-off.
_LAST_RENEWALS = timedelta(seconds=30)


def announced_removal(node: Node, since: datetime | None, context: Context) -> Text:
    """Who announced the outage that began at `since`; empty if nobody did."""
    earlier = context.earlier.get(Trouble.KUBELET_AWAY, node.ref)
    overdue = context.thresholds(NodeDownThresholds).removal_overdue
    for reason, at in removal_notices(node, context.policy.removal_taints, context.policy.removal_conditions):
        if at is None or since is None:
            # An undated marker came too late if a poll has seen the node down without it.
            if earlier is None or earlier.cause in ("planned-removal", "graceful-shutdown", "out-of-service"):
                return reason
        # A removal that had long been stuck on its pods does not explain why the machine went down with them.
        elif at <= since + _LAST_RENEWALS and (since - at <= overdue or not _held_pods(node, since, context)):
            return reason
    return NOTHING


def was_drained(node: Node, cordoned: datetime | None, since: datetime | None, context: Context) -> bool:
    if not node.spec.unschedulable or not context.snapshot.knows("Pod") or _held_pods(node, since, context):
        return False
    return not (cordoned and since and cordoned > since + _LAST_RENEWALS)


def is_parked(node: Node, context: Context) -> bool:
    """An AKS pool in Deallocate mode stops the machines that it has emptied, and keeps their Nodes."""
    if not node.taint(CLOUD_SHUTDOWN_TAINT) or platform_of(node) != "AKS" or not context.snapshot.knows("Pod"):
        return False
    return not any(is_drainable(pod) for pod in context.snapshot.pods_on(node.name))


def is_routine_spot_loss(node: Node, since: datetime | None, context: Context) -> bool:
    """A spot machine can go with no notice, which is harmless while each of its workloads serves elsewhere."""
    snapshot = context.snapshot
    if not is_spot(node) or since is None or not snapshot.knows("Pod"):
        return False
    if context.now - since > context.thresholds(NodeDownThresholds).spot_silent:
        return False
    owners = {snapshot.top_owner(pod) for pod in snapshot.pods_on(node.name) if is_drainable(pod)}
    return all(owner and any(_serves(pod, context) for pod in snapshot.pods_of(owner)) for owner in owners)


def _serves(pod: Pod, context: Context) -> bool:
    return pod.is_serving and not is_silent(pod.node, context)


def _held_pods(node: Node, since: datetime | None, context: Context) -> list[Pod]:
    """The pods that a drain should have evicted before the node went down, and had not."""
    pods = [pod for pod in context.snapshot.pods_on(node.name) if not stays_through_drain(pod)]
    return [pod for pod in pods if not _was_evicted_by(pod, since)]


def _was_evicted_by(pod: Pod, since: datetime | None) -> bool:
    """Kubernetes also evicts the pods of a dead node, minutes later. That is no drain.

    Nor did a drain finish if the pod was already stuck past its deadline.
    """
    deadline, grace = pod.metadata.deletion_timestamp, pod.metadata.deletion_grace_period_seconds
    if deadline is None or since is None:
        return False
    return deadline >= since - _LAST_RENEWALS and (deadline - since - _LAST_RENEWALS).total_seconds() <= (grace or 0)
