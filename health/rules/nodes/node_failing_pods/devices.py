"""A node's devices, such as GPUs."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from health.engine.context import Context
from health.engine.troubles import Trouble
from health.nodes.agents import agent_role
from health.nodes.status import changed_at
from health.objects.node import Node
from health.objects.pod import Pod
from health.pods.displacement import scheduler_refusal
from health.pods.shared_failures import Failure, failure_of
from health.pods.status import readiness_changed_at, server_time
from health.util.quantity import amounts_of
from health.whatif.needs import likeness, refusal, requests_in_spec
from health.wordings.node_errors import cause_in_error
from health.wordings.scheduler import read_refusal


def dead_devices(node: Node) -> dict[str, int]:
    """The capacity of each device of which none is allocatable."""
    capacity, allocatable = node.status.capacity, node.status.allocatable
    # Asked of every node at every poll, so the amounts are parsed only where they differ.
    names = [name for name in capacity if "/" in name and allocatable and capacity[name] != allocatable.get(name)]
    # KubeVirt lists hardware that a machine has never had in the same way.
    names = [name for name in names if not name.startswith("devices.kubevirt.io/")]
    if not names:
        return {}
    has, offers = amounts_of(capacity), amounts_of(allocatable)
    return {name: has[name] for name in sorted(names) if has.get(name) and not offers.get(name)}


def devices_reset_at(node: Node, context: Context) -> datetime | None:
    """When the kubelet or a device agent last started. Devices are unhealthy for a while after that."""
    moments = [node.metadata.creation_timestamp, changed_at(node, node.condition("Ready"), context)]
    for pod in context.snapshot.pods_on(node.name):
        if agent_role(pod) == "device":
            moments.append(pod.metadata.creation_timestamp)
            moments += [server_time(pod, status.running_since, context) for status in pod.all_statuses]
    return max(filter(None, moments), default=None)


def waiting_for_devices(nodes: Iterable[Node], context: Context) -> dict[str, list[Failure]]:
    """By node: unscheduled pods that it would take if its devices were healthy. Each is given to one node."""
    dead = [(node, dead_devices(node)) for node in nodes]
    homes: dict[tuple[object, ...], str] = {}
    waiting = defaultdict(list)
    for pod in context.snapshot.pods_on("") if dead else ():
        if not read_refusal(scheduler_refusal(pod)).lacks_a_request:
            continue
        if (key := likeness(pod)) not in homes:
            homes[key] = next((node.name for node, devices in dead if _would_suit(pod, node, devices)), "")
        if home := homes[key]:
            since = pod.metadata.creation_timestamp or context.now
            waiting[home].append(failure_of(pod, since, context, "device")._replace(node=home))
    return waiting


def _would_suit(pod: Pod, node: Node, devices: dict[str, int]) -> bool:
    requests = requests_in_spec(pod).requests
    return any(0 < requests.get(name, 0) <= count for name, count in devices.items()) and not refusal(pod, node)


def device_refusals(context: Context) -> dict[str, list[Failure]]:
    """By node: the pods that its kubelet refused with a device plugin's error, unless devices have worked since."""
    refused = defaultdict(list)
    for each in context.snapshot.ledger.entries():
        is_recent = each.cause == "admission" and context.found.get(Trouble.EVICTED, each.ref)
        if is_recent and cause_in_error(each.message) == "device":
            workload = each.workload or each.ref
            refused[each.node].append(Failure(each.ref, workload, each.node, each.at, "device", each.message))
    return {
        node: sorted(failures, key=lambda each: (each.since, each.pod))
        for node, failures in refused.items()
        if not _has_given_a_device(node, max(failure.since for failure in failures), context)
    }


def _has_given_a_device(node: str, after: datetime, context: Context) -> bool:
    return any(
        pod.is_ready
        and (readiness_changed_at(pod, context) or after) > after
        and any("/" in name for name in requests_in_spec(pod).requests)
        for pod in context.snapshot.pods_on(node)
    )
