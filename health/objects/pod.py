"""The Pod."""

from datetime import datetime
from sys import intern
from typing import ClassVar

from msgspec import field
from msgspec.structs import force_setattr

from health.objects.container import PLAIN_CONTAINER_FIELDS, Container, ContainerStatus, Resources
from health.objects.custom_kinds import plain_kind
from health.objects.index import Computed, Index, Subset
from health.objects.meta import Condition, Fields, KubeObject, Ref, ResourceList, Time, WithMessage, find_condition
from health.objects.placement import Affinity, PodAffinityTerm, Toleration, TopologySpread
from health.objects.security import PodSecurity
from health.objects.sharing import SharedFields
from health.objects.spec import KindSpec, Need
from health.objects.storage import NfsSource

CRITICAL_PRIORITY = 2_000_000_000
# Once true, these say nothing that the container statuses don't.
START_UP_CONDITIONS = frozenset({"Initialized", "PodReadyToStartContainers"})
_NO_SECURITY = PodSecurity()
# Those that replicas share, and that a template has in the same form.
PLAIN_SPEC_FIELDS = (
    *("node_selector", "affinity", "tolerations", "topology_spread_constraints", "priority_class_name", "overhead"),
    *("restart_policy", "scheduler_name", "service_account_name", "image_pull_secrets", "security_context"),
)
_SHARED_SPEC = SharedFields("containers", "init_containers", "volumes", *PLAIN_SPEC_FIELDS)
_SHARED_CONTAINER = SharedFields(*PLAIN_CONTAINER_FIELDS)
_SHARED_STATUS = SharedFields("phase", "qos_class", "resources", "allocated_resources")


class ClaimSource(Fields, frozen=True):
    claim_name: str = ""


class LocalSource(Fields, frozen=True):
    """Only its presence is kept."""


class EmptyDir(LocalSource, frozen=True):
    medium: str = ""


class Volume(Fields, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: LocalSource | None = None
    empty_dir: EmptyDir | None = None
    host_path: LocalSource | None = None
    nfs: NfsSource | None = None

    @property
    def is_in_memory(self) -> bool:
        return self.empty_dir is not None and self.empty_dir.medium == "Memory"

    @property
    def holds_data(self) -> bool:
        return bool(self.persistent_volume_claim or self.ephemeral or self.empty_dir or self.host_path or self.nfs)


class NamedEntry(Fields, frozen=True):
    name: str = ""


class ReadinessGate(Fields, frozen=True):
    condition_type: str = ""


class SchedulingGroup(Fields, frozen=True):
    pod_group_name: str = ""


class PodSpec(Fields, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    restart_policy: str = "Always"
    termination_grace_period_seconds: int = 30
    priority: int | None = None
    priority_class_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpread, ...] = ()
    scheduling_gates: tuple[NamedEntry, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    # What Kubernetes 1.35 has in place of `scheduling_group`.
    workload_ref: NamedEntry | None = None
    resource_claims: tuple[NamedEntry, ...] = ()
    volumes: tuple[Volume, ...] = ()
    scheduler_name: str = "default-scheduler"
    service_account_name: str = "default"
    runtime_class_name: str = ""
    host_network: bool = False
    host_pid: bool = field(default=False, name="hostPID")
    host_ipc: bool = field(default=False, name="hostIPC")
    host_users: bool = True
    os: NamedEntry | None = None
    active_deadline_seconds: int | None = None
    image_pull_secrets: tuple[NamedEntry, ...] = ()
    readiness_gates: tuple[ReadinessGate, ...] = ()
    security_context: PodSecurity | None = None

    def __post_init__(self) -> None:
        if self.security_context == _NO_SECURITY:
            force_setattr(self, "security_context", None)
        force_setattr(self, "volumes", tuple([volume for volume in self.volumes if volume.holds_data]))
        force_setattr(self, "node_name", intern(self.node_name))
        own = self.containers
        _SHARED_SPEC.share(self)
        # Only for the first of its replicas. Workloads differ in their images, and often in little else.
        for container in own if own is self.containers else ():
            _SHARED_CONTAINER.share(container)


class DeviceRequest(Fields, frozen=True):
    resource_name: str = ""


class DeviceClaimStatus(Fields, frozen=True):
    """The extended resources that it got from a DeviceClass, and not from its node's `allocatable`."""

    request_mappings: tuple[DeviceRequest, ...] = ()


class PodStatus(WithMessage, frozen=True):
    phase: str = ""
    reason: str = ""
    qos_class: str = ""
    start_time: Time | None = None
    nominated_node_name: str = ""
    resize: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    extended_resource_claim_status: DeviceClaimStatus | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        telling = [c for c in self.conditions if c.type not in START_UP_CONDITIONS or c.status != "True"]
        force_setattr(self, "conditions", tuple(telling))
        _SHARED_STATUS.share(self)
        earlier = started = self.start_time
        for condition in telling:
            force_setattr(condition, "type", intern(condition.type))
            force_setattr(condition, "status", intern(condition.status))
            # It is scheduled as it starts, and Ready as its containers are.
            at = condition.last_transition_time
            earlier = started if at == started else earlier if at == earlier else at
            force_setattr(condition, "last_transition_time", earlier)


class Pod(KubeObject, frozen=True):
    kind: ClassVar[str] = "Pod"
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    def condition(self, condition_type: str) -> Condition | None:
        return find_condition(self.status.conditions, condition_type)

    def container(self, name: str) -> Container:
        """An empty one if the spec has none of that name, as in a trimmed dump."""
        for container in self.all_containers:
            if container.name == name:
                return container
        return Container(name=name)

    def is_run_by(self, kind: str) -> bool:
        """Whether its controller is of this kind, or of a custom kind with the same name."""
        for owner in self.metadata.owner_references:
            if owner.controller:
                return plain_kind(owner.kind) == kind
        return False

    @property
    def node(self) -> str:
        return self.spec.node_name

    @property
    def node_ref(self) -> Ref:
        return Ref("Node", "", self.spec.node_name)

    @property
    def is_ready(self) -> bool:
        ready = find_condition(self.status.conditions, "Ready")
        return ready is not None and ready.status == "True"

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_serving(self) -> bool:
        """By its own word. A Service sends nothing new to a pod that is terminating, even if that is still Ready."""
        return self.is_ready and not self.is_terminating and not self.is_finished

    @property
    def is_mirror(self) -> bool:
        return bool(self.metadata.annotations.mirror)

    @property
    def is_daemon(self) -> bool:
        return self.is_run_by("DaemonSet")

    @property
    def is_skipped_by_drain(self) -> bool:
        """kubectl evicts the pods of a custom DaemonSet like any other."""
        return self.is_mirror or self.full_controller_kind == "DaemonSet"

    @property
    def is_stateful(self) -> bool:
        return self.is_run_by("StatefulSet")

    @property
    def scheduling_group(self) -> str:
        """The group that it is scheduled with, if any. The scheduler gives no answer until the group is complete."""
        group, workload = self.spec.scheduling_group, self.spec.workload_ref
        return group.pod_group_name if group else workload.name if workload else ""

    @property
    def kubelet_uid(self) -> str:
        """The UID in its kubelet's events and metrics. A static pod has its own, which its mirror names."""
        return self.metadata.annotations.mirror or self.uid

    @property
    def all_containers(self) -> tuple[Container, ...]:
        return self.spec.init_containers + self.spec.containers

    @property
    def all_statuses(self) -> tuple[ContainerStatus, ...]:
        return self.status.init_container_statuses + self.status.container_statuses

    @property
    def restarts(self) -> int:
        return sum([status.restart_count for status in self.all_statuses])

    @property
    def claim_names(self) -> list[str]:
        return [v.persistent_volume_claim.claim_name for v in self.spec.volumes if v.persistent_volume_claim]

    @property
    def affinity_terms(self) -> tuple[PodAffinityTerm, ...]:
        """The pods that it must run beside."""
        wish = self.spec.affinity.pod_affinity if self.spec.affinity else None
        return wish.required_during_scheduling_ignored_during_execution if wish else ()

    @property
    def anti_affinity_terms(self) -> tuple[PodAffinityTerm, ...]:
        """The pods that it must not run beside."""
        wish = self.spec.affinity.pod_anti_affinity if self.spec.affinity else None
        return wish.required_during_scheduling_ignored_during_execution if wish else ()

    @property
    def is_settled(self) -> bool:
        """Running, Ready and never restarted, with no resize or disruption under way: as most pods are."""
        status = self.status
        if status.phase != "Running" or status.resize or self.metadata.deletion_timestamp:
            return False
        for container in status.init_container_statuses + status.container_statuses:
            if container.restart_count:
                return False
        for condition in status.conditions:
            if condition.type in ("DisruptionTarget", "PodResizePending", "PodResizeInProgress"):
                return False
        return self.is_ready

    @property
    def display_status(self) -> str:
        """One word, close to the STATUS column of `kubectl get pods`."""
        if self.is_terminating:
            return "Terminating"
        if self.status.reason:
            return self.status.reason
        if self.status.phase == "Succeeded":
            return "Completed"
        for status in self.all_statuses:
            waiting, terminated = status.state.waiting, status.state.terminated
            if waiting and waiting.reason:
                return waiting.reason
            if terminated and terminated.exit_code:
                return terminated.reason or "Error"
        return self.status.phase or "Unknown"


def _has_no_workload(pod: Pod) -> bool:
    """A bare or static pod."""
    for owner in pod.metadata.owner_references:
        if owner.controller:
            return owner.kind == "Node"
    return True


def _is_resizing(pod: Pod) -> bool:
    return bool(pod.status.resize or pod.condition("PodResizePending") or pod.condition("PodResizeInProgress"))


def _last_exit(pod: Pod) -> datetime | None:
    if pod.is_terminating or pod.status.phase == "Succeeded":
        return None
    runs = [status.last_run for status in pod.all_statuses]
    return max([run.finished_at for run in runs if run and run.finished_at], default=None)


PODS_BY_NODE = Index(Pod, keys=lambda pod: (pod.spec.node_name,))
PODS_WITHOUT_WORKLOAD = Subset(Pod, where=_has_no_workload)
REPELLING_PODS = Subset(Pod, where=lambda pod: pod.spec.affinity and pod.anti_affinity_terms and not pod.is_finished)
UNSETTLED_PODS = Subset(Pod, where=lambda pod: not pod.is_settled)
TERMINATING_PODS = Subset(Pod, where=lambda pod: pod.is_terminating, within=UNSETTLED_PODS)
_ACTIVE_PODS = Subset(Pod, where=lambda pod: not (pod.is_terminating or pod.is_finished), within=UNSETTLED_PODS)
PENDING_PODS = Subset(Pod, where=lambda pod: pod.status.phase == "Pending", within=_ACTIVE_PODS)
# The pending ones too.
UNREADY_PODS = Subset(Pod, where=lambda pod: not pod.is_ready, within=_ACTIVE_PODS)
RESIZING_PODS = Subset(Pod, where=_is_resizing, within=_ACTIVE_PODS)
# When a container last exited, on its node's clock.
LAST_EXITS = Computed(Pod, value=_last_exit, within=UNSETTLED_PODS)

POD = KindSpec(Pod, "v1", "pods", need=Need.REQUIRED, keeps_events=True, telltales=({"spec.containers"},))
