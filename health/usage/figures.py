"""What is kept of usage over time: a few figures for each node, pool and workload."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import zip_longest
from sys import intern

from msgspec.structs import replace

from health.nodes.pools import pool_of
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.pod import Pod
from health.pods.requests import Footprint, NodeLoad, footprint
from health.state.snapshot import Snapshot
from health.usage.limits import node_levels
from health.usage.readings import NodeReadings, NodeUsage, Skipped, Usage

# Stored by position, so add only at the end. A pool's are those of one node, and a workload's those of one pod.
FIGURES = (
    *("memory", "cpu", "memory_requests", "cpu_requests", "memory_limits", "cpu_limits", "memory_threshold"),
    *("disk", "disk_threshold", "inodes", "inodes_threshold", "swap", "cpu_stall", "memory_stall", "io_stall"),
)
# Those that are measured, as opposed to set, in the order in which `Skipped` has them. A pod has the first three.
_MEASURED = ("memory", "cpu", "disk", "inodes", "swap", "cpu_stall", "memory_stall", "io_stall")
# By figure: its mean and its peak.
Figures = dict[str, tuple[int, int]]


def figures_since(snapshot: Snapshot, since: datetime | None) -> Iterator[tuple[Ref, Figures]]:
    """Of all that has a newer reading. The mean is that of the latest, and the peak that of all since."""
    members: defaultdict[Ref, list[Mapping[str, int | None]]] = defaultdict(list)
    highest: defaultdict[Ref, tuple[int | None, ...]] = defaultdict(tuple)
    for node, readings, usage, skipped in _read_since(snapshot, since):
        own = _of_node(node, readings) | _against(usage.node, snapshot.load_on(node.name))
        for ref in (node.ref, Ref("Pool", "", pool_of(node))):
            members[ref].append(own)
            highest[ref] = _higher(highest[ref], skipped.node)
        for owner, pod, used, disk in _of_workloads(usage, snapshot):
            members[owner].append(_against(used, footprint(pod)) | {"disk": disk})
        for key, peaks in skipped.workloads.items():
            owner = Ref(*key.split("/", 2))
            highest[owner] = _higher(highest[owner], peaks)
    for ref in members | highest:
        each = members[ref]
        columns = {name: [value for one in each if (value := one.get(name)) is not None] for name in set().union(*each)}
        figures = {name: (sum(values) // len(values), max(values)) for name, values in columns.items() if values}
        for name, peak in zip(_MEASURED, highest[ref], strict=False):
            if peak is not None:
                mean, latest = figures.get(name, (peak, peak))
                figures[name] = (mean, max(latest, peak))
        yield ref, figures


def note_skipped(snapshot: Snapshot, since: datetime | None) -> None:
    """For readings that get no step of their own. Their peaks stay with the node until `figures_since` takes them."""
    for node, readings, usage, skipped in _read_since(snapshot, since):
        if usage.at == skipped.until:
            continue
        own = _of_node(node, readings) | {"memory": usage.node.memory_bytes, "cpu": usage.node.cpu_millicores}
        workloads = dict(skipped.workloads)
        for owner, _, used, disk in _of_workloads(usage, snapshot):
            key = intern("/".join(owner))
            workloads[key] = _higher(workloads.get(key, ()), (used.memory_bytes, used.cpu_millicores, disk))
        peaks = _higher(skipped.node, [own.get(name) for name in _MEASURED])
        snapshot.readings[node.name] = replace(readings, skipped=Skipped(since, usage.at, peaks, workloads))


def _read_since(snapshot: Snapshot, since: datetime | None) -> Iterator[tuple[Node, NodeReadings, NodeUsage, Skipped]]:
    """Older readings, as of a dead node, are left out."""
    for name, readings in snapshot.readings.items():
        usage, node, skipped = readings.usage, snapshot.nodes.get(name), readings.skipped
        if usage and usage.at and node and not (since and usage.at <= since):
            yield node, readings, usage, skipped if skipped and skipped.since == since else Skipped()


def _of_workloads(usage: NodeUsage, snapshot: Snapshot) -> Iterator[tuple[Ref, Pod, Usage, int | None]]:
    """With the bytes that each pod has on disk."""
    for key, used in usage.pods.items():
        # Each run of a bare Job has a new name, and so no history.
        if (pod := snapshot.pods.get(key)) and (owner := snapshot.top_owner(pod)) and owner.kind != "Job":
            yield owner, pod, used, usage.pod_disks[key][0] if key in usage.pod_disks else None


def _higher(some: Sequence[int | None], others: Sequence[int | None]) -> tuple[int | None, ...]:
    return tuple([b if a is None or (b is not None and b > a) else a for a, b in zip_longest(some, others)])


def _against(used: Usage, given: Footprint | NodeLoad) -> dict[str, int | None]:
    return {
        "memory": used.memory_bytes,
        "cpu": used.cpu_millicores,
        "memory_requests": given.requests.get("memory"),
        "cpu_requests": given.requests.get("cpu"),
        "memory_limits": given.limits.get("memory"),
        "cpu_limits": given.limits.get("cpu"),
    }


def _of_node(node: Node, readings: NodeReadings) -> dict[str, int | None]:
    figures: dict[str, int | None] = {}
    for resource, level in node_levels(node, readings).items():
        if resource in FIGURES:
            figures |= {resource: level.used, f"{resource}_threshold": level.limit}
    if usage := readings.usage:
        figures |= {f"{name}_stall": round(percent) for name, percent in usage.stalls.items()}
        figures["swap"] = usage.swap_bytes
    return figures


def merged(steps: Sequence[tuple[int, Figures]]) -> Figures:
    """Each step comes with the number of readings in it."""
    result = {}
    for name in {name for _, figures in steps for name in figures}:
        known = [(weight, *figures[name]) for weight, figures in steps if name in figures]
        mean = sum(weight * each for weight, each, _ in known) // sum(weight for weight, _, _ in known)
        result[name] = (mean, max(peak for _, _, peak in known))
    return result
