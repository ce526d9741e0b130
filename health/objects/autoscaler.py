"""The HorizontalPodAutoscaler."""

from typing import ClassVar

from health.objects.meta import KubeObject
from health.objects.spec import KindSpec


class HorizontalPodAutoscaler(KubeObject, frozen=True):
    kind: ClassVar[str] = "HorizontalPodAutoscaler"


AUTOSCALER = KindSpec(HorizontalPodAutoscaler, "autoscaling/v2", "horizontalpodautoscalers", keeps_events=True)
