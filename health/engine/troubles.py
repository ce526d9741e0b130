"""How a symptom finds its root, without either naming the other's rule.

A dimension is a kind of trouble together with the object that has it, such as "the kubelet of worker-1". A verdict
carries the dimensions that could explain it, and a rule says which dimensions its findings explain. Where the two are
equal, one finding is the root of the other.
"""

from collections.abc import Callable
from datetime import timedelta
from enum import IntEnum, StrEnum

from health.findings import Finding
from health.objects.meta import Ref

# The first part is a `Blame`. It may also be a rule's id: each finding explains that, with its own object.
Dimension = tuple[str, Ref]
# How much later than its symptoms a root may begin. A kubelet takes over 3 minutes to report a frozen runtime.
REPORTING_LAG = timedelta(minutes=4)


class Blame(StrEnum):
    """The kinds of trouble that can cause others."""

    # Of a zone, or of the whole cluster: its nodes can't reach the API server.
    CUT_OFF = "cut-off"
    # Of a node.
    KUBELET_AWAY = "kubelet-away"
    MARKED_AS_OFF = "marked-as-off"
    SHORT_OF_RESOURCES = "short-of-resources"
    OVERBOOKED = "overbooked"
    # Of a workload: its terminating pods take up room.
    SURPLUS = "surplus"
    # Of a pod.
    HUNG = "hung"
    CONTAINER_DOWN = "container-down"
    LINGERING = "lingering"


class Layer(IntEnum):
    """Where several findings could be the root, the one in the lowest layer is."""

    CONTROL_PLANE = 1
    NODE = 2
    CLUSTER_DNS = 3
    # A registry or a webhook.
    SHARED_SERVICE = 4
    # A missing object, a quota or a claim.
    DEPENDENCY = 5
    # A rollout or a Job.
    WORKLOAD = 6
    POD = 7


def on_node(node: str, *troubles: str) -> list[Dimension]:
    """None for a pod that has no node."""
    return [(trouble, Ref("Node", "", node)) for trouble in troubles] if node else []


def cut_off(cluster: Ref, zone: str) -> list[Dimension]:
    """For a node whose kubelet is not heard from."""
    return [(Blame.CUT_OFF, cluster), (Blame.CUT_OFF, Ref("Zone", "", zone))]


def of_its_object(*troubles: Blame) -> Callable[[Finding, object], list[Dimension]]:
    """For `Rule.explains`: these troubles of the object that the finding is about."""
    return lambda finding, _: [(trouble, finding.ref) for trouble in troubles]
