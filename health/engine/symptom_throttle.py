"""When a third of a large cluster dies, judging every stuck pod again at each poll would outlast the poll."""

from collections.abc import Container
from datetime import datetime

from health.engine.context import Context
from health.findings import Finding
from health.objects.meta import Ref

# Open findings in one cluster.
STORM = 5000
# Each symptom belongs to one turn. The turns follow each other by the clock, and so come round every two minutes.
TURNS = 12
TURN_SECONDS = 10
# With more symptoms than this to a turn, the turns are doubled, and so is the time that they take to come round.
_MOST_IN_A_TURN = 1500


class SymptomThrottle:
    """Lets a symptom stand unjudged while neither its object nor its root has changed.

    A poll judges the symptoms of every turn since the poll before. So however far apart polls are, what only time or
    events change shows by the first poll after the turns have come round.
    """

    def __init__(self, context: Context, changed: Container[Ref]) -> None:
        self._context = context
        self._changed = changed
        self._turns = TURNS
        while len(context.snapshot.open_findings) > self._turns * _MOST_IN_A_TURN:
            self._turns *= 2
        self._due = _turns_between(context.snapshot.previous_poll_at or context.now, context.now, self._turns)

    def resting(self, rule: str) -> dict[Ref, Finding]:
        """By subject, the rule's earlier findings that need not be judged in this poll."""
        earlier, changed, turns, due = self._context.earlier.by_subject(rule), self._changed, self._turns, self._due
        steady = set(filter(self._is_steady, {each.caused_by for each in earlier.values()}))
        return {
            subject: each
            for subject, each in earlier.items()
            if each.caused_by in steady and each.kind != "Node" and subject not in changed
            if int(each.id[:4], 16) % turns not in due
        }

    def _is_steady(self, root_id: str | None) -> bool:
        before = self._context.snapshot.open_findings.get(root_id or "")
        now = self._context.found.by_id.get(root_id or "")
        return bool(before and now and (before.cause, before.severity) == (now.cause, now.severity))


def _turns_between(previous: datetime, now: datetime, turns: int) -> set[int]:
    """Always the current one, even if the clock was put back."""
    done, current = (int(moment.timestamp()) // TURN_SECONDS for moment in (previous, now))
    return {(current - back) % turns for back in range(min(max(current - done, 1), turns))}
