"""The limits that other pods put on a pod's place: pod affinity, anti-affinity and topology spread.

Each is about *domains*: the nodes that have the same value for one label, such as a zone or a hostname.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from msgspec.structs import replace

from health.objects.control_plane import Namespace
from health.objects.meta import LabelSelector, Requirement
from health.objects.node import Node
from health.objects.placement import PodAffinityTerm, TopologySpread
from health.objects.pod import REPELLING_PODS, Pod
from health.state.snapshot import Snapshot
from health.whatif.needs import (
    CORDON,
    HOSTNAME,
    Label,
    Needs,
    hard_spreads,
    matches_labels,
    reads_namespace_labels,
    required_label,
    selects,
    tolerates,
    untolerated,
)

_Placed = tuple[Pod, Node]


@dataclass(slots=True)
class Apart:
    """Anti-affinity: it may not share a domain with these pods."""

    reason: ClassVar[str] = "pod anti-affinity"
    key: str
    # None if it is the other pods that ask for it.
    term: PodAffinityTerm | None
    counts_itself: bool = False
    holders: dict[str, list[Pod]] = field(default_factory=dict)

    @property
    def is_known_to_hosts(self) -> bool:
        return self.key == HOSTNAME and not (self.term and reads_namespace_labels(self.term))

    def allows(self, domain: str | None) -> bool:
        return domain not in self.holders

    def count(self, pod: Pod, node: Node) -> None:
        if (domain := node.metadata.labels.get(self.key)) is not None:
            self.holders.setdefault(domain, []).append(pod)


@dataclass(slots=True)
class Together:
    """Affinity: it must share a domain with a pod that it selects."""

    reason: ClassVar[str] = "pod affinity"
    key: str
    term: PodAffinityTerm
    counts_itself: bool
    domains: set[str] = field(default_factory=set)

    def allows(self, domain: str | None) -> bool:
        # The first of a group that keeps together may start anywhere.
        return domain in self.domains or (domain is not None and self.counts_itself and not self.domains)

    def count(self, pod: Pod, node: Node) -> None:
        if (domain := node.metadata.labels.get(self.key)) is not None:
            self.domains.add(domain)


@dataclass(slots=True)
class Spread:
    """No domain may get more than `maxSkew` pods ahead of the emptiest."""

    reason: ClassVar[str] = "topology spread"
    key: str
    rule: TopologySpread
    counts_itself: bool
    # A node that is cordoned or down still makes its domain count, unless the rule says otherwise.
    domains: Collection[str]
    counts: Counter[str] = field(default_factory=Counter)
    _least: int | None = None

    @property
    def least(self) -> int:
        if self._least is None:
            has_empty = len(self.counts) < max(len(self.domains), self.rule.min_domains or 1)
            self._least = 0 if has_empty else min(self.counts.values())
        return self._least

    def allows(self, domain: str | None) -> bool:
        return domain is not None and self.counts[domain] + self.counts_itself - self.least <= self.rule.max_skew

    def count(self, pod: Pod, node: Node) -> None:
        self.counts[node.metadata.labels[self.key]] += 1
        self._least = None


Limit = Apart | Together | Spread


def first_against(limits: Iterable[Limit], node: Node) -> Limit | None:
    labels = node.metadata.labels
    for limit in limits:
        if not limit.allows(labels.get(limit.key)):
            return limit
    return None


def spread_selector(rule: TopologySpread, pod: Pod) -> LabelSelector | None:
    """None if it counts no pod, as an empty selector does here."""
    labels, selector = pod.metadata.labels, rule.label_selector
    if selector is None:
        return None
    own = tuple(Requirement(key, "In", (labels[key],)) for key in rule.match_label_keys if key in labels)
    selector = replace(selector, match_expressions=selector.match_expressions + own)
    return selector if selector.match_labels or selector.match_expressions else None


class Topology:
    """Where pods are: as in the snapshot, or after a what-if has moved some.

    `closed` are the nodes that the what-if cordons or loses. Of their pods, `removed` are gone for good. Those
    `lingering` stay Terminating: they no longer count for a spread, but still do for affinity and anti-affinity.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        closed: Collection[str] = (),
        removed: Collection[str] = (),
        lingering: Collection[str] = (),
    ) -> None:
        self._snapshot, self._closed, self._removed, self._lingering = snapshot, closed, set(removed), lingering
        # By namespace and label.
        self._arrived: defaultdict[tuple[str, Label], list[_Placed]] = defaultdict(list)
        self._arrived_terms: _TermIndex = defaultdict(list)
        self._eligible: dict[tuple[object, ...], tuple[set[str], set[str]]] = {}

    def before_any_of(self, pods: Collection[str]) -> "Topology":
        """The same what-if before any pod has arrived, and while these are still on their old nodes."""
        fresh = Topology(self._snapshot, self._closed, self._removed.difference(pods), self._lingering)
        fresh._eligible, fresh._repelling = self._eligible, self._repelling
        return fresh

    def leave(self, pod: Pod) -> None:
        if pod.key not in self._lingering:
            self._removed.add(pod.key)

    def limits(self, needs: Needs) -> list[Limit]:
        """As things are now. `arrive` keeps them current for further pods with the same needs."""
        return [*self._together(needs.pod), *self._apart(needs.pod), *self._spreads(needs)]

    def arrive(self, pod: Pod, node: Node, limits: Iterable[Limit]) -> None:
        for limit in limits:
            if limit.counts_itself:
                limit.count(pod, node)
        for label in (None, *pod.metadata.labels.items()):
            self._arrived[pod.namespace, label].append((pod, node))
        _index_terms(self._arrived_terms, pod, node)

    def _together(self, pod: Pod) -> list[Together]:
        """The scheduler counts only pods that meet all the terms."""
        terms = pod.affinity_terms
        if not terms:
            return []
        is_one_of_them = all(self._selects(term, pod, pod) for term in terms)
        limits = [Together(term.topology_key, term, is_one_of_them) for term in terms]
        for other, node in self._about(terms[0], pod):
            if all(self._selects(term, pod, other) for term in terms[1:]):
                for limit in limits:
                    limit.count(other, node)
        return limits

    def _apart(self, pod: Pod) -> Iterator[Apart]:
        for term in pod.anti_affinity_terms:
            limit = Apart(term.topology_key, term, self._selects(term, pod, pod))
            for other, node in self._about(term, pod):
                limit.count(other, node)
            yield limit
        theirs: dict[str, Apart] = {}
        for namespace in (pod.namespace, None):
            for label in (None, *pod.metadata.labels.items()):
                staying = [e for e in self._repelling.get((namespace, label), ()) if e[1].key not in self._removed]
                for term, other, node in (*staying, *self._arrived_terms.get((namespace, label), ())):
                    if self._selects(term, other, pod):
                        theirs.setdefault(term.topology_key, Apart(term.topology_key, None)).count(other, node)
        yield from theirs.values()

    def _spreads(self, needs: Needs) -> Iterator[Spread]:
        pod = needs.pod
        for rule in hard_spreads(pod):
            nodes, domains = self._eligible_for(rule, needs)
            selector = spread_selector(rule, pod)
            limit = Spread(rule.topology_key, rule, bool(selector and selector.matches(pod.metadata.labels)), domains)
            for other, node in self._matching(pod.namespace, selector):
                is_leaving = node.name == other.node and (other.is_terminating or other.key in self._lingering)
                if node.name in nodes and not is_leaving:
                    limit.count(other, node)
            yield limit

    def _eligible_for(self, rule: TopologySpread, needs: Needs) -> tuple[set[str], set[str]]:
        """The nodes whose pods count for the rule, and their domains."""
        pod = needs.pod
        keys = frozenset(each.topology_key for each in hard_spreads(pod))
        asked = (needs.node_filter, keys, rule.topology_key, rule.node_affinity_policy, rule.node_taints_policy)
        if asked not in self._eligible:
            nodes = [node for node in self._snapshot.nodes.values() if keys <= node.metadata.labels.keys()]
            if rule.node_affinity_policy != "Ignore":
                nodes = [node for node in nodes if matches_labels(pod, node)]
            if rule.node_taints_policy == "Honor":
                shut = () if tolerates(pod, CORDON) else self._closed
                nodes = [node for node in nodes if node.name not in shut and not untolerated(pod, node)]
            domains = {node.metadata.labels[rule.topology_key] for node in nodes}
            self._eligible[asked] = ({node.name for node in nodes}, domains)
        return self._eligible[asked]

    def _about(self, term: PodAffinityTerm, owner: Pod) -> Iterator[_Placed]:
        """The pods that one of `owner`'s terms selects."""
        namespaces: Iterable[str] = term.namespaces or (owner.namespace,)
        if term.namespace_selector is not None:
            namespaces = self._snapshot.service_index.namespaces()
        for namespace in dict.fromkeys(namespaces):
            for other, node in self._matching(namespace, term.label_selector):
                if self._selects(term, owner, other):
                    yield other, node

    def _matching(self, namespace: str, selector: LabelSelector | None) -> Iterator[_Placed]:
        if selector is None:
            return
        index, label = self._snapshot.service_index, required_label(selector)
        pods_by_labels = index.label_sets(namespace)
        for labels in index.sets_with(namespace, *label) if label else pods_by_labels:
            if selector.matches(dict(labels)):
                yield from self._placed(pods_by_labels[labels])
        for pod, node in self._arrived.get((namespace, label), ()):
            if selector.matches(pod.metadata.labels):
                yield pod, node

    def _placed(self, pods: Mapping[str, Pod]) -> Iterator[_Placed]:
        nodes = self._snapshot.nodes
        return ((pod, nodes[pod.node]) for key, pod in pods.items() if pod.node in nodes and key not in self._removed)

    @cached_property
    def _repelling(self) -> "_TermIndex":
        index: _TermIndex = defaultdict(list)
        for pod in self._snapshot.indexed(REPELLING_PODS).values():
            if node := self._snapshot.nodes.get(pod.node):
                _index_terms(index, pod, node)
        return index

    def _selects(self, term: PodAffinityTerm, owner: Pod, other: Pod) -> bool:
        return selects(term, owner, other, self._snapshot.all(Namespace))


# Anti-affinity terms, by the one namespace and a label that they ask for. None stands for any.
_TermIndex = defaultdict[tuple[str | None, Label], list[tuple[PodAffinityTerm, Pod, Node]]]


def _index_terms(index: _TermIndex, pod: Pod, node: Node) -> None:
    for term in pod.anti_affinity_terms:
        if term.label_selector is not None:
            namespace = None if term.namespaces or term.namespace_selector is not None else pod.namespace
            index[namespace, required_label(term.label_selector)].append((term, pod, node))
