"""Where pods are, counted for each limit that a pod asks about."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Generic, TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from health.objects.control_plane import Namespace
from health.objects.meta import LabelSelector, Requirement
from health.objects.node import Node
from health.objects.placement import PodAffinityTerm, TopologySpread
from health.objects.pod import REPELLING_PODS, Pod
from health.state.snapshot import Snapshot
from health.whatif.limits import Apart, Area, Limit, Spread, Together
from health.whatif.needs import (
    CORDON,
    Label,
    Needs,
    hard_spreads,
    matches_labels,
    required_label,
    required_node_terms,
    selects,
    tolerates,
    untolerated,
)

__all__ = ["Apart", "Limit", "Spread", "Together", "Topology"]


def spread_selector(rule: TopologySpread, pod: Pod) -> LabelSelector | None:
    """None if it counts no pod, as an empty selector does here."""
    labels, selector = pod.metadata.labels, rule.label_selector
    if selector is None:
        return None
    own = tuple(Requirement(key, "In", (labels[key],)) for key in rule.match_label_keys if key in labels)
    selector = replace(selector, match_expressions=selector.match_expressions + own)
    return selector if selector.match_labels or selector.match_expressions else None


# The kinds of limit that a pod counts for. One that is Terminating no longer does for a spread.
_Kinds = tuple[type[Limit], ...]
_AFFINITIES: _Kinds = (Apart, Together)
_ALL: _Kinds = (*_AFFINITIES, Spread)
_Test = Callable[[Pod], bool]
_L = TypeVar("_L", bound=Limit)


class _Filed(Generic[_L]):
    """Limits, each with a test of the pods that it is about."""

    def __init__(self) -> None:
        # By the one namespace, and a label, that a pod must have to pass. None stands for any.
        self._tests: defaultdict[tuple[str | None, Label], list[tuple[_Test, _L]]] = defaultdict(list)
        # Replicas share their labels. These are kept here too, so that their id stays theirs.
        self._answers: dict[tuple[str, int], tuple[list[_L], object]] = {}
        self._asked: defaultdict[tuple[str | None, Label], list[tuple[Pod, list[_L]]]] = defaultdict(list)

    def add(self, term: PodAffinityTerm, owner: Pod, test: _Test, limit: _L) -> None:
        """`term` is one of `owner`'s, and selects at least the pods that pass."""
        if term.label_selector is None:
            return
        namespace = None if term.namespaces or term.namespace_selector is not None else owner.namespace
        place = (namespace, required_label(term.label_selector))
        self._tests[place].append((test, limit))
        for pod, answer in self._asked.get(place, ()):
            if test(pod):
                answer.append(limit)

    def about(self, pod: Pod) -> list[_L]:
        namespace, labels = pod.metadata.namespace, pod.metadata.labels
        if known := self._answers.get((namespace, id(labels))):
            return known[0]
        answer: list[_L] = []
        self._answers[namespace, id(labels)] = (answer, labels)
        asked = (pod, answer)
        for place in product((namespace, None), (None, *labels.items())):
            self._asked[place].append(asked)
            if place in self._tests:
                answer += [limit for test, limit in self._tests[place] if test(pod)]
        return answer


class Topology:
    """Where pods are: as in the snapshot, or after a what-if has moved some.

    A limit is counted once, and then kept current, so a move costs the same however many replicas there are.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._namespaces = snapshot, snapshot.all(Namespace)
        self._closed: set[str] = set()
        # Whether any area leaves out closed nodes.
        self._heeds_cordons = False
        # By key, what the pods that have left still count for.
        self._left: dict[str, _Kinds] = {}
        self._arrivals: list[tuple[Pod, Node]] = []
        # So many of them are in `_arrived`, which is read only to count a new limit.
        self._indexed = 0
        self._arrived: defaultdict[tuple[str, Label], list[tuple[Pod, Node]]] = defaultdict(list)
        self._undo: list[Callable[[], None]] = []
        self._areas: dict[bytes, Area] = {}
        self._own: dict[Needs, list[Limit]] = {}
        self._counted: dict[bytes, Limit] = {}
        # The limits that a pod counts for, and those that other pods put on it.
        self._watchers, self._repellers = _Filed[Limit](), _Filed[Apart]()
        self._repelling: dict[tuple[str, bytes], Apart] = {}
        for pod in snapshot.indexed(REPELLING_PODS).values():
            self.count_resident(pod, 1)

    def limits(self, needs: Needs) -> list[Limit]:
        pod = needs.pod
        if (own := self._own.get(needs)) is None:
            own = self._own[needs] = [*self._together(pod), *self._apart(pod), *self._spreads(pod)]
        theirs: dict[str, Apart] = {}
        for limit in self._repellers.about(pod):
            if limit.holders:
                other = theirs.get(limit.key)
                theirs[limit.key] = Apart(limit.key, None, ChainMap(other.holders, limit.holders)) if other else limit
        return sorted([*own, *theirs.values()], key=lambda each: isinstance(each, Spread)) if theirs else own

    def leave(self, key: str, *, lingers: bool = False) -> None:
        """One that `lingers` stays Terminating. A pod leaves only once."""
        if key not in self._left:
            pod, lost = self._snapshot.pods[key], (Spread,) if lingers else _ALL
            self._left[key] = _AFFINITIES if lingers else ()
            self._count(pod, self._snapshot.nodes[pod.node], -1, lost)
            self._undo.append(partial(self._come_back, pod, lost))

    def arrive(self, pod: Pod, node: Node) -> None:
        self._arrivals.append((pod, node))
        self._count(pod, node, 1, _ALL)
        self._undo.append(partial(self._take_back, pod, node))

    @property
    def moves(self) -> int:
        return len(self._undo)

    def rewind(self, moves: int = 0) -> None:
        """Takes back all but the first so many of `leave` and `arrive`."""
        while len(self._undo) > moves:
            self._undo.pop()()

    def close(self, node: Node) -> None:
        """It is cordoned, or lost. Call this and the next two only while no pod has left or arrived."""
        if self._heeds_cordons:
            self._count_node(node, -1)
        self._closed.add(node.name)
        if self._heeds_cordons:
            self._count_node(node, 1)

    def count_node(self, node: Node, sign: int) -> None:
        """With its pods: before it is removed from the snapshot (-1), or after it was put there (1)."""
        self._count_node(node, sign)
        self._closed.discard(node.name)

    def count_resident(self, pod: Pod, sign: int) -> None:
        """The same for one pod."""
        if (node := self._snapshot.nodes.get(pod.node)) and not pod.is_finished:
            self._count(pod, node, sign, _AFFINITIES if pod.is_terminating else _ALL)

    def _count_node(self, node: Node, sign: int) -> None:
        for area in self._areas.values() if sign > 0 else ():
            area.count(node, sign)
        for pod in self._snapshot.pods_on(node.name):
            self.count_resident(pod, sign)
        for area in self._areas.values() if sign < 0 else ():
            area.count(node, sign)

    def _come_back(self, pod: Pod, kinds: _Kinds) -> None:
        del self._left[pod.key]
        self._count(pod, self._snapshot.nodes[pod.node], 1, kinds)

    def _take_back(self, pod: Pod, node: Node) -> None:
        self._arrivals.pop()
        if self._indexed > len(self._arrivals):
            self._indexed -= 1
            for label in (None, *pod.metadata.labels.items()):
                self._arrived[pod.namespace, label].pop()
        self._count(pod, node, -1, _ALL)

    def _count(self, pod: Pod, node: Node, sign: int, kinds: _Kinds) -> None:
        for limit in self._watchers.about(pod) if self._counted else ():
            if isinstance(limit, kinds):
                limit.count(pod, node, sign)
        for term in pod.anti_affinity_terms if pod.spec.affinity and Apart in kinds else ():
            self._repelling_by(term, pod).count(pod, node, sign)

    def _repelling_by(self, term: PodAffinityTerm, owner: Pod) -> Apart:
        """The pods of a namespace that have this anti-affinity."""
        key = (owner.namespace, msgpack.encode(term))
        if key not in self._repelling:
            self._repelling[key] = limit = Apart(term.topology_key, None)
            self._repellers.add(term, owner, self._test(owner, term), limit)
        return self._repelling[key]

    def _test(self, owner: Pod, *terms: PodAffinityTerm) -> _Test:
        return lambda other: all(selects(term, owner, other, self._namespaces) for term in terms)

    def _together(self, pod: Pod) -> Iterator[Limit]:
        """The scheduler counts only pods that meet all the terms."""
        terms = pod.affinity_terms
        for term in terms:
            test = self._test(pod, *terms)
            limit = Together(term.topology_key, term, test(pod))
            yield self._kept(limit, (term, terms, limit.counts_itself), pod, terms[0], test)

    def _apart(self, pod: Pod) -> Iterator[Limit]:
        for term in pod.anti_affinity_terms:
            yield self._kept(Apart(term.topology_key, term), term, pod, term, self._test(pod, term))

    def _spreads(self, pod: Pod) -> Iterator[Limit]:
        for rule in hard_spreads(pod):
            term = PodAffinityTerm(spread_selector(rule, pod))
            test, area = self._test(pod, term), self._area_for(rule, pod)
            limit = Spread(rule.topology_key, rule, test(pod), area)
            yield self._kept(limit, (rule, term, limit.counts_itself, id(area)), pod, term, test)

    def _kept(self, limit: Limit, question: object, owner: Pod, term: PodAffinityTerm, test: _Test) -> Limit:
        """The one that answers this question already, or else `limit`, counted. `term` narrows the search."""
        key = msgpack.encode((limit.reason, owner.namespace, question))
        if key not in self._counted:
            self._counted[key] = limit
            self._watchers.add(term, owner, test, limit)
            for other, node, kinds in self._near(term, owner):
                if isinstance(limit, kinds) and test(other):
                    limit.count(other, node, 1)
        return self._counted[key]

    def _area_for(self, rule: TopologySpread, pod: Pod) -> Area:
        keys = {each.topology_key for each in hard_spreads(pod)}
        by_labels, by_taints = rule.node_affinity_policy != "Ignore", rule.node_taints_policy == "Honor"

        def includes(node: Node) -> bool:
            if not keys <= node.metadata.labels.keys() or (by_labels and not matches_labels(pod, node)):
                return False
            is_shut = by_taints and node.name in self._closed and not tolerates(pod, CORDON)
            return not (is_shut or (by_taints and untolerated(pod, node)))

        labels = by_labels and (pod.spec.node_selector, required_node_terms(pod))
        asked = msgpack.encode((rule.topology_key, sorted(keys), labels, by_taints and pod.spec.tolerations))
        if asked not in self._areas:
            self._heeds_cordons |= by_taints
            area = self._areas[asked] = Area(rule.topology_key, includes)
            for node in self._snapshot.nodes.values():
                area.count(node, 1)
        return self._areas[asked]

    def _near(self, term: PodAffinityTerm, owner: Pod) -> Iterator[tuple[Pod, Node, _Kinds]]:
        """The placed pods that one of `owner`'s terms may select."""
        if (selector := term.label_selector) is None:
            return
        for pod, node in self._arrivals[self._indexed :]:
            for each in (None, *pod.metadata.labels.items()):
                self._arrived[pod.namespace, each].append((pod, node))
        self._indexed = len(self._arrivals)
        index, nodes, label = self._snapshot.service_index, self._snapshot.nodes, required_label(selector)
        namespaces = term.namespaces or (owner.namespace,) if term.namespace_selector is None else index.namespaces()
        for namespace in dict.fromkeys(namespaces):
            pods_by_labels = index.label_sets(namespace)
            for labels in index.sets_with(namespace, *label) if label else pods_by_labels:
                for key, pod in pods_by_labels[labels].items() if selector.matches(dict(labels)) else ():
                    if pod.node in nodes:
                        yield pod, nodes[pod.node], self._left.get(key, _AFFINITIES if pod.is_terminating else _ALL)
            yield from ((pod, node, _ALL) for pod, node in self._arrived.get((namespace, label), ()))
