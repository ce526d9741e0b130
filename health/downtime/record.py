"""One workload's or node's part of the ledger, as one poll adds to it."""

from datetime import datetime

from msgspec.structs import replace

from health.downtime.counting import Count
from health.downtime.spells import REMEMBERED_FOR, Spell
from health.engine.context import Context
from health.objects.meta import Ref


class Record:
    """Its recent spells, oldest first."""

    def __init__(self, subject: Ref, context: Context) -> None:
        self.subject, self._now = subject, context.now
        self._watched_since = context.snapshot.history.watched_since or context.now
        self.before = context.snapshot.spells.get(subject, [])
        self.spells = self.before.copy()
        # What lies before this is changed only by a loss that is reported late.
        self._earliest = (self.before[-1].end or self.before[-1].start) if self.before else None

    @property
    def current(self) -> Spell | None:
        return self.spells[-1] if self.spells and self.spells[-1].end is None else None

    def enter(self, count: Count) -> None:
        """Only a loss begins an outage: a workload that starts or grows has lost nothing."""
        if count.lost and count.available < count.desired and self._earliest and count.since < self._earliest:
            self._take_off(count, self._earliest)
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
        """The first group that explains a loss gets all the time since."""
        self.spells = [
            replace(each, group=group, outage=max(each.outage, since))
            if each.start >= since and not each.group
            else each
            for each in self.spells
        ]

    def pass_to(self, group: str) -> None:
        """A later one gets it from now on or, if it lost a replica in this poll, from then."""
        if current := self.current:
            since = current.start if current.recorded_at is None else self._now
            is_a_loss = (
                since == current.start and len(self.spells) > 1 and self.spells[-2].available > current.available
            )
            outage = since if is_a_loss else current.outage
            self._go_on(since, replace(current, group=group, blamed_at=None, outage=outage))

    def fall_back_to(self, lost_at: datetime, node: str) -> None:
        """What its group took is back, and it still lacks what it had lost before."""
        self.spells[-1] = replace(self.spells[-1], group="", blamed_at=None, outage=lost_at, node=node)

    def _take_off(self, loss: Count, until: datetime) -> None:
        """A node is known to be silent half a minute after its last heartbeat, and other pods have turned since."""
        at = since = max(loss.since, self._watched_since, self._now - REMEMBERED_FOR)
        whole = loss._replace(since=since, available=loss.desired).as_spell(self.subject)
        amended: list[Spell] = []
        for spell in self.spells:
            if spell.end is not None and spell.end <= since:
                amended.append(spell)
                continue
            if spell.start < since and spell.end:
                amended.append(replace(spell, end=since))
            pieces = [replace(whole, start=at, end=min(spell.start, until))]
            pieces += [replace(spell, start=max(spell.start, since))] if spell.end else []
            amended += _with_fewer(pieces, loss.lost)
            amended += [] if spell.end else [spell]
            at = max(at, spell.end or until)
        self.spells = amended + _with_fewer([replace(whole, start=at, end=until)], loss.lost)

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


def _with_fewer(spells: list[Spell], lost: int) -> list[Spell]:
    lasting = (each for each in spells if each.end and each.start < each.end)
    return [replace(each, available=max(each.available - lost, 0)) for each in lasting]
