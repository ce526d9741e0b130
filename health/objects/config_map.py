"""The ConfigMap, by its metadata alone. Its data is never asked for, and is passed over where a dump has it."""

from typing import ClassVar

from health.objects.editors import EditedMetadata
from health.objects.meta import KubeObject
from health.objects.spec import KindSpec


class ConfigMap(KubeObject, frozen=True):
    kind: ClassVar[str] = "ConfigMap"
    metadata: EditedMetadata


CONFIG_MAP = KindSpec(
    ConfigMap,
    "v1",
    "configmaps",
    metadata_only=True,
    without="an edit to a ConfigMap could not be told from a bad release",
)
