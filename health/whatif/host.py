"""A node as a place for more pods."""

from collections import defaultdict
from collections.abc import Iterable

from health.objects.node import Node
from health.objects.placement import PodAffinityTerm
from health.objects.pod import Pod
from health.util.quantity import Amounts
from health.whatif.needs import (
    HOSTNAME,
    HostPort,
    Label,
    Needs,
    hostname_anti_affinity,
    port_bindings,
    required_label,
    selects,
)

SHORTAGES = {"cpu": "too little cpu", "memory": "too little memory", "pods": "no pod slot left"}


def shortage_of(resource: str) -> str:
    return SHORTAGES.get(resource) or f"too little {resource}"


class _Neighbours:
    """A node's pods and their anti-affinity terms, by label."""

    __slots__ = ("_pods", "_ports", "_terms", "_unindexed")

    def __init__(self) -> None:
        self._terms: defaultdict[Label, list[tuple[Pod, PodAffinityTerm]]] = defaultdict(list)
        # Few newcomers have a host port or an anti-affinity, and only those need the next two.
        self._unindexed: list[Pod] = []
        self._ports: list[HostPort] = []
        self._pods: defaultdict[Label, list[Pod]] = defaultdict(list)

    def add(self, pods: list[Pod]) -> None:
        self._unindexed += pods
        for pod in pods:
            for term in hostname_anti_affinity(pod) if pod.spec.affinity and not pod.is_finished else ():
                self._terms[required_label(term.label_selector)].append((pod, term))

    def _index(self) -> None:
        while self._unindexed:
            if not (pod := self._unindexed.pop()).is_finished:
                self._ports += port_bindings(pod)
                for label in (None, *pod.metadata.labels.items()):
                    self._pods[label].append(pod)

    def hold_a_port_of(self, needs: Needs) -> bool:
        self._index()
        return any(mine.clashes_with(theirs) for mine in needs.ports for theirs in self._ports)

    def repel(self, needs: Needs) -> bool:
        """Anti-affinity works both ways: a pod that is there can also keep the newcomer away."""
        pod = needs.pod
        for term in needs.avoids:
            self._index()
            for other in self._pods.get(required_label(term.label_selector), ()):
                if selects(term, pod, other):
                    return True
        for label in (None, *pod.metadata.labels.items()) if self._terms else ():
            for other, term in self._terms.get(label, ()):
                if selects(term, other, pod):
                    return True
        return False


class Host:
    __slots__ = ("_conflicts", "_neighbours", "_residents", "_unindexed", "free", "name", "node")

    def __init__(self, node: Node, free: Amounts, residents: Iterable[Pod] = ()) -> None:
        self.node, self.name, self.free = node, node.metadata.name, free
        # Its pods are indexed on first use, since most hosts are never checked for conflicts.
        self._residents = residents
        self._unindexed: list[Pod] = []
        # A host only gains pods, so a conflict lasts.
        self._conflicts: dict[Needs, str] = {}
        self._neighbours: _Neighbours | None = None

    def shortage(self, needs: Needs) -> str:
        free = self.free
        for resource, amount in needs.requests:
            if amount > free.get(resource, 0):
                return shortage_of(resource)
        return ""

    def conflict(self, needs: Needs) -> str:
        if needs in self._conflicts:
            return self._conflicts[needs]
        if found := self._find_conflict(needs):
            self._conflicts[needs] = found
        return found

    def _find_conflict(self, needs: Needs) -> str:
        if self._neighbours is None:
            self._neighbours = _Neighbours()
            self._unindexed += self._residents
        neighbours = self._neighbours
        if self._unindexed:
            neighbours.add(self._unindexed)
            self._unindexed = []
        if needs.ports and neighbours.hold_a_port_of(needs):
            return "host port in use"
        return "pod anti-affinity" if neighbours.repel(needs) and HOSTNAME in self.node.metadata.labels else ""

    def conflict_beside(self, twin: "Host", needs: Needs) -> str:
        """`twin` holds the pods that a what-if has sent here. It is the host itself if there are none."""
        return self.conflict(needs) or (twin.conflict(needs) if twin is not self else "")

    def take(self, needs: Needs) -> None:
        free = self.free
        for resource, amount in needs.requests:
            free[resource] = free.get(resource, 0) - amount
        self._unindexed.append(needs.pod)
