"""The order in which the ReplicaSet controller deletes pods."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cmp_to_key
from typing import NamedTuple

from health.objects.pod import Pod
from health.util import lazy_re as re

PHASE_ORDER = {"Unknown": 1, "Running": 2}
# The controller refuses a leading plus or zero, but not a zero after a minus.
_COST = re.compile(r"0|[1-9]\d{0,9}|-\d{1,20}", re.ASCII)
_MICROSECOND = timedelta(microseconds=1)


class Decision(NamedTuple):
    # Negative if the first pod goes first, positive if the second does, and zero for a tie.
    order: int
    criterion: str


class DeletionOrder:
    """`related` are the active pods of all the Deployment's ReplicaSets. They are counted once for a whole batch."""

    def __init__(self, related: Iterable[Pod], now: datetime) -> None:
        self.now = now
        self.pods_by_node = Counter(pod.node for pod in related)

    def sorted(self, pods: Iterable[Pod]) -> list[Pod]:
        def compare(first: Pod, second: Pod) -> int:
            return self.decide(first, second).order

        return sorted(sorted(pods, key=lambda pod: pod.name), key=cmp_to_key(compare))

    def decide(self, first: Pod, second: Pod) -> Decision:
        for criterion, difference in (
            ("unassigned", bool(first.node) - bool(second.node)),
            ("phase", PHASE_ORDER.get(first.status.phase, 0) - PHASE_ORDER.get(second.status.phase, 0)),
            ("not-ready", first.is_ready - second.is_ready),
            ("deletion-cost", deletion_cost(first) - deletion_cost(second)),
            ("crowded-node", self.pods_by_node[second.node] - self.pods_by_node[first.node]),
        ):
            if difference:
                return Decision(difference, criterion)
        if ready_since(first) != ready_since(second):
            return self._by_age("ready-time", first, second, ready_since(first), ready_since(second))
        if most_restarts(first) != most_restarts(second):
            return Decision(-1 if most_restarts(first) > most_restarts(second) else 1, "restarts")
        created = first.metadata.creation_timestamp, second.metadata.creation_timestamp
        return Decision(0, "tie") if created[0] == created[1] else self._by_age("age", first, second, *created)

    def holds_until(self, pods: Iterable[Pod]) -> datetime | None:
        """When the next of these pods' ages reaches a power of two, which can change the order."""
        times = {time for pod in pods for time in (ready_since(pod), pod.metadata.creation_timestamp) if time}
        return min((time + 2 ** (self._bucket(time) + 1) // 1000 * _MICROSECOND for time in times), default=None)

    def _by_age(self, criterion: str, first: Pod, second: Pod, *times: datetime | None) -> Decision:
        if times[0] is None or times[1] is None:
            return Decision(-1 if times[0] is None else 1, criterion)
        if difference := self._bucket(times[0]) - self._bucket(times[1]):
            return Decision(difference, criterion)
        return Decision(-1 if first.uid < second.uid else 1, "uid")

    def _bucket(self, time: datetime) -> int:
        """The controller compares ages in nanoseconds, rounded down to a power of two. This is that exponent."""
        return max((self.now - time) // _MICROSECOND * 1000, 0).bit_length() - 1


def deletion_cost(pod: Pod) -> int:
    text = pod.metadata.annotations.deletion_cost
    return int(text) if _COST.fullmatch(text) and -(2**31) <= int(text) < 2**31 else 0


def ready_since(pod: Pod) -> datetime | None:
    ready = pod.condition("Ready")
    return ready.last_transition_time if ready and ready.is_true else None


def most_restarts(pod: Pod) -> tuple[int, int]:
    """The highest restart count among its app containers, and the highest among its sidecars."""
    sidecars = {container.name for container in pod.spec.init_containers if container.restart_policy == "Always"}
    return (
        max([status.restart_count for status in pod.status.container_statuses], default=0),
        max([s.restart_count for s in pod.status.init_container_statuses if s.name in sidecars], default=0),
    )
