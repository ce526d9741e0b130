"""Which NetworkPolicy denies a connection, by that API's rules. What can't be told counts as allowed."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from ipaddress import ip_address, ip_network
from typing import Literal, NamedTuple

from health.objects.network_policy import POLICIES_BY_NAMESPACE, Allowance, NetworkPolicy, Peer, PolicyPort
from health.objects.pod import Pod
from health.objects.service import ServicePort, declared_ports
from health.state.snapshot import Snapshot
from health.wordings.hosts import Address

Direction = Literal["Ingress", "Egress"]
_NAME_LABEL = "kubernetes.io/metadata.name"


class Denial(NamedTuple):
    # Of those that select the pod and allow no such connection, the one that was written last.
    policy: NetworkPolicy
    direction: Direction


def written_at(policy: NetworkPolicy) -> datetime | None:
    times = (policy.metadata.creation_timestamp, *(editor.at for editor in policy.metadata.editors))
    return max(filter(None, times), default=None)


def denial_between(caller: Pod, callee: Pod, port: ServicePort, snapshot: Snapshot) -> Denial | None:
    # Network plugins differ on pods that use their node's network.
    if caller.spec.host_network or callee.spec.host_network:
        return None

    def allows(peers: Iterable[Peer], ports: Iterable[PolicyPort], namespace: str, other: Pod) -> bool:
        has_peer = not peers or any(_admits(peer, namespace, other, snapshot) for peer in peers)
        return has_peer and (not ports or any(_opens(each, port, callee) for each in ports))

    return _denial(
        caller, "Egress", lambda rule: allows(rule.destinations, rule.ports, caller.namespace, callee), snapshot
    ) or _denial(callee, "Ingress", lambda rule: allows(rule.sources, rule.ports, callee.namespace, caller), snapshot)


def denial_of_leaving(caller: Pod, to: Address, snapshot: Snapshot, *, may_be_a_pod: bool) -> Denial | None:
    """For an address with no known pod behind it. Outside the cluster, only a block of addresses can match."""

    def allows(rule: Allowance) -> bool:
        blocks = [peer.ip_block.cidr for peer in rule.destinations if peer.ip_block]
        has_peer = not rule.destinations or any(not to.is_ip or _holds(block, to.host) for block in blocks)
        has_peer = has_peer or (may_be_a_pod and len(blocks) < len(rule.destinations))
        return has_peer and (not rule.ports or not to.port or any(_spans(each, to.port) for each in rule.ports))

    return _denial(caller, "Egress", allows, snapshot)


def denial_of_any_dns(caller: Pod, snapshot: Snapshot) -> Denial | None:
    """For when the DNS pods are not known."""
    return _denial(caller, "Egress", lambda rule: not rule.ports or any(map(_may_be_dns, rule.ports)), snapshot)


def _denial(pod: Pod, direction: Direction, allows: Callable[[Allowance], bool], snapshot: Snapshot) -> Denial | None:
    policies = snapshot.indexed(POLICIES_BY_NAMESPACE).get(pod.namespace, {}).values()
    isolating = [each for each in policies if _isolates(each, direction, pod.metadata.labels)]
    rules = (rule for each in isolating for rule in (each.spec.egress if direction == "Egress" else each.spec.ingress))
    if not isolating or pod.spec.host_network or any(map(allows, rules)):
        return None
    return Denial(max(isolating, key=lambda each: (str(written_at(each) or ""), each.name)), direction)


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
    asked = {*selector.match_labels, *(each.key for each in selector.match_expressions)}
    return selector.matches({_NAME_LABEL: pod.namespace, **labels}) or not (labels or asked <= {_NAME_LABEL})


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
