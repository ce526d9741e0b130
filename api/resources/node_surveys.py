"""The tables "Nearest to evicting" and "Settings by pool". Only the latest poll's are kept."""

from typing import Any

from rest_framework import serializers

from api.base import ListView
from api.parameters import CLUSTER
from api.resources.fields import Answer, TextOrNull, Texts
from store.queries.node_surveys import EqualNodes, FullNode, nearest_to_evicting, settings_by_pool
from store.queries.reservations import ReservationFilter

# In the order of `health.nodes.posture.SETTINGS`.
_SETTINGS = ("swap", "default_seccomp", "unsafe_sysctls", "container_logs", "cgroup", "user_namespaces")


def _figure(name: str, help_text: str) -> serializers.IntegerField:
    return serializers.IntegerField(source=f"peaks.{name}", allow_null=True, help_text=help_text)


class NodePeakSerializer(Answer):
    """Peaks of the last seven days. Null is unknown."""

    cluster = serializers.CharField(source="cluster.name")
    name = serializers.CharField(source="peaks.node")
    pool = TextOrNull(source="peaks.pool")
    memory_percent = _figure("memory_percent", "Of the eviction threshold.")
    disk_percent = _figure("disk_percent", "Of the eviction threshold.")
    inodes_percent = _figure("inodes_percent", "Of the eviction threshold.")
    system_memory_bytes = _figure("system_memory", "Used by all that is no pod.")
    reserved_memory_bytes = _figure("reserved_memory", "Capacity minus allocatable.")
    system_cpu_millicores = _figure("system_cpu", "Used by all that is no pod.")
    reserved_cpu_millicores = _figure("reserved_cpu", "Capacity minus allocatable.")


class PoolSettingSerializer(Answer):
    """A setting is null if it is unknown."""

    cluster = serializers.CharField()
    pool = TextOrNull()
    nodes = serializers.IntegerField(help_text="How many nodes have these settings.")
    swap = TextOrNull()
    default_seccomp = TextOrNull()
    unsafe_sysctls = TextOrNull()
    container_logs = TextOrNull(help_text="The most that one container's logs may take.")
    cgroup = TextOrNull()
    user_namespaces = TextOrNull()
    unlike_its_pool = Texts(help_text="The settings in which most nodes of the pool differ from these.")
    names = Texts(help_text="Of the nodes.")

    def to_representation(self, group: EqualNodes) -> dict[str, Any]:
        settings = dict(zip(_SETTINGS, group.settings, strict=True))
        return super().to_representation(
            {"cluster": group.cluster.name, "pool": group.pool, "nodes": len(group.names), "names": group.names}
            | {name: each.value for name, each in settings.items()}
            | {"unlike_its_pool": [name for name, each in settings.items() if each.differs]}
        )


class NodePeakList(ListView):
    """How near each measured node has come to evicting, the nearest first. The filters choose nodes."""

    serializer_class = NodePeakSerializer
    filterset_class = ReservationFilter
    parameters = (CLUSTER,)

    def rows(self) -> list[FullNode]:
        return nearest_to_evicting(self.viewpoint, self.filtered(self.viewpoint.nodes()))


class PoolSettingList(ListView):
    """The nodes of each pool that have equal settings, those unlike their pool first. The filters choose nodes."""

    serializer_class = PoolSettingSerializer
    filterset_class = ReservationFilter
    parameters = (CLUSTER,)

    def rows(self) -> list[EqualNodes]:
        return settings_by_pool(self.viewpoint, self.filtered(self.viewpoint.nodes()))
