"""What a pod takes from its node, by the scheduler's arithmetic."""

from collections.abc import Callable, Iterable

from msgspec import Struct, msgpack

from health.objects.container import Container, ContainerStatus
from health.objects.pod import Pod
from health.objects.sharing import with_room
from health.util.quantity import Amounts, amounts_of


class Footprint(Struct, frozen=True):
    """Shared between replicas, so never change its dicts."""

    requests: Amounts
    limits: Amounts
    overhead: Amounts


class NodeLoad(Struct, omit_defaults=True):
    """The sum over a node's unfinished pods. `terminating` and `overhead` are parts of `requests`."""

    requests: Amounts = {}
    limits: Amounts = {}
    terminating: Amounts = {}
    overhead: Amounts = {}


_footprints: dict[bytes, Footprint] = {}


def footprint(pod: Pod) -> Footprint:
    spec, status = pod.spec, pod.status
    infeasible = is_resize_infeasible(pod)
    asked = [(each.name, each.resources, each.restart_policy) for each in spec.init_containers + spec.containers]
    reported = [(each.name, each.resources, each.allocated_resources) for each in pod.all_statuses]
    pod_level = (spec.resources, spec.overhead, status.resources, status.allocated_resources)
    key = msgpack.encode((asked, len(spec.containers), reported, pod_level, infeasible, status.resize))
    known = _footprints.get(key)
    if known is None:
        known = with_room(_footprints)[key] = _work_out_footprint(pod, infeasible)
    return known


def load_of(pods: Iterable[Pod]) -> NodeLoad:
    load = NodeLoad(requests={"pods": 0})
    for pod in pods:
        _count(load, pod, 1)
    return load


def load_with(load: NodeLoad, pod: Pod, sign: int) -> NodeLoad:
    """A copy with one pod added (1) or taken away (-1)."""
    changed = NodeLoad(dict(load.requests), dict(load.limits), dict(load.terminating), dict(load.overhead))
    _count(changed, pod, sign)
    changed.requests.setdefault("pods", 0)
    return changed


def _count(load: NodeLoad, pod: Pod, sign: int) -> None:
    if pod.is_finished:
        return
    taken = footprint(pod)
    requests = {**taken.requests, "pods": 1}
    part = (load.terminating, requests) if pod.is_terminating else (load.overhead, taken.overhead)
    for total, amounts in ((load.requests, requests), (load.limits, taken.limits), part):
        for resource, amount in amounts.items():
            # Zeros are left out, so that the same pods give an equal load however they came and went.
            if after := total.get(resource, 0) + sign * amount:
                total[resource] = after
            else:
                total.pop(resource, None)


def add_to(total: Amounts, amounts: Amounts) -> Amounts:
    for resource, amount in amounts.items():
        total[resource] = total.get(resource, 0) + amount
    return total


def is_resize_infeasible(pod: Pod) -> bool:
    pending = pod.condition("PodResizePending")
    return pod.status.resize == "Infeasible" or (pending is not None and pending.reason == "Infeasible")


def _work_out_footprint(pod: Pod, infeasible: bool) -> Footprint:
    statuses = {status.name: status for status in pod.all_statuses}

    def during_resize(wanted: Amounts, *granted: Amounts) -> Amounts:
        return _largest(*granted) if infeasible else _largest(wanted, *granted)

    def resizable(container: Container) -> ContainerStatus | None:
        runs_to_completion = container in pod.spec.init_containers and container.restart_policy != "Always"
        return None if runs_to_completion else statuses.get(container.name)

    def requests_of(container: Container) -> Amounts:
        wanted, status = amounts_of(container.resources.requests), resizable(container)
        if status is None or status.resources is None:
            # Old runtimes report no resources, and the schedulers of their time went by what was allocated.
            is_refused = pod.status.resize == "Infeasible"
            return amounts_of(status.allocated_resources) or wanted if status and is_refused else wanted
        return during_resize(wanted, amounts_of(status.resources.requests), amounts_of(status.allocated_resources))

    def limits_of(container: Container) -> Amounts:
        wanted, status = amounts_of(container.resources.limits), resizable(container)
        if status is None or status.resources is None:
            return wanted
        return during_resize(wanted, amounts_of(status.resources.limits))

    requests, limits = _peak(pod, requests_of), _peak(pod, limits_of)
    if pod.spec.resources:
        pod_requests, pod_limits = amounts_of(pod.spec.resources.requests), amounts_of(pod.spec.resources.limits)
        if granted := pod.status.resources:
            allocated = amounts_of(pod.status.allocated_resources)
            pod_requests = during_resize(pod_requests, amounts_of(granted.requests), allocated)
            pod_limits = during_resize(pod_limits, amounts_of(granted.limits))
        requests |= _settable_per_pod(pod_requests)
        limits |= _settable_per_pod(pod_limits)
    overhead = amounts_of(pod.spec.overhead)
    add_to(requests, overhead)
    add_to(limits, {resource: amount for resource, amount in overhead.items() if limits.get(resource)})
    return Footprint(requests, limits, overhead)


def _peak(pod: Pod, amounts_for: Callable[[Container], Amounts]) -> Amounts:
    """The larger of the steady state and the worst moment of start-up, when only earlier sidecars run."""
    sidecars: Amounts = {}
    start_up: Amounts = {}
    for container in pod.spec.init_containers:
        if container.restart_policy == "Always":
            add_to(sidecars, amounts_for(container))
        else:
            start_up = _largest(start_up, add_to(dict(sidecars), amounts_for(container)))
    steady = sidecars
    for container in pod.spec.containers:
        add_to(steady, amounts_for(container))
    return _largest(steady, start_up)


def _largest(*several: Amounts) -> Amounts:
    largest: Amounts = {}
    for amounts in several:
        for resource, amount in amounts.items():
            largest[resource] = max(amount, largest.get(resource, 0))
    return largest


def _settable_per_pod(amounts: Amounts) -> Amounts:
    return {name: n for name, n in amounts.items() if name in ("cpu", "memory") or name.startswith("hugepages-")}
