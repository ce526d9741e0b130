"""Which NetworkPolicy denies a connection, by that API's rules. What can't be told counts as allowed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from ipaddress import ip_address, ip_network
from typing import Literal, NamedTuple

from health.engine.context import Context
from health.objects.index import Index
from health.objects.network_policy import Allowance, NetworkPolicy, Peer, PolicyPort
from health.objects.pod import Pod
from health.objects.service import ServicePort, declared_ports
from health.pods.memo import once_per
from health.state.snapshot import Snapshot
from health.whatif.needs import NAMESPACE_NAME, Label, asks_beyond_the_name, required_label
from health.wordings.hosts import Address

Direction = Literal["Ingress", "Egress"]


class Denial(NamedTuple):
    # Of those that select the pod and allow no such connection, the one that was written last.
    policy: NetworkPolicy
    direction: Direction


class _Isolation(NamedTuple):
    """The policies that select one pod, in one direction."""

    latest: NetworkPolicy
    # Under what each of their peers needs, so that a connection is held against only a few.
    rules: Mapping[Label, list[Allowance]]


_BY_LABEL = Index(NetworkPolicy, keys=lambda policy: ((policy.namespace, required_label(policy.spec.pod_selector)),))


def written_at(policy: NetworkPolicy) -> datetime | None:
    times = (policy.metadata.creation_timestamp, *(editor.at for editor in policy.metadata.editors))
    return max(filter(None, times), default=None)


def denial_between(caller: Pod, callee: Pod, port: ServicePort, context: Context) -> Denial | None:
    # Network plugins differ on pods that use their node's network.
    if caller.spec.host_network or callee.spec.host_network:
        return None

    def allows(peers: Iterable[Peer], ports: Iterable[PolicyPort], namespace: str, other: Pod) -> bool:
        has_peer = not peers or any(_admits(peer, namespace, other, context.snapshot) for peer in peers)
        return has_peer and (not ports or any(_opens(each, port, callee) for each in ports))

    def may_leave(rule: Allowance) -> bool:
        return allows(rule.destinations, rule.ports, caller.namespace, callee)

    def may_enter(rule: Allowance) -> bool:
        return allows(rule.sources, rule.ports, callee.namespace, caller)

    return _denial(caller, "Egress", may_leave, context, callee) or _denial(
        callee, "Ingress", may_enter, context, caller
    )


def denial_of_leaving(caller: Pod, to: Address, context: Context, *, may_be_a_pod: bool) -> Denial | None:
    """For an address with no known pod behind it. Outside the cluster, only a block of addresses can match."""

    def allows(rule: Allowance) -> bool:
        blocks = [peer.ip_block.cidr for peer in rule.destinations if peer.ip_block]
        has_peer = not rule.destinations or any(not to.is_ip or _holds(block, to.host) for block in blocks)
        has_peer = has_peer or (may_be_a_pod and len(blocks) < len(rule.destinations))
        return has_peer and (not rule.ports or not to.port or any(_spans(each, to.port) for each in rule.ports))

    return _denial(caller, "Egress", allows, context)


def denial_of_any_dns(caller: Pod, context: Context) -> Denial | None:
    """For when the DNS pods are not known."""
    return _denial(caller, "Egress", lambda rule: not rule.ports or any(map(_may_be_dns, rule.ports)), context)


def _denial(
    pod: Pod, direction: Direction, allows: Callable[[Allowance], bool], context: Context, peer: Pod | None = None
) -> Denial | None:
    """`peer` is the pod at the other end, if one is known."""
    if pod.spec.host_network or (isolation := _isolation_of((pod, direction), context)) is None:
        return None
    labels = [None, *peer.metadata.labels.items(), (NAMESPACE_NAME, peer.namespace)] if peer else isolation.rules
    rules = (rule for label in labels for rule in isolation.rules.get(label, ()))
    return None if any(map(allows, rules)) else Denial(isolation.latest, direction)


@once_per(lambda side: (side[0].namespace, *side[0].metadata.labels.items(), side[1]))
def _isolation_of(side: tuple[Pod, Direction], context: Context) -> _Isolation | None:
    (pod, direction), by_label = side, context.snapshot.indexed(_BY_LABEL)
    labels = pod.metadata.labels
    policies = (each for label in (None, *labels.items()) for each in by_label.get((pod.namespace, label), {}).values())
    if not (isolating := [each for each in policies if _isolates(each, direction, labels)]):
        return None
    rules, is_egress = defaultdict(list), direction == "Egress"
    for rule in (rule for each in isolating for rule in (each.spec.egress if is_egress else each.spec.ingress)):
        for label in set(map(_label_needed_by, rule.destinations if is_egress else rule.sources)) or [None]:
            rules[label].append(rule)
    return _Isolation(max(isolating, key=lambda each: (str(written_at(each) or ""), each.name)), rules)


def _label_needed_by(peer: Peer) -> Label:
    """A label without which no pod is admitted. Of a namespace's labels only its name is sure to be known."""
    if peer.ip_block:
        return None
    by_name = None if asks_beyond_the_name(peer.namespace_selector) else required_label(peer.namespace_selector)
    return required_label(peer.pod_selector) or by_name


def _isolates(policy: NetworkPolicy, direction: Direction, labels: Mapping[str, str]) -> bool:
    types = policy.spec.policy_types or ("Ingress", *(["Egress"] if policy.spec.egress else []))
    return direction in types and policy.spec.pod_selector.matches(labels)


def _admits(peer: Peer, namespace: str, pod: Pod, snapshot: Snapshot) -> bool:
    """A pod's address is not kept, so any block may hold it."""
    if peer.ip_block:
        return True
    if peer.pod_selector and not peer.pod_selector.matches(pod.metadata.labels):
        return False
    if (selector := peer.namespace_selector) is None:
        return pod.namespace == namespace
    labels = snapshot.labels_of_namespace(pod.namespace)
    cannot_be_told = not labels and asks_beyond_the_name(selector)
    return cannot_be_told or selector.matches({NAMESPACE_NAME: pod.namespace, **labels})


def _opens(allowed: PolicyPort, port: ServicePort, callee: Pod) -> bool:
    """A policy goes by the pod's port, not the Service's."""
    declared = [each for each in declared_ports(callee) if port.target in (each.name, each.container_port)]
    numbers = [port.target] if isinstance(port.target, int) else [each.container_port for each in declared]
    is_named = any(allowed.port == each.name for each in declared)
    return allowed.protocol == port.protocol and (is_named or not numbers or any(_spans(allowed, n) for n in numbers))


def _spans(allowed: PolicyPort, number: int) -> bool:
    first = allowed.port
    return not first or (isinstance(first, int) and first <= number <= max(first, allowed.end_port))


def _may_be_dns(allowed: PolicyPort) -> bool:
    return isinstance(allowed.port, str) or _spans(allowed, 53) or _spans(allowed, 5353)


def _holds(cidr: str, host: str) -> bool:
    try:
        return ip_address(host) in ip_network(cidr, strict=False)
    except ValueError:
        return True
