"""The limits that other pods put on a pod's place: pod affinity, anti-affinity and topology spread.

Each is about *domains*: the nodes that have the same value for one label, such as a zone or a hostname.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, MutableMapping
from typing import ClassVar

from msgspec import Struct, field

from health.objects.node import Node
from health.objects.placement import PodAffinityTerm, TopologySpread
from health.objects.pod import Pod
from health.whatif.needs import (
    HOSTNAME,
    reads_namespace_labels,
)


class Apart(Struct):
    """Anti-affinity: it may not share a domain with these pods."""

    reason: ClassVar[str] = "pod anti-affinity"
    key: str
    # None if it is the other pods that ask for it.
    term: PodAffinityTerm | None
    holders: MutableMapping[str, list[Pod]] = field(default_factory=dict)

    @property
    def is_known_to_hosts(self) -> bool:
        return self.key == HOSTNAME and not (self.term and reads_namespace_labels(self.term))

    def allows(self, domain: str | None) -> bool:
        return domain not in self.holders

    def count(self, pod: Pod, node: Node, sign: int) -> None:
        if (domain := node.metadata.labels.get(self.key)) is None:
            return
        if sign > 0:
            self.holders.setdefault(domain, []).append(pod)
        elif len(holders := self.holders[domain]) > 1:
            holders.remove(pod)
        else:
            del self.holders[domain]


class Together(Struct):
    """Affinity: it must share a domain with a pod that it selects."""

    reason: ClassVar[str] = "pod affinity"
    key: str
    term: PodAffinityTerm
    counts_itself: bool
    domains: Counter[str] = field(default_factory=Counter)

    def allows(self, domain: str | None) -> bool:
        # The first of a group that keeps together may start anywhere.
        return domain in self.domains or (domain is not None and self.counts_itself and not self.domains)

    def count(self, pod: Pod, node: Node, sign: int) -> None:
        if (domain := node.metadata.labels.get(self.key)) is not None:
            _shift(self.domains, domain, sign)


class Area(Struct):
    """The nodes whose pods count for a spread, and how many of them each domain has."""

    key: str
    includes: Callable[[Node], bool]
    nodes: set[str] = field(default_factory=set)
    domains: Counter[str] = field(default_factory=Counter)

    def count(self, node: Node, sign: int) -> None:
        if self.includes(node):
            self.nodes ^= {node.name}
            _shift(self.domains, node.metadata.labels[self.key], sign)


class Spread(Struct):
    """No domain may get more than `maxSkew` pods ahead of the emptiest."""

    reason: ClassVar[str] = "topology spread"
    key: str
    rule: TopologySpread
    counts_itself: bool
    # A node that is cordoned or down still makes its domain count, unless the rule says otherwise.
    area: Area
    counts: Counter[str] = field(default_factory=Counter)
    _least: int | None = None

    @property
    def domains(self) -> Collection[str]:
        return self.area.domains

    @property
    def least(self) -> int:
        if len(self.counts) < max(len(self.area.domains), self.rule.min_domains or 1):
            return 0
        if self._least is None:
            self._least = min(self.counts.values())
        return self._least

    def allows(self, domain: str | None) -> bool:
        if domain is None:
            return False
        return self.counts.get(domain, 0) + self.counts_itself - self.least <= self.rule.max_skew

    def count(self, pod: Pod, node: Node, sign: int) -> None:
        if node.name in self.area.nodes:
            _shift(self.counts, node.metadata.labels[self.key], sign)
            self._least = None


def _shift(counts: Counter[str], domain: str, sign: int) -> None:
    if total := counts.get(domain, 0) + sign:
        counts[domain] = total
    else:
        del counts[domain]


Limit = Apart | Together | Spread


def first_against(limits: Iterable[Limit], node: Node) -> Limit | None:
    labels = node.metadata.labels
    for limit in limits:
        if not limit.allows(labels.get(limit.key)):
            return limit
    return None
