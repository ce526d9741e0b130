"""The HorizontalPodAutoscaler. Dumps also have `autoscaling/v1` and `v2beta1`, which are read into the same shape."""

from contextlib import suppress
from typing import ClassVar, NamedTuple, TypeVar

import msgspec
from msgspec import field
from msgspec.structs import force_setattr, replace

from health.objects.index import Index, Subset
from health.objects.meta import (
    Annotations,
    Condition,
    Fields,
    KubeObject,
    Metadata,
    OwnerReference,
    Quantity,
    Ref,
    Time,
    find_condition,
)
from health.objects.pod import NamedEntry
from health.objects.spec import KindSpec
from health.util.quantity import parse_quantity

T = TypeVar("T")


class MetricValue(Fields, frozen=True):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    value: Quantity | None = None


class MetricSource(Fields, frozen=True):
    """In the spec it has a target, and in the status a current value."""

    # Of a resource.
    name: str = ""
    container: str = ""
    metric: NamedEntry = NamedEntry()
    target: MetricValue = MetricValue()
    current: MetricValue = MetricValue()
    # The older shape of the last three.
    metric_name: str = ""
    target_average_utilization: int | None = None
    target_average_value: Quantity | None = None
    target_value: Quantity | None = None
    current_average_utilization: int | None = None
    current_average_value: Quantity | None = None
    current_value: Quantity | None = None

    @property
    def label(self) -> str:
        return self.name or self.metric.name or self.metric_name

    @property
    def wanted(self) -> MetricValue:
        older = MetricValue(self.target_average_utilization, self.target_average_value, self.target_value)
        return older if self.target == MetricValue() else self.target

    @property
    def measured(self) -> MetricValue:
        older = MetricValue(self.current_average_utilization, self.current_average_value, self.current_value)
        return older if self.current == MetricValue() else self.current


class Metric(Fields, frozen=True):
    resource: MetricSource | None = None
    container_resource: MetricSource | None = None
    pods: MetricSource | None = None
    object: MetricSource | None = None
    external: MetricSource | None = None

    @property
    def source(self) -> MetricSource:
        return self.resource or self.container_resource or self.pods or self.object or self.external or MetricSource()


class AutoscalerSpec(Fields, frozen=True):
    scale_target_ref: OwnerReference = OwnerReference()
    min_replicas: int = 1
    max_replicas: int = 0
    metrics: tuple[Metric, ...] = ()
    v1_cpu: int | None = field(default=None, name="targetCPUUtilizationPercentage")


class AutoscalerStatus(Fields, frozen=True):
    current_replicas: int = 0
    last_scale_time: Time | None = None
    conditions: tuple[Condition, ...] = ()
    current_metrics: tuple[Metric, ...] = ()
    v1_cpu: int | None = field(default=None, name="currentCPUUtilizationPercentage")


class _V1Annotations(Annotations, frozen=True):
    """Each is JSON, and is read only to fill in the spec or the status."""

    conditions: str = field(default="", name="autoscaling.alpha.kubernetes.io/conditions")
    metrics: str = field(default="", name="autoscaling.alpha.kubernetes.io/metrics")
    current_metrics: str = field(default="", name="autoscaling.alpha.kubernetes.io/current-metrics")


class _AutoscalerMetadata(Metadata, frozen=True):
    annotations: _V1Annotations = _V1Annotations()


class Load(NamedTuple):
    """One metric against its target. The two values are as people write them."""

    times_target: float
    metric: str
    measured: str
    wanted: str


class HorizontalPodAutoscaler(KubeObject, frozen=True):
    kind: ClassVar[str] = "HorizontalPodAutoscaler"
    metadata: _AutoscalerMetadata
    spec: AutoscalerSpec = AutoscalerSpec()
    status: AutoscalerStatus = AutoscalerStatus()

    def __post_init__(self) -> None:
        spec, status, v1 = self.spec, self.status, self.metadata.annotations
        wanted = spec.metrics or (*_cpu_at(spec.v1_cpu), *_listed_in(v1.metrics, tuple[Metric, ...]))
        measured = status.current_metrics or (
            *_listed_in(v1.current_metrics, tuple[Metric, ...]),
            *_cpu_at(status.v1_cpu),
        )
        conditions = tuple(filter(_is_telling, status.conditions or _listed_in(v1.conditions, tuple[Condition, ...])))
        # The figures move every 15 seconds, and each move would be stored. They matter only at the maximum.
        measured = measured if find_condition(conditions, "ScalingLimited") else ()
        force_setattr(self, "spec", replace(spec, metrics=wanted, v1_cpu=None))
        force_setattr(self, "status", replace(status, conditions=conditions, current_metrics=measured, v1_cpu=None))
        force_setattr(self.metadata, "annotations", replace(v1, conditions="", metrics="", current_metrics=""))

    def condition(self, condition_type: str) -> Condition | None:
        """Only those that tell of trouble are kept: see `_is_telling`."""
        return find_condition(self.status.conditions, condition_type)

    @property
    def target(self) -> Ref:
        return Ref(self.spec.scale_target_ref.kind, self.namespace, self.spec.scale_target_ref.name)

    @property
    def highest_load(self) -> Load | None:
        """Known only while it wants more replicas than its maximum."""
        loads = [_load(each.source, now.source) for each in self.spec.metrics for now in self.status.current_metrics]
        return max(filter(None, loads), default=None)


def _is_telling(condition: Condition) -> bool:
    return condition.reason == "TooManyReplicas" if condition.type == "ScalingLimited" else not condition.is_true


def _cpu_at(percent: int | None) -> tuple[Metric, ...]:
    value = MetricValue(percent)
    return () if percent is None else (Metric(MetricSource("cpu", target=value, current=value)),)


def _listed_in(annotation: str, shape: type[tuple[T, ...]]) -> tuple[T, ...]:
    if annotation:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(annotation, type=shape)
    return ()


def _load(target: MetricSource, current: MetricSource) -> Load | None:
    if (target.label, target.container) == (current.label, current.container):
        values = (msgspec.structs.astuple(each) for each in (current.measured, target.wanted))
        for measured, wanted, unit in zip(*values, ("%", "", ""), strict=True):
            if measured is not None and wanted is not None:
                with suppress(ValueError, ArithmeticError):
                    times = float(parse_quantity(measured) / parse_quantity(wanted))
                    return Load(times, target.label, f"{measured}{unit}", f"{wanted}{unit}")
    return None


TROUBLED_AUTOSCALERS = Subset(HorizontalPodAutoscaler, where=lambda each: each.status.conditions)
TROUBLED_AUTOSCALERS_BY_TARGET = Index(
    HorizontalPodAutoscaler, keys=lambda each: (each.target,), within=TROUBLED_AUTOSCALERS
)

AUTOSCALER = KindSpec(
    HorizontalPodAutoscaler,
    "autoscaling/v2",
    "horizontalpodautoscalers",
    telltales=({"spec.scaleTargetRef", "spec.maxReplicas"},),
)
