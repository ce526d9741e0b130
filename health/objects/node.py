"""The Node and the Lease that carries its heartbeat."""

from typing import ClassVar

from msgspec import field

from health.objects.editors import EditedMetadata
from health.objects.meta import Condition, Fields, KubeObject, Metadata, ResourceList, Time, find_condition
from health.objects.placement import Taint
from health.objects.spec import KindSpec, Need
from health.util import lazy_re as re

NODE_LEASE_NAMESPACE = "kube-node-lease"
CLOUD_SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"
OUT_OF_SERVICE_TAINT = "node.kubernetes.io/out-of-service"
ROLE_PREFIX = "node-role.kubernetes.io/"
CONTROL_PLANE_ROLES = ("control-plane", "controlplane", "master", "etcd")
CORDON_TAINT = "node.kubernetes.io/unschedulable"

_RUNTIME_FAULT = re.compile(
    r"container runtime (is down|status|not ready|is not ready)|PLEG|RuntimeReady=false"
    r"|Cannot connect to the Docker daemon|(containerd|crio|docker|dockershim|dockerd)\.sock"
)
_NO_NETWORK = re.compile(r"NetworkPluginNotReady|NetworkReady=false|network plugin is not ready", re.I)
_VERSION = re.compile(r"v?1\.(\d{1,3})(?!\d)", re.ASCII)


def minor_version(version: str) -> int | None:
    """34 for `v1.34.3-eks-1a2b3c`."""
    match = _VERSION.match(version)
    return int(match[1]) if match else None


class NodeSpec(Fields, frozen=True):
    unschedulable: bool = False
    provider_id: str = field(default="", name="providerID")
    taints: tuple[Taint, ...] = ()


class Swap(Fields, frozen=True):
    capacity: int = 0


class HandlerFeatures(Fields, frozen=True):
    user_namespaces: bool | None = None


class RuntimeHandler(Fields, frozen=True):
    name: str = ""
    features: HandlerFeatures = HandlerFeatures()


class NodeInfo(Fields, frozen=True):
    boot_id: str = field(default="", name="bootID")
    kubelet_version: str = ""
    container_runtime_version: str = ""
    kernel_version: str = ""
    os_image: str = ""
    operating_system: str = ""
    architecture: str = ""
    swap: Swap | None = None


class AttachedVolume(Fields, frozen=True):
    name: str = ""


class NodeStatus(Fields, frozen=True):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    conditions: tuple[Condition, ...] = ()
    node_info: NodeInfo = NodeInfo()
    volumes_attached: tuple[AttachedVolume, ...] = ()
    runtime_handlers: tuple[RuntimeHandler, ...] = ()


class Node(KubeObject, frozen=True):
    kind: ClassVar[str] = "Node"
    metadata: EditedMetadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    def condition(self, condition_type: str) -> Condition | None:
        return find_condition(self.status.conditions, condition_type)

    def taint(self, key: str) -> Taint | None:
        for taint in self.spec.taints:
            if taint.key == key:
                return taint
        return None

    @property
    def ready_status(self) -> str:
        """`True`, `False` or `Unknown`; empty if the node has never reported."""
        # Asked of every node at every poll, and the kubelet lists Ready last.
        for condition in reversed(self.status.conditions):
            if condition.type == "Ready":
                return condition.status
        return ""

    def has(self, condition_type: str) -> bool:
        condition = self.condition(condition_type)
        return condition is not None and condition.is_true

    @property
    def is_shutting_down(self) -> bool:
        """A graceful shutdown has no taint or reason of its own, only this message."""
        ready = self.condition("Ready")
        return ready is not None and not ready.is_true and "node is shutting down" in ready.message

    @property
    def complaint(self) -> str:
        """What its kubelet gives as the reason for not being Ready."""
        ready = self.condition("Ready")
        return ready.message if ready and ready.status == "False" else ""

    @property
    def has_runtime_fault(self) -> bool:
        return _RUNTIME_FAULT.search(self.complaint) is not None

    @property
    def lacks_network_plugin(self) -> bool:
        return _NO_NETWORK.search(self.complaint) is not None and not self.has_runtime_fault

    @property
    def shutdown_taint(self) -> Taint | None:
        """Out-of-service if it has both, since that is the one with consequences."""
        return self.taint(OUT_OF_SERVICE_TAINT) or self.taint(CLOUD_SHUTDOWN_TAINT)

    @property
    def is_control_plane(self) -> bool:
        labels = self.metadata.labels
        keys = {*labels, *(taint.key for taint in self.spec.taints)}
        has_role = any(f"{ROLE_PREFIX}{role}" in keys for role in CONTROL_PLANE_ROLES)
        return has_role or labels.get("kubernetes.io/role") == "master"

    @property
    def zone(self) -> str:
        labels = self.metadata.labels
        return labels.get("topology.kubernetes.io/zone") or labels.get("failure-domain.beta.kubernetes.io/zone", "")


class FieldManager(Fields, frozen=True):
    time: Time | None = None


class LeaseMetadata(Metadata, frozen=True):
    managed_fields: tuple[FieldManager, ...] = ()

    def __post_init__(self) -> None:
        """Shares nothing: Leases are read anew at each poll, and not kept."""


class LeaseSpec(Fields, frozen=True):
    acquire_time: Time | None = None
    renew_time: Time | None = None
    lease_duration_seconds: int | None = None


class Lease(KubeObject, frozen=True):
    kind: ClassVar[str] = "Lease"
    metadata: LeaseMetadata
    spec: LeaseSpec = LeaseSpec()
    # No field of Kubernetes: the dump reader sets it where a slow clock and a dead node would look the same.
    clock_in_doubt: bool = False


NODE = KindSpec(
    Node,
    "v1",
    "nodes",
    namespaced=False,
    need=Need.REQUIRED,
    keeps_events=True,
    changes=(
        "spec.unschedulable",
        "spec.taints",
        "status.node_info.kubelet_version",
        "status.node_info.container_runtime_version",
        "status.node_info.kernel_version",
    ),
    telltales=({"status.nodeInfo"}, {"status.allocatable"}),
)
NODE_LEASE = KindSpec(
    Lease,
    "coordination.k8s.io/v1",
    "leases",
    only_in=NODE_LEASE_NAMESPACE,
    need=Need.EXPECTED,
    without="heartbeats were judged from node conditions only",
    watched=False,
    telltales=({"spec.renewTime"},),
)
