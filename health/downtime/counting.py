"""How many of a workload's replicas serve, and how that has changed since the poll before."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from health.dependencies.onsets import onset_of
from health.downtime.away_nodes import back_at
from health.downtime.spells import Spell, Turn
from health.engine.context import Context
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.workloads import DaemonSet, Workload
from health.pods.status import readiness_changed_at
from health.workloads.outage_timing import unavailable_since


class Count(NamedTuple):
    since: datetime
    available: int
    desired: int
    # The node of a replica that was lost at that time. None if none was, as when a workload starts or grows.
    lost_on: str | None = None
    # How many were, if that is news.
    lost: int = 0

    def as_spell(self, subject: Ref) -> Spell:
        since, available, desired, node, _ = self
        return Spell(subject=subject, start=since, available=available, desired=desired, outage=since, node=node or "")


@dataclass(frozen=True)
class Counting:
    """Of one poll."""

    context: Context
    away: Mapping[str, datetime]
    down: Mapping[str, datetime]

    def counts(self, workload: Workload) -> list[Count]:
        """Oldest first. The last is what it has now."""
        context, snapshot = self.context, self.context.snapshot
        pods = self._pods_of(workload)
        turns, desired = self._dated(snapshot.turns.get(workload.ref, []), pods), workload.desired
        available = workload.available
        if isinstance(workload, DaemonSet):
            # Its pod serves only its own node, so it isn't missed on a node that is down.
            idle = [pod for pod in pods if pod.node in self.down]
            pods = [pod for pod in pods if pod.node not in self.down]
            turns = [turn for turn in turns if turn.node not in self.down]
            desired, available = max(desired - len(idle), 0), available - sum(pod.is_serving for pod in idle)
        ready = Counter(pod.node for pod in pods if pod.is_serving)
        serving = sum(count for node, count in ready.items() if node not in self.away)
        if not (pods or turns) or snapshot.previous_poll_at is None:
            # A dump may hold only some of the pods.
            serving = max(serving, available - (len(pods) - serving))
        earlier = list(self._leading_up_to(ready, turns, serving, desired))
        return [*earlier, Count(context.now, serving, desired)]

    def backdated(self, workload: Workload, count: Count) -> Count:
        """For a shortfall that no turn began, such as one that is older than the first poll."""
        context, pods = self.context, self._pods_of(workload)
        at, node = self.last_loss(workload, count.desired - count.available) or (None, "")
        gains = (readiness_changed_at(pod, context) for pod in pods if self._serves(pod))
        since = max(filter(None, (at or unavailable_since(workload) or context.now, *gains)))
        return count._replace(since=min(since, context.now), lost_on=node)

    def last_loss(self, workload: Workload, lacking: int) -> tuple[datetime, str] | None:
        """When and where it came to lack so many, by its pods. Any further ones are replacements, and are younger."""
        lost = (pod for pod in self._pods_of(workload) if not self._serves(pod))
        dated = ((self.away.get(pod.node) or onset_of(pod, self.context), pod.node) for pod in lost)
        return max(sorted((at, node) for at, node in dated if at)[:lacking], default=None)

    def _pods_of(self, workload: Workload) -> list[Pod]:
        pods = self.context.snapshot.pods_of(workload.ref)
        return [pod for pod in pods if pod.spec.restart_policy == "Always" and not pod.is_finished]

    def _serves(self, pod: Pod) -> bool:
        return pod.is_serving and pod.node not in self.away

    def _dated(self, turns: list[Turn], pods: list[Pod]) -> list[Turn]:
        """A pod that went with no word of when had gone by the time that the first new one was made."""
        now, before = self.context.now, self.context.snapshot.previous_poll_at
        if any(turn.at is None and turn.change < 0 for turn in turns) and before:
            births = (pod.metadata.creation_timestamp for pod in pods)
            first = min((born for born in births if born and born >= before), default=now)
            turns = [turn._replace(at=first) if turn.at is None and turn.change < 0 else turn for turn in turns]
        return turns

    def _leading_up_to(self, ready: Counter[str], turns: list[Turn], serving: int, desired: int) -> Iterator[Count]:
        """Undoes this poll's turns, and the goings and comings of its nodes, from the newest to the oldest."""
        now, before = self.context.now, self.context.snapshot.history.away_nodes
        nodes = {*ready, *(turn.node for turn in turns)}
        away = nodes & self.away.keys()
        events = [(min(turn.at or now, now), turn.node, turn.change) for turn in turns]
        events += [(self.away[node], node, 0) for node in away - before.keys()]
        events += [(back_at(node, before[node], self.context), node, 0) for node in (nodes & before.keys()) - away]
        counts = []
        for at, together in groupby(sorted(events, reverse=True), key=lambda event: event[0]):
            after, lost_on = serving, ""
            for _, node, change in together:
                had = 0 if node in away else ready[node]
                ready[node] -= change
                if not change:
                    away ^= {node}
                has = 0 if node in away else ready[node]
                serving, lost_on = serving + has - had, node if has > had else lost_on
            counts.append(
                Count(at, max(after, 0), desired, lost_on if serving > after else None, max(serving - after, 0))
            )
        return reversed(counts)
