"""One workload's or node's part of the ledger, as one poll adds to it."""

from datetime import datetime

from msgspec.structs import replace

from health.downtime.counting import Count
from health.downtime.spells import Spell
from health.engine.context import Context
from health.objects.meta import Ref


class Record:
    """Its spells, from the one that was open before this poll. Nothing is dated into what earlier polls wrote."""

    def __init__(self, subject: Ref, context: Context) -> None:
        self.subject, self._now = subject, context.now
        self._watched_since = context.snapshot.history.watched_since or context.now
        last = context.snapshot.spells.get(subject)
        self.before = [last] if last and last.end is None else []
        self.spells = self.before.copy()
        self._earliest = last and (last.end or last.start)

    @property
    def current(self) -> Spell | None:
        return self.spells[-1] if self.spells and self.spells[-1].end is None else None

    def enter(self, count: Count) -> None:
        """Only a loss begins an outage: a workload that starts or grows has lost nothing."""
        if self.current and count.since >= self._watched_since:
            self._go_on(self._watched_since, replace(self.current, is_watched=True))
        current, since = self.current, self._not_too_early(count.since)
        if count.available >= count.desired:
            self._end(since)
        elif current or count.lost_on is not None:
            spell = current or count._replace(since=since).as_spell(self.subject)
            spell = replace(spell, available=count.available, desired=count.desired, node=count.lost_on or spell.node)
            self._go_on(since, replace(spell, is_watched=since >= self._watched_since))

    def mark_unwatched(self, since: datetime) -> None:
        if self.current:
            self._go_on(since, replace(self.current, is_watched=False))

    def explain(self, group: str, since: datetime) -> None:
        """The first group that explains an outage gets all of it."""
        self.spells = [replace(one, group=one.group or group) if one.outage >= since else one for one in self.spells]

    def pass_to(self, group: str) -> None:
        """A later one gets it from now on or, if it lost a replica in this poll, from then."""
        if current := self.current:
            since = current.start if current.recorded_at is None else self._now
            self._go_on(since, replace(current, group=group, blamed_at=None))

    def _go_on(self, since: datetime, spell: Spell) -> None:
        if spell != self.current:
            self._earliest = since = self._not_too_early(since)
            self._end(since)
            self.spells.append(replace(spell, start=since, recorded_at=None))

    def _end(self, at: datetime) -> None:
        if current := self.current:
            self.spells[-1:] = [replace(current, end=at)] if at > current.start or current.recorded_at else []
            self._earliest = at

    def _not_too_early(self, moment: datetime) -> datetime:
        return max(moment, self._earliest or moment)
