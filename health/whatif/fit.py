"""Where pods would go if their nodes were gone, by the scheduler's hard constraints."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import tee
from typing import NamedTuple

from health.objects.node import Node
from health.objects.pod import Pod
from health.quantity import amounts_of
from health.snapshot import Snapshot
from health.text import count_of
from health.whatif.host import SHORTAGES, Host
from health.whatif.needs import Needs, likeness, refusal, required_node_terms


class Misfit(NamedTuple):
    # `cpu`, `memory`, `pods` or `constraints`.
    cause: str
    why: str


class Fit:
    """The cluster as it is. What it works out is shared by all trials, which keeps trying every node linear."""

    def __init__(self, snapshot: Snapshot, usable: Iterable[Node]) -> None:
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
        self._searches: dict[object, Iterator[Host]] = {}

    def needs_of(self, pod: Pod) -> Needs:
        key = likeness(pod)
        needs = self._needs.get(key)
        if needs is None:
            needs = self._needs[key] = Needs.of(pod)
        return needs

    def hosts_for(self, needs: Needs) -> Iterator[Host]:
        """Where it would fit if it were the only pod to move."""
        return self._shared(needs, self._without_conflict, needs)

    def _shared(self, key: object, search: Callable[[Needs], Iterator[Host]], needs: Needs) -> Iterator[Host]:
        """Each search runs once, and only as far as anyone has asked."""
        self._searches[key], results = tee(self._searches.get(key) or search(needs))
        return results

    def _without_conflict(self, needs: Needs) -> Iterator[Host]:
        roomy = self._shared((needs.node_filter, needs.requests), self._with_room, needs)
        return (host for host in roomy if not host.conflict(needs))

    def _with_room(self, needs: Needs) -> Iterator[Host]:
        return (host for host in self._shared(needs.node_filter, self._accepting, needs) if not host.shortage(needs))

    def _accepting(self, needs: Needs) -> Iterator[Host]:
        return (host for host in self._narrowed(needs.pod) if not refusal(needs.pod, host.node))

    def _narrowed(self, pod: Pod) -> Iterable[Host]:
        """At least the hosts with the labels it asks for, so that a small pool is found without a search."""
        wanted = [(key, {value}) for key, value in pod.spec.node_selector.items()]
        if len(terms := required_node_terms(pod)) == 1:
            wanted += [(each.key, set(each.values)) for each in terms[0].match_expressions if each.operator == "In"]
        if not wanted:
            return self.hosts
        options = [[self._positions(key)[value] for value in values] for key, values in wanted]
        fewest = min(options, key=lambda lists: sum(map(len, lists)))
        positions = fewest[0] if len(fewest) == 1 else sorted(position for each in fewest for position in each)
        return (self.hosts[position] for position in positions)

    def _positions(self, label: str) -> defaultdict[str | None, list[int]]:
        if label not in self._by_label:
            self._by_label[label] = defaultdict(list)
            for position, host in enumerate(self.hosts):
                self._by_label[label][host.node.metadata.labels.get(label)].append(position)
        return self._by_label[label]


class Trial:
    """One what-if: some nodes are gone, and their pods take room on the others."""

    def __init__(self, fit: Fit, gone: Collection[str]) -> None:
        self.fit, self.gone = fit, gone
        # A twin of each host that took pods. It holds only the newcomers: `Fit` has checked the residents.
        self._filled: dict[Host, Host] = {}
        # Room only shrinks, so a replica carries on from the host where the one before it was put.
        self._progress: dict[Needs, tuple[Host | None, Iterator[Host]]] = {}
        self._misfits: dict[object, Misfit] = {}

    def place_all(self, pods: Iterable[Pod]) -> list[tuple[Pod, str]]:
        """Each pod with its new node, which is empty if it fits nowhere."""
        needs_of = self.fit.needs_of
        queue = sorted([(needs_of(pod), pod) for pod in pods], key=lambda pair: pair[0].turn)
        return [(pod, self._place(needs)) for needs, pod in queue]

    def _place(self, needs: Needs) -> str:
        host, rest = self._progress.get(needs) or (None, self.fit.hosts_for(needs))
        host = host or next(rest, None)
        while host is not None:
            filled = self._filled.get(host)
            if filled is None and host.name not in self.gone:
                filled = self._filled[host] = Host(host.node, dict(host.free))
                filled.take(needs)
                break
            if filled is not None and not (filled.shortage(needs) or filled.conflict(needs)):
                filled.take(needs)
                break
            host = next(rest, None)
        self._progress[needs] = (host, rest)
        return host.name if host else ""

    def misfit(self, pod: Pod) -> Misfit:
        """Why a pod found no node. It takes a pass over all nodes."""
        needs = self.fit.needs_of(pod)
        key = needs if needs.avoids or needs.host_ports else (needs.node_filter, needs.requests)
        if key not in self._misfits:
            reasons = Counter(self._reason(needs, host) for host in self.fit.hosts if host.name not in self.gone)
            ranked = sorted(filter(None, reasons), key=lambda reason: (-reasons[reason], reason))
            why = ", ".join(f"{reason} ({count_of(reasons[reason], 'node')})" for reason in ranked)
            cause = next((cause for cause, reason in SHORTAGES.items() if reason in reasons), "constraints")
            self._misfits[key] = Misfit(cause, why or "no other node is Ready")
        return self._misfits[key]

    def _reason(self, needs: Needs, host: Host) -> str:
        filled = self._filled.get(host, host)
        return refusal(needs.pod, host.node) or host.conflict(needs) or filled.conflict(needs) or filled.shortage(needs)
