"""Requests that no node could hold, or that none has room left for."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from health.engine.context import Context
from health.objects.node import Node
from health.rules.pods.pod_pending.scheduling.obstacle import Obstacle, its_nodes, names_of
from health.util.quantity import Amounts, amounts_of, format_amount
from health.whatif.needs import Needs, requests_in_spec


def detail_of(resource: str) -> str:
    return resource if resource in ("cpu", "memory") else "other-resource"


def is_device(resource: str) -> bool:
    """Or anything else that only some nodes offer."""
    return "/" in resource or resource.startswith("hugepages-")


def too_large(needs: Needs, nodes: Sequence[Node], context: Context, *, devices: bool = False) -> Obstacle:
    sizes = {node.name: amounts_of(node.status.allocatable) for node in nodes}
    (resource, amount), *others = _shortages(needs, sizes, devices=devices)
    largest = max(sorted(sizes), key=lambda name: sizes[name].get(resource, 0))
    most, asked = sizes[largest].get(resource, 0), f"it requests {format_amount(resource, amount)} {resource}"
    if not most and is_device(resource):
        return _not_offered(resource, asked, nodes, context)
    has = format_amount(resource, most)
    why = f"{asked}, more than any node that it could use has: the largest, {largest}, has {has} allocatable"
    if most >= amount:
        why = f"{asked}, and no node that it could use is large enough for that and its {others[0][0]}"
    step = (
        f"Lower its {resource} request to well under {has}, or add a larger node. More nodes of this size won't help."
    )
    return Obstacle(detail_of(resource), why, [step], _also(others), is_lasting=True)


def _not_offered(resource: str, asked: str, nodes: Sequence[Node], context: Context) -> Obstacle:
    if broken := [node for node in nodes if resource in node.status.capacity]:
        why = f"{asked}, and none is allocatable on {names_of(broken)}"
        step = (
            f"Check the device plugin or setting that provides {resource} on {broken[0].name}, and the device itself."
        )
        return Obstacle("other-resource", why, [step])
    offered = sorted({name for node in nodes for name in node.status.allocatable if is_device(name)})
    near = get_close_matches(resource, offered, 1, 0.7)
    why = f"{asked}, which no node that it could use offers" + (f" (nodes offer {near[0]})" if near else "")
    elsewhere = [node for node in context.snapshot.nodes.values() if resource in node.status.allocatable]
    step = f"Add a node that has {resource} and runs its device plugin, or correct the request in its pod template."
    evidence = (
        [f"Its selector, affinity or volume rules out {names_of(elsewhere)}, where it is offered."] if elsewhere else []
    )
    return Obstacle("other-resource", why, [step], evidence, is_lasting=True)


def no_room(needs: Needs, nodes: Sequence[Node], free: Mapping[str, Amounts], context: Context) -> Obstacle:
    (resource, amount), *others = _shortages(needs, free)
    best = max(sorted(free), key=lambda name: free[name].get(resource, 0))
    size = amounts_of(context.snapshot.nodes[best].status.allocatable).get(resource, 0)
    left = max(free[best].get(resource, 0), 0)
    if resource == "pods" and not left:
        why = f"no pod slot is left on {its_nodes(nodes)} ({best} allows {size} pods)"
        step = "Add a node, or raise the kubelets' `maxPods` if the network has addresses to spare."
        return Obstacle("other-resource", why, [step], _also(others))
    asked, room = f"it requests {format_amount(resource, amount)} {resource}", format_amount(resource, left)
    if left >= amount:
        why = f"{asked}, and the nodes with that much left lack the {others[0][0]} that it needs"
    else:
        why = f"{asked}, and at most {room} is unrequested on {its_nodes(nodes)}"
    evidence = [f"{best} has the most left: {room} of {format_amount(resource, size)}. Requests count, not use."]
    residents = [pod for pod in context.snapshot.pods_on(best) if not pod.is_finished]
    taken = sorted((-requests_in_spec(pod).requests.get(resource, 0), pod.key) for pod in residents)[:3]
    if largest := ", ".join(f"{key} ({format_amount(resource, -minus)})" for minus, key in taken if minus):
        evidence.append(f"The largest {resource} requests there: {largest}.")
    lower = f"lower its {resource} request to {room} or less, " if 0 < left < amount else ""
    step = f"Add a node, {lower}or free {resource} by scaling down or lowering the requests of other pods."
    return Obstacle(detail_of(resource), why, [step], [*evidence, *_also(others)])


def _shortages(needs: Needs, rooms: Mapping[str, Amounts], *, devices: bool = False) -> list[tuple[str, int]]:
    """Its requests that some node can't meet. The first is short on the most nodes, and then by the most."""
    ranked = []
    for resource, amount in needs.requests:
        short = [room.get(resource, 0) for room in rooms.values() if room.get(resource, 0) < amount]
        if short and (is_device(resource) or not devices):
            ranked.append((-len(short), max(short) / amount, resource, amount))
    return [(resource, amount) for _, _, resource, amount in sorted(ranked)]


def _also(shortages: Sequence[tuple[str, int]]) -> list[str]:
    asked = ["pod slot" if name == "pods" else f"{format_amount(name, amount)} {name}" for name, amount in shortages]
    return [f"Some or all of these nodes also lack the {', '.join(asked)} that it needs."] if asked else []
