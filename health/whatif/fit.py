"""Which nodes a pod could run on as the cluster is now, by the scheduler's hard constraints."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from health.objects.node import Node
from health.objects.pod import Pod
from health.state.snapshot import Snapshot
from health.util.quantity import amounts_of
from health.whatif.host import SHORTAGES, Host
from health.whatif.needs import NAME_FIELD, TIED_ELSEWHERE, Needs, likeness, refusal, required_node_terms
from health.whatif.volume_ties import volume_ties

# `has_choice` looks at up to this many hosts for each host that it needs to find.
CHOICE_SEARCH = 4


class _Known(Struct):
    """An answer about all hosts, as of so many of their changes."""

    hosts: list[Host]
    refusals: Counter[str] | None
    changes: int


class Fit:
    """The usable nodes and their free room.

    All trials share its cached answers, so trying the loss of every node takes linear time, not quadratic.
    """

    def __init__(self, snapshot: Snapshot, usable: Iterable[Node], *, with_volumes: bool = False) -> None:
        self._snapshot, self._with_volumes = snapshot, with_volumes
        # With the roomiest first, a search that succeeds ends early.
        self.hosts = sorted(map(self._host_of, usable), key=lambda host: (-_roominess(host), host.name))
        self.by_name = {host.name: host for host in self.hosts}
        self._ranks = {host: rank for rank, host in enumerate(self.hosts)}
        # Each host that was added (1) or dropped (-1) since.
        self._changes: list[tuple[Host, int]] = []
        self._by_label: dict[str, defaultdict[str | None, set[Host]]] = {}
        self._needs: dict[tuple[object, ...], Needs] = {}
        self._known: dict[bytes, _Known] = {}
        # For each kind of pod: how many suitable hosts were found, and how many were looked at.
        self._choices: dict[Needs, tuple[int, int]] = {}
        self._starts: dict[Needs, tuple[list[Host], int]] = {}

    def add(self, node: Node) -> None:
        """It comes first in every search, as a node that has just come is empty."""
        host = self.by_name[node.name] = self._host_of(node)
        self.hosts.insert(0, host)
        self._ranks[host] = -1 - len(self._changes)
        for label, hosts in self._by_label.items():
            hosts[_value(host, label)].add(host)
        self._note_change(host, 1)

    def drop(self, name: str) -> None:
        if host := self.by_name.pop(name, None):
            self.hosts.remove(host)
            for label, hosts in self._by_label.items():
                hosts[_value(host, label)].remove(host)
            self._note_change(host, -1)

    def settle(self, pod: Pod) -> None:
        """The pod takes room on its node in all later trials."""
        if host := self.by_name.get(pod.node):
            host.take(self.needs_of(pod))
            self._choices, self._starts = {}, {}

    def needs_of(self, pod: Pod) -> Needs:
        key = likeness(pod)
        ties = volume_ties(pod, self._snapshot) if self._with_volumes and pod.spec.volumes else ()
        if ties:
            key = (*key, *(tie.claim for tie in ties))
        needs = self._needs.get(key)
        if needs is None:
            needs = self._needs[key] = Needs.of(pod, ties)
        return needs

    def accepting(self, needs: Needs) -> list[Host]:
        """The hosts that would take it if they were empty."""
        return self._current(needs).hosts

    def refusals(self, needs: Needs) -> Counter[str]:
        """Why the other hosts would not, with a count for each reason."""
        if needs.ties:
            # Each local volume has a filter of its own, and must not cost a pass over all hosts.
            untied = Needs.of(needs.pod)
            tied = len(self.accepting(untied)) - len(self.accepting(needs))
            return self.refusals(untied) + Counter({TIED_ELSEWHERE: tied})
        known = self._current(needs)
        if known.refusals is None:
            known.refusals = Counter(refusal(needs.pod, host.node) for host in self.hosts)
        return Counter({reason: count for reason, count in known.refusals.items() if reason and count})

    def start_for(self, needs: Needs) -> tuple[list[Host], int]:
        """The accepting hosts, and the position of the first one with no host port or anti-affinity conflict."""
        start = self._starts.get(needs)
        if start is None:
            hosts = self.accepting(needs)
            first = next((position for position, host in enumerate(hosts) if not host.conflict(needs)), len(hosts))
            start = self._starts[needs] = (hosts, first)
        return start

    def has_choice(self, pods: Collection[Pod]) -> bool:
        """A quick test that one node's pods fit elsewhere, because each could have a host to itself.

        False means only that a full trial is needed.
        """
        wanted, known = len(pods) + 1, self._choices
        for pod in pods:
            needs = self.needs_of(pod)
            found, searched = known.get(needs, (0, 0))
            if found < wanted:
                for host in self.accepting(needs)[searched : CHOICE_SEARCH * wanted]:
                    found += not (host.shortage(needs) or host.conflict(needs))
                    searched += 1
                    if found == wanted:
                        break
                known[needs] = (found, searched)
                if found < wanted:
                    return False
        return True

    def narrowed(self, needs: Needs) -> list[Host]:
        """The hosts that may match the pod's node selector, affinity and volumes.

        They come from an index of labels, so a small pool is found without checking every node. Some may still not
        match.
        """
        wanted = [(key, {value}) for key, value in needs.pod.spec.node_selector.items()]
        for terms in (required_node_terms(needs.pod), *(tie.terms for tie in needs.ties)):
            if len(terms) == 1:
                asked = (*terms[0].match_expressions, *terms[0].match_fields)
                wanted += [(each.key, set(each.values)) for each in asked if each.operator == "In"]
        if not wanted:
            return self.hosts
        options = [[self._with_label(key).get(value, ()) for value in values] for key, values in wanted]
        fewest = min(options, key=lambda groups: sum(map(len, groups)))
        return sorted((host for each in fewest for host in each), key=self._ranks.__getitem__)

    def _current(self, needs: Needs) -> _Known:
        known = self._known.get(needs.node_filter)
        if known is None:
            hosts = [host for host in self.narrowed(needs) if not refusal(needs.pod, host.node, needs.ties)]
            known = self._known[needs.node_filter] = _Known(hosts, None, len(self._changes))
        while known.changes < len(self._changes):
            host, sign = self._changes[known.changes]
            known.changes += 1
            reason = refusal(needs.pod, host.node, needs.ties)
            if known.refusals is not None:
                known.refusals[reason] += sign
            if not reason and sign > 0:
                known.hosts.insert(0, host)
            elif not reason:
                known.hosts.remove(host)
        return known

    def _note_change(self, host: Host, sign: int) -> None:
        self._changes.append((host, sign))
        self._choices, self._starts = {}, {}

    def _host_of(self, node: Node) -> Host:
        taken = self._snapshot.load_on(node.name).requests
        free = {name: amount - taken.get(name, 0) for name, amount in amounts_of(node.status.allocatable).items()}
        return Host(node, free, self._snapshot.pods_on(node.name))

    def _with_label(self, label: str) -> defaultdict[str | None, set[Host]]:
        if label not in self._by_label:
            self._by_label[label] = defaultdict(set)
            for host in self.hosts:
                self._by_label[label][_value(host, label)].add(host)
        return self._by_label[label]


def _value(host: Host, label: str) -> str | None:
    return host.name if label == NAME_FIELD else host.node.metadata.labels.get(label)


def _roominess(host: Host) -> float:
    allocatable = amounts_of(host.node.status.allocatable)
    return min([host.free.get(name, 0) / (allocatable.get(name) or 1) for name in SHORTAGES])
