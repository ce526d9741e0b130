"""What a pod's replacement asks of a node."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct, msgpack

from health.objects.control_plane import Namespace
from health.objects.meta import LabelSelector
from health.objects.node import CORDON_TAINT, Node
from health.objects.placement import NodeSelectorTerm, PodAffinityTerm, Taint, TopologySpread
from health.objects.pod import Pod
from health.pods.requests import Footprint, footprint
from health.whatif.volume_ties import VolumeTie

HOSTNAME = "kubernetes.io/hostname"
# The one field of a Node that an affinity can ask for.
NAME_FIELD = "metadata.name"
CORDON = Taint(CORDON_TAINT, effect="NoSchedule")
NAMESPACE_NAME = "kubernetes.io/metadata.name"
TIED_ELSEWHERE = "its volume is tied to another node or zone"
# A key and its value. None stands for any label.
Label = tuple[str, str] | None


class HostPort(NamedTuple):
    number: int
    protocol: str
    # Empty for all of the node's addresses.
    address: str

    def clashes_with(self, other: "HostPort") -> bool:
        return self[:2] == other[:2] and (self.address == other.address or not self.address or not other.address)

    def __str__(self) -> str:
        return f"{self.address}{':' if self.address else ''}{self.number}/{self.protocol}"


def requests_in_spec(pod: Pod) -> Footprint:
    """The requests in the pod's spec, which a replacement would have. A resize in progress may have granted others."""
    return footprint(Pod(pod.metadata, pod.spec))


def from_device_classes(pod: Pod) -> list[str]:
    """Its extended resources that no node need list. Where their devices are is not read."""
    claim = pod.status.extended_resource_claim_status
    return sorted({each.resource_name for each in claim.request_mappings}) if claim else []


class Needs(Struct, frozen=True, eq=False):
    """What a pod needs from a node. Identical replicas share one, and `pod` is the first of them."""

    pod: Pod
    # The requests above zero, plus one of the node's pod slots.
    requests: tuple[tuple[str, int], ...]
    # Equal for pods that accept the same nodes.
    node_filter: bytes
    # Its required anti-affinity by hostname.
    avoids: tuple[PodAffinityTerm, ...]
    # The sort key for placing pods: higher priorities first, and then those that are hardest to place.
    turn: tuple[int, ...]
    ports: tuple[HostPort, ...]
    ties: tuple[VolumeTie, ...]

    @classmethod
    def of(cls, pod: Pod, ties: tuple[VolumeTie, ...] = ()) -> "Needs":
        spec = pod.spec
        requests = {name: amount for name, amount in requests_in_spec(pod).requests.items() if amount > 0}
        for name in from_device_classes(pod):
            requests.pop(name, None)
        ports, avoids, terms = port_bindings(pod), hostname_anti_affinity(pod), required_node_terms(pod)
        is_choosy = bool(spec.node_selector or terms or ties or ports or avoids or requests.keys() - {"cpu", "memory"})
        sizes = (-requests.get("cpu", 0), -requests.get("memory", 0))
        return cls(
            pod=pod,
            requests=(*requests.items(), ("pods", 1)),
            node_filter=msgpack.encode((spec.node_selector, terms, spec.tolerations, [tie.terms for tie in ties])),
            avoids=avoids,
            turn=(pod.controller is None, -(spec.priority or 0), not is_choosy, *sizes),
            ports=ports,
            ties=ties,
        )


def likeness(pod: Pod) -> tuple[object, ...]:
    """A cache key that is equal for identical replicas.

    Replicas share the same objects in memory for these fields, so `id()` is a cheap way to compare them. If two equal
    pods get different keys, the work is only done twice.
    """
    spec, metadata = pod.spec, pod.metadata
    return (
        metadata.namespace,
        id(metadata.owner_references),
        id(spec.containers),
        id(spec.init_containers),
        id(spec.affinity),
        id(spec.tolerations),
        id(spec.topology_spread_constraints),
        spec.priority,
        spec.host_network,
        spec.scheduler_name,
        pod.status.extended_resource_claim_status is None,
        id(metadata.labels) if metadata.labels else 0,
        id(spec.node_selector) if spec.node_selector else 0,
        msgpack.encode((spec.overhead, spec.resources)) if spec.overhead or spec.resources else 0,
    )


def port_bindings(pod: Pod) -> tuple[HostPort, ...]:
    sidecars = [container for container in pod.spec.init_containers if container.restart_policy == "Always"]
    return tuple(
        HostPort(port.host_port, port.protocol or "TCP", "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for container in (*pod.spec.containers, *sidecars)
        for port in container.ports
        if port.host_port
    )


def required_node_terms(pod: Pod) -> tuple[NodeSelectorTerm, ...]:
    node_affinity = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    required = node_affinity.required_during_scheduling_ignored_during_execution if node_affinity else None
    return required.node_selector_terms if required else ()


def hard_spreads(pod: Pod) -> list[TopologySpread]:
    return [rule for rule in pod.spec.topology_spread_constraints if rule.when_unsatisfiable == "DoNotSchedule"]


def hostname_anti_affinity(pod: Pod) -> tuple[PodAffinityTerm, ...]:
    """The terms that one node and its pods are enough to judge."""
    terms = pod.anti_affinity_terms
    return tuple([term for term in terms if term.topology_key == HOSTNAME and not reads_namespace_labels(term)])


def required_label(selector: LabelSelector | None) -> Label:
    """One that every pod it selects must have, to look those pods up by."""
    if selector is None:
        return None
    if selector.match_labels:
        return next(iter(selector.match_labels.items()))
    single = (each for each in selector.match_expressions if each.operator == "In" and len(each.values) == 1)
    return next(((each.key, each.values[0]) for each in single), None)


def reads_namespace_labels(term: PodAffinityTerm) -> bool:
    return asks_beyond_the_name(term.namespace_selector)


def asks_beyond_the_name(selector: LabelSelector | None) -> bool:
    """For a selector of namespaces."""
    keys = {*selector.match_labels, *(each.key for each in selector.match_expressions)} if selector else set()
    return bool(keys - {NAMESPACE_NAME})


def selects(term: PodAffinityTerm, owner: Pod, other: Pod, namespaces: Mapping[str, Namespace] | None = None) -> bool:
    """Whether a term of `owner` is about `other`. Without its Namespace, only the label with its name is known."""
    if term.label_selector is None or not term.label_selector.matches(other.metadata.labels):
        return False
    if term.namespace_selector is None:
        return other.namespace in (term.namespaces or (owner.namespace,))
    known = namespaces.get(other.namespace) if namespaces else None
    labels = {NAMESPACE_NAME: other.namespace, **(known.metadata.labels if known else {})}
    return other.namespace in term.namespaces or term.namespace_selector.matches(labels)


def refusal(pod: Pod, node: Node, ties: Iterable[VolumeTie] = ()) -> str:
    """What keeps the pod off this node however empty it is, if anything."""
    if is_cordoned_for(pod, node):
        return "cordoned"
    if node.spec.taints and (taints := untolerated(pod, node)):
        return f"untolerated taint {taints[0].key}"
    if not pod.spec.node_selector.items() <= node.metadata.labels.items():
        return "node selector"
    if not meets(required_node_terms(pod), node):
        return "node affinity"
    return "" if all(meets(tie.terms, node) for tie in ties) else TIED_ELSEWHERE


def is_cordoned_for(pod: Pod, node: Node) -> bool:
    return node.spec.unschedulable and not tolerates(pod, CORDON)


def untolerated(pod: Pod, node: Node) -> list[Taint]:
    return [
        each for each in node.spec.taints if each.effect in ("NoSchedule", "NoExecute") and not tolerates(pod, each)
    ]


def matches_labels(pod: Pod, node: Node) -> bool:
    """Whether the node meets both its node selector and its node affinity."""
    return pod.spec.node_selector.items() <= node.metadata.labels.items() and meets(required_node_terms(pod), node)


def meets(terms: tuple[NodeSelectorTerm, ...], node: Node) -> bool:
    return not terms or any(_term_matches(term, node) for term in terms)


def tolerates(pod: Pod, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)


def _term_matches(term: NodeSelectorTerm, node: Node) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and all(requirement.matches(node.metadata.labels) for requirement in term.match_expressions)
        and all(requirement.matches({NAME_FIELD: node.name}) for requirement in term.match_fields)
    )


def unmodelled_constraints(pod: Pod) -> Iterator[str]:
    """Those of its constraints that could keep it off a node where we say it fits."""
    spec = pod.spec
    if any(volume.ephemeral for volume in spec.volumes):
        yield "where a new ephemeral volume can be made"
    if spec.scheduling_gates:
        yield "whether its scheduling gates would be lifted"
    if spec.resource_claims:
        yield "device claims"
    yield from (f"which nodes have {name}, which comes from a DeviceClass" for name in from_device_classes(pod))
    if spec.scheduler_name not in ("default-scheduler", "fargate-scheduler", "gke.io/optimize-utilization-scheduler"):
        yield f"the rules of scheduler {spec.scheduler_name}"
