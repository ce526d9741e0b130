"""When a third of a large cluster dies, judging every stuck pod again at each poll would outlast the poll."""

from collections.abc import Container
from datetime import datetime

from health.engine.context import Context
from health.findings import Finding, Severity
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

    def __init__(self, context: Context, changed: Container[Ref], *, is_trusting: bool) -> None:
        self._context, self._changed, self._is_trusting = context, changed, is_trusting
        self._turns = TURNS
        while len(context.snapshot.open_findings) > self._turns * _MOST_IN_A_TURN:
            self._turns *= 2
        self._due = _turns_between(context.snapshot.previous_poll_at or context.now, context.now, self._turns)
        self._rules_done: set[str] = set()

    def resting(self, rule: str) -> dict[Ref, Finding]:
        """By subject, the rule's earlier findings that need not be judged in this poll. Ask as the rule begins."""
        earlier, changed, turns, due = self._context.earlier.by_subject(rule), self._changed, self._turns, self._due
        steady = {root for root in {each.caused_by for each in earlier.values()} if root and self._may_be_steady(root)}
        self._rules_done.add(rule)
        self._context.found.roots_of_resting |= steady
        # A workload changes when a pod begins or ceases to serve, even if no status of its own says so.
        turned = self._context.snapshot.turns
        return {
            subject: each
            for subject, each in earlier.items()
            if each.caused_by in steady and each.kind != "Node" and subject not in changed and not turned.get(subject)
            if int(each.id[:4], 16) % turns not in due
            # An outage turns critical by time alone, and that pages someone.
            if not each.is_outage or each.severity is Severity.CRITICAL
        }

    def has_trusted_wrongly(self) -> bool:
        """Ask once all rules have run. If so, they must run again, with no trust."""
        return not all(map(self._is_steady, self._context.found.roots_of_resting))

    def _may_be_steady(self, root_id: str) -> bool:
        """A root that is judged after its symptoms, as a database is after its callers' pods, is taken on trust."""
        snapshot = self._context.snapshot
        # A root may be drawn from its symptoms, as a shared error is. It would outlast its cause if they rested.
        if (before := snapshot.open_findings.get(root_id)) is None or snapshot.turns.get(before.workload or before.ref):
            return False
        if before.rule in self._rules_done or not self._is_trusting:
            return self._is_steady(root_id)
        return before.ref not in self._changed

    def _is_steady(self, root_id: str) -> bool:
        before, now = self._context.snapshot.open_findings[root_id], self._context.found.by_id.get(root_id)
        return now is not None and (before.cause, before.severity) == (now.cause, now.severity)


def _turns_between(previous: datetime, now: datetime, turns: int) -> set[int]:
    """Always the current one, even if the clock was put back."""
    done, current = (int(moment.timestamp()) // TURN_SECONDS for moment in (previous, now))
    return {(current - back) % turns for back in range(min(max(current - done, 1), turns))}
