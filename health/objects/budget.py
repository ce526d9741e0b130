"""The PodDisruptionBudget."""

from typing import ClassVar

from health.objects.editors import EditedMetadata
from health.objects.meta import Fields, KubeObject, LabelSelector
from health.objects.spec import KindSpec, Need


class BudgetSpec(Fields, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Fields, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0


class PodDisruptionBudget(KubeObject, frozen=True):
    kind: ClassVar[str] = "PodDisruptionBudget"
    metadata: EditedMetadata
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


POD_DISRUPTION_BUDGET = KindSpec(
    PodDisruptionBudget,
    "policy/v1",
    "poddisruptionbudgets",
    need=Need.EXPECTED,
    changes=("spec.selector", "spec.min_available", "spec.max_unavailable"),
    telltales=({"status.disruptionsAllowed"},),
)
