"""What pages show of all nodes at once. A poll works it out, as it has them all at hand."""

from collections import defaultdict
from heapq import nlargest

from msgspec import Struct

from health.nodes.pools import pool_of
from health.nodes.posture import settings_of
from health.nodes.reservations import is_virtual, reserved_on
from health.state.snapshot import Snapshot

MOST_RANKED = 50
_MOST_NAMED = 3


class SettingsGroup(Struct, frozen=True):
    """The nodes of one pool whose settings are the same."""

    pool: str
    settings: tuple[str, ...]
    nodes: int
    examples: tuple[str, ...]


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
    found = [SettingsGroup(*key, len(names), tuple(sorted(names)[:_MOST_NAMED])) for key, names in groups.items()]
    return sorted(found, key=lambda group: (group.pool, -group.nodes, group.settings))


def fullest_nodes(snapshot: Snapshot) -> list[NodePeaks]:
    def shares(name: str) -> list[int | None]:
        peaks = map(snapshot.readings[name].peak_of, ("memory", "disk", "inodes"))
        return [None if peak is None else peak // 10 for peak in peaks]

    measured = [name for name, readings in snapshot.readings.items() if readings.peaks and name in snapshot.nodes]
    ranked = []
    for name in nlargest(MOST_RANKED, measured, key=lambda name: max(share or 0 for share in shares(name))):
        node, readings, (memory, disk, inodes) = snapshot.nodes[name], snapshot.readings[name], shares(name)
        system = (readings.peak_of("system_memory"), readings.peak_of("system_cpu"))
        reserved = (reserved_on(node).get("memory"), reserved_on(node).get("cpu"))
        ranked.append(NodePeaks(name, pool_of(node), memory, disk, inodes, *system, *reserved))
    return ranked
