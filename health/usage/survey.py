"""What pages show of all nodes at once. A poll works it out, as it has them all at hand."""

from collections import defaultdict
from heapq import nlargest

from msgspec import Struct

from health.nodes.pools import pool_of
from health.nodes.posture import settings_of
from health.nodes.reservations import is_virtual, reserved_on
from health.objects.node import Node
from health.state.snapshot import Snapshot
from health.usage.readings import NodeReadings

MOST_RANKED = 50


class SettingsGroup(Struct, frozen=True):
    """The nodes of one pool whose settings are the same."""

    pool: str
    settings: tuple[str, ...]
    names: tuple[str, ...] = ()


class NodePeaks(Struct, frozen=True):
    """Of the last seven days. The percentages are of the eviction threshold."""

    node: str
    pool: str
    memory_percent: int | None
    disk_percent: int | None
    inodes_percent: int | None
    system_memory: int | None
    system_cpu: int | None
    reserved_memory: int | None
    reserved_cpu: int | None

    @property
    def nearest(self) -> int:
        return max(self.memory_percent or 0, self.disk_percent or 0, self.inodes_percent or 0)


def settings_groups(snapshot: Snapshot) -> list[SettingsGroup]:
    """By pool, the commonest first."""
    groups = defaultdict(list)
    for name, node in snapshot.nodes.items():
        if not is_virtual(node):
            has_v1 = snapshot.history.of_node(name).cgroup_v1_at is not None
            groups[pool_of(node), tuple(settings_of(node, snapshot.readings.get(name), has_cgroup_v1=has_v1))].append(
                name
            )
    found = [SettingsGroup(*key, tuple(sorted(names))) for key, names in groups.items()]
    return sorted(found, key=lambda group: (group.pool, -len(group.names), group.settings))


def fullest_nodes(snapshot: Snapshot) -> list[NodePeaks]:
    readings = snapshot.readings
    measured = [name for name, each in readings.items() if each.peaks and name in snapshot.nodes]
    ranked = nlargest(MOST_RANKED, measured, key=lambda name: max(share or 0 for share in _shares(readings[name])))
    return [peaks_of(snapshot.nodes[name], readings[name]) for name in ranked]


def peaks_of(node: Node, readings: NodeReadings) -> NodePeaks:
    (memory, disk, inodes), reserved = _shares(readings), reserved_on(node)
    system = (readings.peak_of("system_memory"), readings.peak_of("system_cpu"))
    return NodePeaks(
        node.name, pool_of(node), memory, disk, inodes, *system, reserved.get("memory"), reserved.get("cpu")
    )


def _shares(readings: NodeReadings) -> list[int | None]:
    return [None if peak is None else (peak + 5) // 10 for peak in map(readings.peak_of, ("memory", "disk", "inodes"))]
