"""Who the kubelet evicts first when a node runs out of memory."""

from datetime import datetime
from functools import partial

from msgspec import Struct

from health.objects.pod import CRITICAL_PRIORITY, Pod
from health.state.snapshot import Snapshot
from health.text.words import some_of
from health.usage.readings import METRICS_API, NodeUsage
from health.util.quantity import format_amount
from health.whatif.common import PodOutcome, node_named, require
from health.whatif.needs import requests_in_spec

_memory = partial(format_amount, "memory")


class RankedPod(Struct, frozen=True):
    namespace: str
    name: str
    why: str
    priority: int
    request_bytes: int
    usage_bytes: int | None


class EvictionOrder(Struct, frozen=True):
    node: str
    # In the order of eviction. Empty without usage data, since the order depends on it.
    pods: list[RankedPod]
    never_evicted: list[PodOutcome]
    usage_source: str | None
    usage_at: datetime | None
    notes: list[str]


def eviction_order(snapshot: Snapshot, node: str) -> EvictionOrder:
    require(snapshot, "Pod")
    pods = sorted((pod for pod in snapshot.pods_on(node) if not pod.is_finished), key=lambda pod: pod.key)
    if not (node and pods):
        node_named(snapshot, node)
    exempt = [PodOutcome.of(pod, why) for pod in pods if (why := _exemption(pod))]
    usage = snapshot.readings[node].usage if node in snapshot.readings else None
    if usage is None or not usage.pods:
        missing = (
            f"The order depends on each pod's memory use, which is missing for {node}. It comes from {METRICS_API} "
            f"(metrics-server), or from the kubelet's summary at /api/v1/nodes/{node}/proxy/stats/summary."
        )
        return EvictionOrder(node, [], exempt, None, None, [missing])
    ranked = sorted((_ranked(pod, usage) for pod in pods if not _exemption(pod)), key=_rank)
    notes = ["One pod goes at a time, and the rest are ranked again. The QoS class plays no part."]
    if usage.source == METRICS_API:
        # The kubelet has figures of its own for a pod that metrics-server has not sampled twice yet.
        if unknown := [f"{pod.namespace}/{pod.name}" for pod in ranked if pod.usage_bytes is None]:
            notes.insert(0, f"{METRICS_API} has no figure for {some_of(unknown)}, so where that ranks is not known.")
            ranked = [pod for pod in ranked if pod.usage_bytes is not None]
        notes.append(f"{METRICS_API} sums containers. The kubelet measures the whole pod, which is a little more.")
    return EvictionOrder(node, ranked, exempt, usage.source, usage.at, notes)


def _exemption(pod: Pod) -> str:
    if pod.is_mirror:
        return "it is a static pod"
    return f"its priority, {pod.spec.priority}, is critical" if (pod.spec.priority or 0) >= CRITICAL_PRIORITY else ""


def _ranked(pod: Pod, usage: NodeUsage) -> RankedPod:
    priority, request = pod.spec.priority or 0, _memory_request(pod)
    used = usage.pods[pod.key].memory_bytes if pod.key in usage.pods else None
    if used is None:
        why = "no usage is reported for it, and the kubelet takes such pods first"
    elif used > request:
        over = f"{_memory(used - request)} over its request of {_memory(request)}" if request else "with no request"
        why = f"uses {_memory(used)}, {over}; priority {priority}"
    else:
        why = f"uses {_memory(used)}, within its request of {_memory(request)}; priority {priority}"
    return RankedPod(pod.namespace, pod.name, why, priority, request, used)


def _rank(pod: RankedPod) -> tuple[int, int, int]:
    if pod.usage_bytes is None:
        return 0, pod.priority, 0
    return 1 if pod.usage_bytes > pod.request_bytes else 2, pod.priority, pod.request_bytes - pod.usage_bytes


def _memory_request(pod: Pod) -> int:
    """Unlike the scheduler, the kubelet adds overhead only if the pod has a memory request."""
    taken = requests_in_spec(pod)
    request = taken.requests.get("memory", 0)
    return 0 if request == taken.overhead.get("memory", 0) else request
