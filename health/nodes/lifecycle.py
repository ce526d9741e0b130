"""What a Node says about its own coming and going."""

from collections.abc import Container
from datetime import UTC, datetime, timedelta

from health.objects.node import CLOUD_SHUTDOWN_TAINT, CORDON_TAINT, OUT_OF_SERVICE_TAINT, Node
from health.objects.placement import Taint
from health.objects.pod import Pod
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say
from health.util import lazy_re as re

# Only those that mean "going down now". kured's taint and annotation mark a node that waits for its turn, and AWS's
# rebalance taint can stay for days: for those, it is the cordon and the drain that count.
REMOVAL_TAINTS = {
    "ToBeDeletedByClusterAutoscaler": "the cluster autoscaler is removing it",
    "karpenter.sh/disrupted": "Karpenter is removing it",
    "karpenter.sh/disruption": "Karpenter is removing it",
    "aws-node-termination-handler/spot-itn": "AWS is reclaiming this spot machine",
    "aws-node-termination-handler/scheduled-maintenance": "AWS has scheduled maintenance for it",
    "aws-node-termination-handler/asg-lifecycle-termination": "its Auto Scaling group is removing it",
    "cloud.google.com/impending-node-termination": "Google Cloud is stopping the machine",
}
SPOT_VALUES = ("true", "spot", "preemptible")
SPOT_LABELS = (
    "cloud.google.com/gke-spot",
    "cloud.google.com/gke-preemptible",
    "cloud.google.com/gke-provisioning",
    "eks.amazonaws.com/capacityType",
    "karpenter.sh/capacity-type",
    "kubernetes.azure.com/scalesetpriority",
    "kubernetes.azure.com/priority",
    "node.kubernetes.io/lifecycle",
    "node.kubernetes.io/instance-lifecycle",
)
# A kubelet writes its first conditions just before it registers.
REGISTRATION = timedelta(seconds=10)
# Azure's condition also covers Freeze, which only pauses the machine.
_AZURE_REMOVAL = re.compile(r"Preempt|Terminate|Redeploy|Reboot")
_CORDON = Taint(key=CORDON_TAINT, effect="NoSchedule")


def removal_marker(node: Node) -> Text:
    """Who has announced that the node will go; empty if nobody has."""
    return next((reason for reason, _ in removal_notices(node)), NOTHING)


def is_being_removed(node: Node) -> bool:
    return node.is_terminating or any(taint.key in REMOVAL_TAINTS for taint in node.spec.taints)


def removal_notices(
    node: Node, own_taints: Container[str] = (), own_conditions: Container[str] = ()
) -> list[tuple[Text, datetime | None]]:
    """Each announcement that the node will go, with its time if the Node shows that."""
    notices, marked = [], "it was marked for removal"
    for taint in node.spec.taints:
        if taint.key in REMOVAL_TAINTS or taint.key in own_taints:
            why = say("{why} (taint {key})", why=REMOVAL_TAINTS.get(taint.key, marked), key=quote(node, taint.key))
            notices.append((why, tainted_at(node, taint)))
    for condition in node.status.conditions:
        at = condition.last_transition_time
        if condition.is_true and condition.type in own_conditions:
            notices.append((say("{why} (condition {type})", why=marked, type=quote(node, condition.type)), at))
        elif condition.is_true and condition.type == "VMEventScheduled":
            kinds = _AZURE_REMOVAL.findall(f"{condition.reason} {condition.message}")
            notices += [(say("Azure scheduled a {kind} event for it", kind=kind), at) for kind in kinds]
    return notices


def tainted_at(node: Node, taint: Taint) -> datetime | None:
    if taint.key == "ToBeDeletedByClusterAutoscaler" and re.fullmatch(r"[0-9]{9,10}", taint.value):
        return datetime.fromtimestamp(int(taint.value), UTC)
    # Karpenter drains a node, and then stops its machine, only once the Node's deletion has been requested.
    return taint.time_added or (node.metadata.deletion_timestamp if taint.key.startswith("karpenter.sh/") else None)


def shutdown_taints(node: Node) -> list[Taint]:
    return [taint for taint in node.spec.taints if taint.key in (CLOUD_SHUTDOWN_TAINT, OUT_OF_SERVICE_TAINT)]


def stays_through_drain(pod: Pod) -> bool:
    """Besides what no drain evicts: pods that come back despite the cordon, and those that Cluster API skips."""
    if not is_drainable(pod) or pod.metadata.labels.get("cluster.x-k8s.io/drain") == "skip":
        return True
    return any(toleration.tolerates(_CORDON) for toleration in pod.spec.tolerations)


def is_spot(node: Node) -> bool:
    labels = node.metadata.labels
    return any(labels.get(label, "").lower() in SPOT_VALUES for label in SPOT_LABELS)


def has_never_been_ready(node: Node, clock_ahead: timedelta = timedelta()) -> bool:
    ready, created = node.condition("Ready"), node.metadata.creation_timestamp
    if ready is None or ready.reason == "NodeStatusNeverUpdated":
        return True
    if ready.status != "False" or ready.last_transition_time is None or created is None:
        return False
    return ready.last_transition_time - clock_ahead <= created + REGISTRATION


def is_drainable(pod: Pod) -> bool:
    """A drain leaves DaemonSet and static pods, and finished ones hold nothing."""
    return not (pod.is_finished or pod.is_mirror or pod.is_daemon)
