"""Carry the downtime ledger on by one poll."""

import logging
from collections.abc import Iterator
from functools import cached_property

from health.downtime.away_nodes import away_nodes, back_at, down_nodes, workloads_on
from health.downtime.blame import SAME_LOSS, Blame
from health.downtime.counting import Count, Counting
from health.downtime.record import Record
from health.downtime.spells import Downtime, Spell
from health.engine.context import Context
from health.objects.meta import Ref
from health.objects.workloads import Job, Workload
from health.text.words import one_line
from health.workloads.long_running import LongRunning
from health.workloads.owners import other_workloads, workload_at

_log = logging.getLogger(__name__)
_SHORT = LongRunning(where=lambda each: each.available < each.desired)


class Ledger:
    """Of one poll. `context.found` must have their groups."""

    def __init__(self, context: Context) -> None:
        self._poll_before = context.snapshot.previous_poll_at or context.now
        self._away = away_nodes(context)
        self._context, self._blame = context, Blame(self._away, context)
        self._counting = Counting(context, self._away, down_nodes(self._away, context))
        self._downtime = Downtime(away_nodes=self._away)

    def carry_on(self) -> Downtime:
        lasting = [subject for subject, spells in self._context.snapshot.spells.items() if spells[-1].end is None]
        for subject in dict.fromkeys([*lasting, *self._in_doubt()]):
            try:
                self._follow(Record(subject, self._context))
            # One odd object must not stop the poll.
            except Exception as error:
                _log.error("The downtime of %s could not be counted", one_line(str(subject)), exc_info=error)
                self._context.cannot_check(f"counting downtime failed ({type(error).__name__}); the log has the error")
        return self._downtime

    def _follow(self, record: Record) -> None:
        snapshot = self._context.snapshot
        if snapshot.history.watched_since == self._context.now:
            record.mark_unwatched(self._poll_before)
        if snapshot.is_one_look or (snapshot.knows("Node") and snapshot.knows("Pod")):
            (self._follow_node if record.subject.kind == "Node" else self._follow_workload)(record)
        if record.spells != record.before:
            self._downtime.changed[record.subject] = record.spells
        if record.current:
            self._downtime.current[record.subject] = record.current

    def _in_doubt(self) -> Iterator[Ref]:
        context, snapshot = self._context, self._context.snapshot
        yield from (Ref("Node", "", name) for name in self._counting.down)
        yield from (workload for workload, turns in snapshot.turns.items() if turns)
        yield from self._on_nodes_that_turned
        yield from (each.ref for each in _SHORT.found(context))
        yield from (each.ref for each in other_workloads(context, also=()))

    @cached_property
    def _on_nodes_that_turned(self) -> set[Ref]:
        nodes = self._away.keys() ^ self._context.snapshot.history.away_nodes.keys()
        return {owner for node in nodes for owner in workloads_on(node, self._context)}

    def _follow_node(self, record: Record) -> None:
        context, name = self._context, record.subject.name
        since = self._counting.down.get(name)
        if since is None:
            record.enter(Count(back_at(name, record.spells[-1].outage, context), 1, 1))
            return
        count = Count(since, 0, 1, name)
        # An empty node that is starting, parked or being removed is down on purpose.
        holds_pods = any(not (pod.is_daemon or pod.is_finished) for pod in context.snapshot.pods_on(name))
        if not record.current and (holds_pods or self._blame.finding_for(count.as_spell(record.subject))):
            record.enter(count)
        record.enter(Count(context.now, 0, 1))
        self._tie(record)

    def _follow_workload(self, record: Record) -> None:
        context, current = self._context, record.current
        workload = workload_at(record.subject, context)
        if workload is None or isinstance(workload, Job) or workload.is_terminating:
            record.enter(Count(self._poll_before, 0, 0))
            return
        if current is None or self._may_differ(workload, current):
            *earlier, latest = self._counting.counts(workload)
            if current and latest.desired < current.desired:
                # It was scaled down, and nothing says when.
                record.enter(Count(self._poll_before, current.available, latest.desired))
            for count in (*earlier, latest):
                record.enter(count)
            if not record.current and latest.available < latest.desired:
                self._enter_if_blamed(record, self._counting.backdated(workload, latest), latest)
            elif record.current and record.current.group and current and current.available < latest.available:
                self._fall_back(record, record.current, workload)
        if (spell := record.current) and spell.node in self._away and spell.available < workload.available:
            self._downtime.inferred.add(record.subject)
        self._tie(record)

    def _may_differ(self, workload: Workload, current: Spell) -> bool:
        is_touched = workload.ref in self._context.snapshot.turns or workload.ref in self._on_nodes_that_turned
        return is_touched or workload.desired != current.desired or not current.is_watched

    def _enter_if_blamed(self, record: Record, first: Count, latest: Count) -> None:
        spell = first.as_spell(record.subject)
        if first.lost_on in self._away or self._blame.finding_for(spell):
            record.enter(first)
            record.enter(latest)
        else:
            self._downtime.starting[record.subject] = spell

    def _fall_back(self, record: Record, spell: Spell, workload: Workload) -> None:
        loss = self._counting.last_loss(workload, spell.desired - spell.available)
        if loss and loss[0] < spell.outage - SAME_LOSS and spell.recorded_at is None:
            record.fall_back_to(*loss)

    def _tie(self, record: Record) -> None:
        last = record.spells[-1] if record.spells else None
        if not last or last.closed_at or not (tie := self._blame.finding_for(last)):
            return
        if record.current:
            self._downtime.ties[record.subject] = tie.id
        if not last.group:
            since = self._blame.first_loss(last, tie)
            self._downtime.explained[record.subject] = tie.group, since
            record.explain(tie.group, since)
        elif last.group != tie.group or self._blame.is_new(tie.group):
            record.pass_to(tie.group)
