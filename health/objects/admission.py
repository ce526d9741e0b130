"""The kinds that the API server looks up before it lets a pod in, besides quotas and namespaces."""

from typing import ClassVar

from health.objects.meta import Fields, KubeObject, ResourceList
from health.objects.spec import KindSpec


class LimitItem(Fields, frozen=True):
    # `Container`, `Pod` or `PersistentVolumeClaim`.
    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(Fields, frozen=True):
    limits: tuple[LimitItem, ...] = ()


class LimitRange(KubeObject, frozen=True):
    kind: ClassVar[str] = "LimitRange"
    spec: LimitRangeSpec = LimitRangeSpec()


class ServiceAccount(KubeObject, frozen=True):
    kind: ClassVar[str] = "ServiceAccount"


class PriorityClass(KubeObject, frozen=True):
    kind: ClassVar[str] = "PriorityClass"
    value: int = 0
    global_default: bool = False


_WITHOUT = "a what-if could not tell whether a new pod is let in"
LIMIT_RANGE = KindSpec(LimitRange, "v1", "limitranges", without=_WITHOUT, telltales=({"spec.limits"},))
SERVICE_ACCOUNT = KindSpec(ServiceAccount, "v1", "serviceaccounts", without=_WITHOUT)
PRIORITY_CLASS = KindSpec(PriorityClass, "scheduling.k8s.io/v1", "priorityclasses", namespaced=False, without=_WITHOUT)
