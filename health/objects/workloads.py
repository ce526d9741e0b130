"""The controllers that own pods."""

from typing import ClassVar

from health.objects.editors import EditedMetadata
from health.objects.meta import Condition, Fields, KubeObject, LabelSelector, find_condition
from health.objects.pod import NamedEntry
from health.objects.sharing import SharedFields
from health.objects.spec import KindSpec, Need
from health.objects.template import PodTemplate

_SHARED_SPEC = SharedFields("selector", "strategy", "update_strategy")


class RollingUpdate(Fields, frozen=True):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"


class Strategy(Fields, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class Partition(Fields, frozen=True):
    partition: int = 0


class UpdateStrategy(Fields, frozen=True):
    """Of a StatefulSet or a DaemonSet."""

    type: str = "RollingUpdate"
    rolling_update: Partition = Partition()


class Ordinals(Fields, frozen=True):
    start: int = 0


class ClaimRetention(Fields, frozen=True):
    when_scaled: str = "Retain"


class ClaimTemplate(Fields, frozen=True):
    metadata: NamedEntry = NamedEntry()


class ExitCodes(Fields, frozen=True):
    operator: str = "In"
    values: tuple[int, ...] = ()


class ConditionPattern(Fields, frozen=True):
    type: str = ""
    status: str = "True"


class FailureRule(Fields, frozen=True):
    action: str = ""
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[ConditionPattern, ...] = ()


class FailurePolicy(Fields, frozen=True):
    rules: tuple[FailureRule, ...] = ()


class WorkloadSpec(Fields, frozen=True):
    replicas: int = 1
    selector: LabelSelector | None = None
    strategy: Strategy | None = None
    min_ready_seconds: int = 0
    progress_deadline_seconds: int = 600
    paused: bool = False
    pod_management_policy: str = ""
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    persistent_volume_claim_retention_policy: ClaimRetention = ClaimRetention()
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    pod_failure_policy: FailurePolicy | None = None
    pod_replacement_policy: str = ""
    active_deadline_seconds: int | None = None
    template: PodTemplate | None = None
    update_strategy: UpdateStrategy = UpdateStrategy()

    def __post_init__(self) -> None:
        _SHARED_SPEC.share(self)


class WorkloadStatus(Fields, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int | None = None
    updated_replicas: int = 0
    desired_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_available: int = 0
    active: int = 0
    failed: int = 0
    conditions: tuple[Condition, ...] = ()
    current_revision: str = ""
    update_revision: str = ""


class Workload(KubeObject, frozen=True):
    """The kinds below share one shape; each fills in its own part of it."""

    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()

    def condition(self, condition_type: str) -> Condition | None:
        return find_condition(self.status.conditions, condition_type)

    @property
    def desired(self) -> int:
        return self.spec.replicas

    @property
    def available(self) -> int:
        return self.status.available_replicas or 0

    @property
    def updated(self) -> int:
        """How many of its pods are of its present template."""
        return self.status.updated_replicas or self.status.updated_number_scheduled


class Deployment(Workload, frozen=True):
    kind: ClassVar[str] = "Deployment"
    metadata: EditedMetadata

    @property
    def surge_ceiling(self) -> int:
        """The most pods a rollout means to have at once. Terminating pods come on top."""
        strategy = self.spec.strategy or Strategy()
        if strategy.type == "Recreate":
            return self.desired
        surge = str(strategy.rolling_update.max_surge)
        amount = int(surge.removesuffix("%")) if surge.removesuffix("%").isdecimal() else 0
        return self.desired + (-(-self.desired * amount // 100) if surge.endswith("%") else amount)


class ReplicaSet(Workload, frozen=True):
    kind: ClassVar[str] = "ReplicaSet"


class StatefulSet(Workload, frozen=True):
    kind: ClassVar[str] = "StatefulSet"
    metadata: EditedMetadata

    @property
    def available(self) -> int:
        # StatefulSets report no availableReplicas before 1.22.
        available = self.status.available_replicas
        return self.status.ready_replicas if available is None else available

    def position_of(self, pod_name: str) -> int | None:
        """0 for its first pod, whatever ordinal it starts from."""
        ordinal = pod_name.rpartition("-")[2]
        return int(ordinal) - self.spec.ordinals.start if ordinal.isdecimal() else None

    def wants(self, pod_name: str) -> bool:
        """Whether it would create a pod of this name again."""
        position = self.position_of(pod_name)
        return (position is None or 0 <= position < self.desired) and not self.is_terminating

    def claims_of(self, pod_name: str) -> list[str]:
        return [f"{each.metadata.name}-{pod_name}" for each in self.spec.volume_claim_templates]

    @property
    def is_ordered(self) -> bool:
        return self.spec.pod_management_policy != "Parallel"


class DaemonSet(Workload, frozen=True):
    kind: ClassVar[str] = "DaemonSet"
    metadata: EditedMetadata

    @property
    def desired(self) -> int:
        return self.status.desired_number_scheduled

    @property
    def available(self) -> int:
        return self.status.number_available


class Job(Workload, frozen=True):
    kind: ClassVar[str] = "Job"

    @property
    def desired(self) -> int:
        return self.status.active

    @property
    def available(self) -> int:
        return self.status.active


DEPLOYMENT = KindSpec(
    Deployment,
    "apps/v1",
    "deployments",
    need=Need.EXPECTED,
    without="a workload with no available replica could not be seen",
    keeps_events=True,
    changes=("spec.replicas", "spec.paused", "spec.template"),
    telltales=({"spec.template", "spec.progressDeadlineSeconds"},),
)
REPLICA_SET = KindSpec(
    ReplicaSet,
    "apps/v1",
    "replicasets",
    need=Need.EXPECTED,
    keeps_events=True,
    telltales=({"spec.template", "spec.replicas", "spec.selector"},),
)
STATEFUL_SET = KindSpec(
    StatefulSet,
    "apps/v1",
    "statefulsets",
    need=Need.EXPECTED,
    without="a workload with no available replica could not be seen",
    keeps_events=True,
    changes=("spec.replicas", "spec.template"),
    telltales=({"spec.template", "spec.podManagementPolicy"},),
)
DAEMON_SET = KindSpec(
    DaemonSet,
    "apps/v1",
    "daemonsets",
    need=Need.EXPECTED,
    without="a DaemonSet's annotation that turns rules off could not be read",
    keeps_events=True,
    changes=("spec.template",),
    telltales=({"status.desiredNumberScheduled"},),
)
JOB = KindSpec(
    Job,
    "batch/v1",
    "jobs",
    need=Need.EXPECTED,
    without="a Job that has given up could not be told from one that will retry",
    keeps_events=True,
    telltales=({"spec.template", "spec.backoffLimit"},),
)
