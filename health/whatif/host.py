"""A node as a place for more pods."""

from collections.abc import Iterable

from health.objects.node import Node
from health.objects.placement import PodAffinityTerm
from health.objects.pod import Pod
from health.quantity import Amounts
from health.whatif.needs import HOSTNAME, Needs, host_ports, hostname_anti_affinity, selects

SHORTAGES = {"cpu": "too little cpu", "memory": "too little memory", "pods": "no pod slot left"}


def shortage_of(resource: str) -> str:
    return SHORTAGES.get(resource) or f"too little {resource}"


class Host:
    __slots__ = ("_avoiding", "_newcomers", "_residents", "free", "name", "node")

    def __init__(self, node: Node, free: Amounts, residents: Iterable[Pod] = ()) -> None:
        self.node, self.name, self.free = node, node.metadata.name, free
        self._residents = residents
        self._newcomers: list[Pod] = []
        # Worked out on first use, since most hosts are never looked at.
        self._avoiding: list[tuple[Pod, PodAffinityTerm]] | None = None if residents else []

    def shortage(self, needs: Needs) -> str:
        free = self.free
        for resource, amount in needs.requests:
            if amount > free.get(resource, 0):
                return shortage_of(resource)
        return ""

    def conflict(self, needs: Needs) -> str:
        """Anti-affinity works both ways: a pod that is there can also repel the newcomer."""
        if self._avoiding == [] and not needs.avoids and not needs.host_ports:
            return ""
        pod = needs.pod
        others = self._unfinished() if needs.host_ports or needs.avoids else []
        if needs.host_ports and any(needs.host_ports & host_ports(other) for other in others):
            return "host port in use"
        is_repelled = any(selects(term, other, pod) for other, term in self._repelling_terms()) or any(
            selects(term, pod, other) for term in needs.avoids for other in others
        )
        return "pod anti-affinity" if is_repelled and HOSTNAME in self.node.metadata.labels else ""

    def take(self, needs: Needs) -> None:
        free = self.free
        for resource, amount in needs.requests:
            free[resource] -= amount
        if needs.avoids:
            self._repelling_terms().extend((needs.pod, term) for term in needs.avoids)
        self._newcomers.append(needs.pod)

    def _unfinished(self) -> list[Pod]:
        return [pod for pod in self._residents if not pod.is_finished] + self._newcomers

    def _repelling_terms(self) -> list[tuple[Pod, PodAffinityTerm]]:
        if self._avoiding is None:
            choosy = [pod for pod in self._residents if pod.spec.affinity and not pod.is_finished]
            self._avoiding = [(pod, term) for pod in choosy for term in hostname_anti_affinity(pod)]
        return self._avoiding
