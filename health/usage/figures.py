"""What is kept of usage over time: a few figures for each node, pool and workload."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from health.nodes.pools import pool_of
from health.objects.meta import Ref
from health.objects.node import Node
from health.pods.requests import Footprint, NodeLoad, footprint
from health.state.snapshot import Snapshot
from health.usage.limits import node_levels
from health.usage.readings import NodeReadings, Usage

# Stored by position, so add only at the end. A pool's are those of one node, and a workload's those of one pod.
FIGURES = (
    *("memory", "cpu", "memory_requests", "cpu_requests", "memory_limits", "cpu_limits", "memory_threshold"),
    *("disk", "disk_threshold", "inodes", "inodes_threshold", "swap", "cpu_stall", "memory_stall", "io_stall"),
)
# By figure: its mean and its peak.
Figures = dict[str, tuple[int, int]]


def figures_since(snapshot: Snapshot, since: datetime | None) -> Iterator[tuple[Ref, Figures]]:
    """Of all that has a newer reading. Older readings, as of a dead node, are left out."""
    members: defaultdict[Ref, list[Mapping[str, int | None]]] = defaultdict(list)
    for name, readings in snapshot.readings.items():
        usage, node = readings.usage, snapshot.nodes.get(name)
        if not (usage and usage.at and node) or (since and usage.at <= since):
            continue
        own = _of_node(node, readings) | _against(usage.node, snapshot.load_on(name))
        members[node.ref].append(own)
        members[Ref("Pool", "", pool_of(node))].append(own)
        for key, used in usage.pods.items():
            # Each run of a bare Job has a new name, and so no history.
            if (pod := snapshot.pods.get(key)) and (owner := snapshot.top_owner(pod)) and owner.kind != "Job":
                disk = usage.pod_disks.get(key)
                members[owner].append(_against(used, footprint(pod)) | ({"disk": disk[0]} if disk else {}))
    for ref, each in members.items():
        columns = {name: [value for one in each if (value := one.get(name)) is not None] for name in set().union(*each)}
        yield ref, {name: (sum(values) // len(values), max(values)) for name, values in columns.items() if values}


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
