"""Requests that no node could hold, or that none has room left for."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from health.engine.context import Context
from health.objects.node import Node
from health.objects.pod import Pod
from health.rules.pods.pod_pending.scheduling.obstacle import Obstacle, it_requests, its_nodes
from health.text.parts import NOTHING, Text
from health.text.saying import joined, listed, quote, say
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
    largest = min(nodes, key=lambda node: (-sizes[node.name].get(resource, 0), node.name))
    most, asked = sizes[largest.name].get(resource, 0), it_requests(needs.pod, resource, amount)
    name, has = quote(needs.pod, resource), format_amount(resource, most)
    if not most and is_device(resource):
        return _not_offered(resource, needs.pod, asked, nodes, context)
    if most >= amount:
        other = quote(needs.pod, others[0][0])
        why = say(", and no node that it could use is large enough for that and its {other}", other=other)
    else:
        why = say(
            ", more than any node that it could use has: the largest, {it}, has {n} allocatable", it=largest, n=has
        )
    step = say("Lower its {name} request to well under {has}, or add a larger node. ", name=name, has=has)
    step += say("More nodes of this size won't help.")
    return Obstacle(detail_of(resource), asked + why, (step,), (_also(needs.pod, others),), is_lasting=True)


def _not_offered(resource: str, pod: Pod, asked: Text, nodes: Sequence[Node], context: Context) -> Obstacle:
    name = quote(pod, resource)
    if broken := [node for node in nodes if resource in node.status.capacity]:
        why = say("{asked}, and none is allocatable on {nodes}", asked=asked, nodes=listed(broken, 3))
        step = say("Check the device plugin or setting that provides {name} on {node}", name=name, node=broken[0])
        return Obstacle("other-resource", why, (step + say(", and the device itself."),))
    offered = sorted({each for node in nodes for each in node.status.allocatable if is_device(each)})
    why = say("{asked}, which no node that it could use offers", asked=asked)
    if near := get_close_matches(resource, offered, 1, 0.7):
        why += say(" (nodes offer {near})", near=quote(context.cluster, near[0]))
    step = say(
        "Add a node that has {it} and runs its device plugin, or correct the request in its pod template.", it=name
    )
    others = listed([node for node in context.snapshot.nodes.values() if resource in node.status.allocatable], 3)
    line = others and say("Its selector, affinity or volume rules out {others}, where it is offered.", others=others)
    return Obstacle("other-resource", why, (step,), (line,), is_lasting=True)


def no_room(needs: Needs, nodes: Sequence[Node], free: Mapping[str, Amounts], context: Context) -> Obstacle:
    (resource, amount), *others = _shortages(needs, free)
    best = min(nodes, key=lambda node: (-free[node.name].get(resource, 0), node.name))
    size, left = amounts_of(best.status.allocatable).get(resource, 0), max(free[best.name].get(resource, 0), 0)
    pod, usable = needs.pod, its_nodes(nodes)
    if resource == "pods" and not left:
        why = say("no pod slot is left on {usable} ({best} allows {size} pods)", usable=usable, best=best, size=size)
        step = say("Add a node, or raise the kubelets' `maxPods` if the network has addresses to spare.")
        return Obstacle("other-resource", why, (step,), (_also(pod, others),))
    name, room, whole = quote(pod, resource), format_amount(resource, left), format_amount(resource, size)
    why = it_requests(pod, resource, amount)
    if left >= amount:
        why += say(", and the nodes with that much left lack the {it} that it needs", it=quote(pod, others[0][0]))
    else:
        why += say(", and at most {room} is unrequested on {usable}", room=room, usable=usable)
    most = say("{it} has the most left: {room} of {whole}. Requests count, not use.", it=best, room=room, whole=whole)
    residents = [each for each in context.snapshot.pods_on(best.name) if not each.is_finished]
    taken = sorted((-requests_in_spec(each).requests.get(resource, 0), each.key, each.ref) for each in residents)[:3]
    pods = joined(say("{pod} ({n})", pod=ref, n=format_amount(resource, -minus)) for minus, _, ref in taken if minus)
    largest = pods and say("The largest {name} requests there: {pods}.", name=name, pods=pods)
    lower = say("lower its {name} request to {room} or less, ", name=name, room=room) if 0 < left < amount else NOTHING
    step = say(
        "Add a node, {lower}or free {it} by scaling down or lowering the requests of other pods.", lower=lower, it=name
    )
    return Obstacle(detail_of(resource), why, (step,), (most, largest, _also(pod, others)))


def _shortages(needs: Needs, rooms: Mapping[str, Amounts], *, devices: bool = False) -> list[tuple[str, int]]:
    """Its requests that some node can't meet. The first is short on the most nodes, and then by the most."""
    ranked = []
    for resource, amount in needs.requests:
        short = [room.get(resource, 0) for room in rooms.values() if room.get(resource, 0) < amount]
        if short and (is_device(resource) or not devices):
            ranked.append((-len(short), max(short) / amount, resource, amount))
    return [(resource, amount) for _, _, resource, amount in sorted(ranked)]


def _also(pod: Pod, shortages: Sequence[tuple[str, int]]) -> Text:
    asked = ["pod slot" if name == "pods" else f"{format_amount(name, amount)} {name}" for name, amount in shortages]
    lacking = quote(pod, ", ".join(asked))
    return lacking and say("Some or all of these nodes also lack the {lacking} that it needs.", lacking=lacking)
