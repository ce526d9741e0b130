"""The ResourceQuota."""

from typing import ClassVar

from health.objects.editors import EditedMetadata
from health.objects.meta import Fields, KubeObject, ResourceList
from health.objects.spec import KindSpec, Need


class Scope(Fields, frozen=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Fields, frozen=True):
    match_expressions: tuple[Scope, ...] = ()


class QuotaSpec(Fields, frozen=True):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class QuotaStatus(Fields, frozen=True):
    hard: ResourceList = {}
    used: ResourceList = {}


class ResourceQuota(KubeObject, frozen=True):
    kind: ClassVar[str] = "ResourceQuota"
    metadata: EditedMetadata
    status: QuotaStatus = QuotaStatus()
    spec: QuotaSpec = QuotaSpec()


RESOURCE_QUOTA = KindSpec(
    ResourceQuota,
    "v1",
    "resourcequotas",
    need=Need.EXPECTED,
    changes=("spec.hard",),
    telltales=({"status.hard"},),
)
