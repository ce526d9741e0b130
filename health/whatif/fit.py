"""Which nodes a pod could run on as the cluster is now, by the scheduler's hard constraints."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from health.objects.node import Node
from health.objects.pod import Pod
from health.state.snapshot import Snapshot
from health.util.quantity import amounts_of
from health.whatif.host import SHORTAGES, Host
from health.whatif.needs import NAME_FIELD, Needs, likeness, refusal, required_node_terms
from health.whatif.volume_ties import volume_ties

# `has_choice` looks at up to this many hosts for each host that it needs to find.
CHOICE_SEARCH = 4


class Fit:
    """The usable nodes and their free room.

    All trials share its cached answers, so trying the loss of every node takes linear time, not quadratic.
    """

    def __init__(self, snapshot: Snapshot, usable: Iterable[Node], *, with_volumes: bool = False) -> None:
        self._snapshot, self._with_volumes = snapshot, with_volumes
        ranked = []
        for node in usable:
            allocatable, taken = amounts_of(node.status.allocatable), snapshot.load_on(node.name).requests
            free = {resource: amount - taken.get(resource, 0) for resource, amount in allocatable.items()}
            roominess = min([free.get(name, 0) / (allocatable.get(name) or 1) for name in SHORTAGES])
            ranked.append((-roominess, node.name, Host(node, free, snapshot.pods_on(node.name))))
        # With the roomiest first, a search that succeeds ends early.
        self.hosts = [host for _, _, host in sorted(ranked)]
        self._by_label: dict[str, defaultdict[str | None, list[int]]] = {}
        self._needs: dict[tuple[object, ...], Needs] = {}
        self._accepting: dict[bytes, list[Host]] = {}
        # For each kind of pod: how many suitable hosts were found, and how many were looked at.
        self._choices: dict[Needs, tuple[int, int]] = {}
        self._starts: dict[Needs, tuple[list[Host], int]] = {}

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
        if needs.node_filter not in self._accepting:
            hosts = [host for host in self.narrowed(needs) if not refusal(needs.pod, host.node, needs.ties)]
            self._accepting[needs.node_filter] = hosts
        return self._accepting[needs.node_filter]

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
        options = [[self._positions(key).get(value, []) for value in values] for key, values in wanted]
        fewest = min(options, key=lambda lists: sum(map(len, lists)))
        return [self.hosts[position] for position in sorted(position for each in fewest for position in each)]

    def _positions(self, label: str) -> defaultdict[str | None, list[int]]:
        if label not in self._by_label:
            self._by_label[label] = defaultdict(list)
            for position, host in enumerate(self.hosts):
                value = host.name if label == NAME_FIELD else host.node.metadata.labels.get(label)
                self._by_label[label][value].append(position)
        return self._by_label[label]
