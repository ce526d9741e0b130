"""Read what a kubelet's endpoints and metrics.k8s.io answer. Each function raises ValueError on anything else."""

import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec
from msgspec.structs import astuple

from health.objects.meta import Fields, ResourceList, Time, object_key
from health.pods.requests import add_to
from health.state.snapshot import Snapshot
from health.usage.readings import (
    KUBELET_SUMMARY,
    METRICS_API,
    Disk,
    Fill,
    KubeletConfig,
    NodeUsage,
    ProbeCounter,
    Usage,
)
from health.util.quantity import LARGEST, Amounts, amounts_of

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=LARGEST)]
PROBE_METRIC = "prober_probe_total"


class _Name(Fields, frozen=True):
    name: str
    namespace: str = ""


class _Averages(Fields, frozen=True):
    avg60: float = 0


class _Stall(Fields, frozen=True):
    some: _Averages = _Averages()


class _Stalling(Fields, frozen=True, kw_only=True):
    psi: _Stall | None = None


class _FileSystem(Fields, frozen=True):
    time: Time | None = None
    capacity_bytes: Count = 0
    available_bytes: Count | None = None
    used_bytes: Count = 0
    inodes: int = 0
    inodes_free: int = 0
    inodes_used: int = 0


class _VolumeStats(_FileSystem, frozen=True):
    pvc_ref: _Name | None = None

    def fill(self, nodes_disks: Iterable[Disk | None]) -> Fill | None:
        """None for a raw block device, of which only the size is known."""
        if self.available_bytes is None or not (self.available_bytes or self.used_bytes):
            return None
        size = (self.capacity_bytes, self.inodes)
        is_nodes_disk = any(disk and (disk.capacity_bytes, disk.inodes) == size for disk in nodes_disks)
        # There, `used_bytes` may be of the folder alone.
        used = max(self.capacity_bytes - self.available_bytes, 0) if is_nodes_disk else self.used_bytes
        return Fill(used, used + self.available_bytes, self.inodes_used, self.inodes, is_nodes_disk)


class _Runtime(Fields, frozen=True):
    image_fs: _FileSystem | None = None


class _Swap(Fields, frozen=True):
    swap_usage_bytes: Count | None = None


class _Memory(_Stalling, frozen=True):
    time: Time | None = None
    rss_bytes: Count | None = None
    working_set_bytes: Count | None = None


class _Cpu(_Stalling, frozen=True):
    usage_nano_cores: int | None = None


class _Stats(Fields, frozen=True, kw_only=True):
    cpu: _Cpu | None = None
    memory: _Memory | None = None

    @property
    def usage(self) -> Usage:
        nanocores = self.cpu.usage_nano_cores if self.cpu else None
        return Usage(
            memory_bytes=self.memory.working_set_bytes if self.memory else None,
            cpu_millicores=None if nanocores is None else -(-nanocores // 10**6),
        )


class _ContainerStats(_Stats, frozen=True):
    name: str = ""


class _NodeStats(_Stats, frozen=True):
    node_name: str
    system_containers: list[_ContainerStats] | None = None
    fs: _FileSystem | None = None
    runtime: _Runtime | None = None
    swap: _Swap | None = None
    io: _Stalling | None = None

    @property
    def disk(self) -> Disk | None:
        fs, images = self.fs, (self.runtime and self.runtime.image_fs) or _FileSystem()
        if fs is None or fs.available_bytes is None:
            return None
        is_shared = images.capacity_bytes == fs.capacity_bytes
        return Disk(fs.capacity_bytes, fs.available_bytes, fs.inodes, fs.inodes_free, is_shared, images.used_bytes)

    @property
    def image_disk(self) -> Disk | None:
        fs, disk = self.runtime and self.runtime.image_fs, self.disk
        if not fs or fs.available_bytes is None or disk is None or disk.holds_images:
            return None
        return Disk(fs.capacity_bytes, fs.available_bytes, fs.inodes, fs.inodes_free, True, fs.used_bytes)

    @property
    def system(self) -> Usage:
        pods = next((each.usage for each in self.system_containers or () if each.name == "pods"), Usage())
        pairs = zip(astuple(self.usage), astuple(pods), strict=True)
        return Usage(*(None if whole is None or part is None else max(whole - part, 0) for whole, part in pairs))


class _PodStats(_Stats, frozen=True):
    pod_ref: _Name
    start_time: Time | None = None
    containers: list[_ContainerStats] | None = None
    disk: _FileSystem | None = msgspec.field(default=None, name="ephemeral-storage")
    volume: list[_VolumeStats] | None = None

    @property
    def key(self) -> str:
        return object_key(self.pod_ref.namespace, self.pod_ref.name)


class _Summary(Fields, frozen=True):
    node: _NodeStats
    pods: list[_PodStats] | None = None


class _Configz(Fields, frozen=True):
    kubeletconfig: KubeletConfig


class _ContainerMetrics(Fields, frozen=True):
    name: str = ""
    usage: ResourceList | None = None


class _Metrics(Fields, frozen=True):
    metadata: _Name
    timestamp: Time | None = None
    usage: ResourceList | None = None
    containers: list[_ContainerMetrics] | None = None


class _MetricsList(Fields, frozen=True):
    items: list[_Metrics] | None


def parse_summary(data: bytes) -> tuple[str, NodeUsage]:
    """The node's name and its usage, from `stats/summary`."""
    summary = _decode(data, _Summary, "a kubelet summary")
    # A StatefulSet's pod can be listed along with its predecessor. The later one wins.
    pods = sorted(summary.pods or (), key=lambda pod: pod.start_time.timestamp() if pod.start_time else 0)
    node, memory = summary.node, summary.node.memory or _Memory()
    stalling = {"cpu": node.cpu, "memory": node.memory, "io": node.io}
    disks = (node.disk, node.image_disk)
    return summary.node.node_name, NodeUsage(
        source=KUBELET_SUMMARY,
        at=memory.time or (node.fs.time if node.fs else None),
        node=summary.node.usage,
        pods={pod.key: pod.usage for pod in pods},
        containers={
            # The working set also holds cached files, which are dropped before anything is killed.
            f"{pod.key}/{container.name}": (int(held.time.timestamp()), held.rss_bytes or held.working_set_bytes)
            for pod in pods
            for container in pod.containers or ()
            if (held := container.memory) and held.time and held.working_set_bytes
        },
        container_cpu={
            f"{pod.key}/{container.name}": cpu
            for pod in pods
            if pod.containers and pod.containers[1:]
            for container in pod.containers
            if (cpu := container.usage.cpu_millicores)
        },
        system=node.system,
        disk=node.disk,
        image_disk=node.image_disk,
        claims={
            object_key(claim.namespace, claim.name): fill
            for pod in pods
            for volume in pod.volume or ()
            if (claim := volume.pvc_ref) and (fill := volume.fill(disks))
        },
        pod_disks={pod.key: (pod.disk.used_bytes, pod.disk.inodes_used) for pod in pods if pod.disk},
        swap_bytes=node.swap.swap_usage_bytes if node.swap else None,
        stalls={name: part.psi.some.avg60 for name, part in stalling.items() if part and part.psi},
    )


def parse_configz(data: bytes) -> KubeletConfig:
    return _decode(data, _Configz, "a kubelet's configz").kubeletconfig


def parse_probe_metrics(data: bytes) -> tuple[ProbeCounter, ...]:
    """The counts of failed probes in `metrics/probes`."""
    from prometheus_client.parser import text_string_to_metric_families

    lines = data.decode().splitlines()
    # Even a kubelet with no probes reports when its process started.
    if not any(line.startswith(("# TYPE ", PROBE_METRIC)) for line in lines):
        raise ValueError("not a kubelet's probe metrics")
    # Most of the text is histograms, which are slow to parse.
    counts = "\n".join(line for line in lines if line.startswith(PROBE_METRIC))
    try:
        samples = [sample for family in text_string_to_metric_families(counts) for sample in family.samples]
        return tuple(
            ProbeCounter(labels["pod_uid"], labels["container"], labels["probe_type"].lower(), int(sample.value))
            for sample in samples
            if (labels := sample.labels)["result"] == "failed" and math.isfinite(sample.value)
        )
    except (ValueError, LookupError, OverflowError) as error:
        raise ValueError(f"not a kubelet's probe metrics: {error!r}") from error


def usage_from_metrics(node_metrics: bytes, pod_metrics: bytes, snapshot: Snapshot) -> dict[str, NodeUsage]:
    """By node. Pod metrics don't name the node, so those of pods that the snapshot lacks are left out."""
    nodes = {item.metadata.name: item for item in _metrics_in(node_metrics)}
    pods: defaultdict[str, dict[str, Usage]] = defaultdict(dict)
    containers: defaultdict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    container_cpu: defaultdict[str, dict[str, int]] = defaultdict(dict)
    pod_times: dict[str, datetime | None] = {}
    for item in _metrics_in(pod_metrics):
        pod = snapshot.pods.get(object_key(item.metadata.namespace, item.metadata.name))
        if pod and pod.node:
            pods[pod.node][pod.key] = _sum_of(container.usage for container in item.containers or ())
            pod_times[pod.node] = item.timestamp
            for container in item.containers or ():
                key, used = f"{pod.key}/{container.name}", amounts_of(container.usage or {})
                if item.timestamp and (held := used.get("memory")):
                    containers[pod.node][key] = (int(item.timestamp.timestamp()), held)
                if len(item.containers or ()) > 1 and (cpu := used.get("cpu")):
                    container_cpu[pod.node][key] = cpu
    return {
        name: NodeUsage(
            source=METRICS_API,
            at=nodes[name].timestamp if name in nodes else pod_times[name],
            node=_sum_of([nodes[name].usage]) if name in nodes else Usage(),
            pods=pods.get(name, {}),
            containers=containers.get(name, {}),
            container_cpu=container_cpu.get(name, {}),
        )
        for name in (*nodes, *pods)
    }


def _metrics_in(data: bytes) -> list[_Metrics]:
    return _decode(data, _MetricsList, f"a {METRICS_API} list").items or []


def _sum_of(usages: Iterable[ResourceList | None]) -> Usage:
    total: Amounts = {}
    for usage in usages:
        add_to(total, amounts_of(usage or {}))
    return Usage(memory_bytes=total.get("memory"), cpu_millicores=total.get("cpu"))


def _decode(data: bytes, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not {what}: {error}") from error
