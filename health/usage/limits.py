"""How much of each resource a node uses, and at how much its kubelet starts to evict."""

from contextlib import suppress
from typing import NamedTuple

from health.objects.node import Node
from health.usage.readings import Disk, KubeletConfig, NodeReadings
from health.util.quantity import amount_of, amounts_of

IMAGE_DISK = "image-disk"
_DEFAULT_THRESHOLDS = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
}


class Level(NamedTuple):
    at: int
    used: int
    limit: int


def node_levels(node: Node, readings: NodeReadings) -> dict[str, Level]:
    """By `memory`, `disk`, `inodes` and `image-disk`, as far as they are known."""
    usage, config = readings.usage, readings.config or KubeletConfig()
    if usage is None or usage.at is None:
        return {}
    levels, at = {}, int(usage.at.timestamp())
    capacity, used = amounts_of(node.status.capacity).get("memory", 0), usage.node.memory_bytes
    if capacity and used is not None:
        limit = capacity - _threshold(config, capacity, "memory.available")
        # Pods are also evicted once they fill what is allocatable, whatever the system leaves free.
        if usage.system.memory_bytes is not None and (room := amounts_of(node.status.allocatable).get("memory")):
            limit = min(limit, room + usage.system.memory_bytes)
        levels["memory"] = Level(at, used, limit)
    if disk := usage.disk:
        levels |= _disk_levels(disk, config, at, ("nodefs", "imagefs") if disk.holds_images else ("nodefs",))
    if disk := usage.image_disk:
        levels[IMAGE_DISK] = _disk_levels(disk, config, at, ("imagefs",))["disk"]
    return {resource: level for resource, level in levels.items() if level.limit > 0}


def _disk_levels(disk: Disk, config: KubeletConfig, at: int, systems: tuple[str, ...]) -> dict[str, Level]:
    parts = {
        "disk": (disk.capacity_bytes, disk.available_bytes, "available"),
        "inodes": (disk.inodes, disk.inodes_free, "inodesFree"),
    }
    return {
        resource: Level(at, whole - free, whole - _threshold(config, whole, *(f"{each}.{signal}" for each in systems)))
        for resource, (whole, free, signal) in parts.items()
    }


def _threshold(config: KubeletConfig, capacity: int, *signals: str) -> int:
    """A configuration that sets any hard threshold has none of the defaults."""
    amounts = [0]
    for thresholds in (config.eviction_hard or _DEFAULT_THRESHOLDS, config.eviction_soft):
        for text in filter(None, map(thresholds.get, signals)):
            with suppress(ValueError, OverflowError):
                is_share = text.endswith("%")
                amounts.append(int(capacity * float(text[:-1]) / 100) if is_share else amount_of("memory", text))
    # 100% turns a signal off.
    return max(amount for amount in amounts if amount < capacity or not amount)
