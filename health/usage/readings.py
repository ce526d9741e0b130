"""What metrics.k8s.io and a kubelet's own endpoints add to the API's objects."""

from datetime import datetime

from msgspec import Struct

from health.usage.trends import Forecast, Trail

METRICS_API = "metrics.k8s.io"
KUBELET_SUMMARY = "kubelet stats/summary"


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    # The working set, which is what the kubelet evicts by.
    memory_bytes: int | None = None
    cpu_millicores: int | None = None


class Disk(Struct, frozen=True, omit_defaults=True, gc=False):
    """The file system of the kubelet's own folder, which holds logs and emptyDir volumes."""

    capacity_bytes: int
    available_bytes: int
    inodes: int = 0
    inodes_free: int = 0
    holds_images: bool = False
    image_bytes: int = 0


class Fill(Struct, frozen=True, array_like=True, gc=False):
    """The file system of a claim's volume. Some have no inodes to count."""

    used_bytes: int
    # All that can be filled. It leaves out the blocks that are reserved for root.
    capacity_bytes: int
    used_inodes: int = 0
    inodes: int = 0
    # The volume is a folder on one of the node's own disks, so the figures are that disk's.
    is_nodes_disk: bool = False


class NodeUsage(Struct, frozen=True, omit_defaults=True):
    source: str
    at: datetime | None = None
    node: Usage = Usage()
    # By `namespace/name`.
    pods: dict[str, Usage] = {}
    # By `namespace/pod/container`: when, in seconds since the epoch, it held how much memory.
    containers: dict[str, tuple[int, int]] = {}
    # Likewise, their millicores. Only for pods of several containers, since `pods` has it for the rest.
    container_cpu: dict[str, int] = {}
    # Only a kubelet gives the rest. This is all on the node that is no pod.
    system: Usage = Usage()
    disk: Disk | None = None
    # The runtime's disk, if it has one of its own.
    image_disk: Disk | None = None
    # By `namespace/name`.
    claims: dict[str, Fill] = {}
    # By pod: bytes and inodes.
    pod_disks: dict[str, tuple[int, int]] = {}
    swap_bytes: int | None = None
    # By `cpu`, `memory` and `io`: the percentage of the last minute in which some task waited for it.
    stalls: dict[str, float] = {}


class MemorySwap(Struct, frozen=True, rename="camel", omit_defaults=True):
    swap_behavior: str = ""


class KubeletConfig(Struct, frozen=True, rename="camel", omit_defaults=True):
    kube_reserved: dict[str, str] = {}
    system_reserved: dict[str, str] = {}
    eviction_hard: dict[str, str] = {}
    eviction_soft: dict[str, str] = {}
    memory_swap: MemorySwap = MemorySwap()
    seccomp_default: bool | None = None
    allowed_unsafe_sysctls: tuple[str, ...] = ()
    container_log_max_size: str = ""
    container_log_max_files: int = 5


class ProbeCounter(Struct, frozen=True, array_like=True):
    """The kubelet's own count of failed probes, which unlike events is never capped."""

    pod_uid: str
    container: str
    probe: str
    failures: int


class Skipped(Struct, frozen=True, array_like=True):
    """The highest figures of a node's readings that came between two steps of the usage history."""

    # The time of the newest reading in the step before them, and that of the last of them.
    since: datetime | None = None
    until: datetime | None = None
    # Of the node, and of each workload's pods on it by `kind/namespace/name`. See `health.usage.figures`.
    node: tuple[int | None, ...] = ()
    workloads: dict[str, tuple[int | None, ...]] = {}


class NodeReadings(Struct, frozen=True, omit_defaults=True):
    usage: NodeUsage | None = None
    config: KubeletConfig | None = None
    probe_counters: tuple[ProbeCounter, ...] = ()
    # What earlier readings add; see `health.usage.following`.
    trails: dict[str, Trail] = {}
    forecasts: dict[str, Forecast] = {}
    # The highest of each of the last seven days. `memory`, `disk` and `inodes` are thousandths of the eviction
    # threshold; `system_memory` and `system_cpu` are amounts.
    peaks: dict[str, dict[int, int]] = {}
    skipped: Skipped | None = None

    def peak_of(self, figure: str) -> int | None:
        return max(self.peaks.get(figure, {}).values(), default=None)
