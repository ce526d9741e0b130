"""The pure decision, under seeded random storms: roots that come, go and change, silences, and a jumping clock."""

import random
from datetime import timedelta

import pytest

from alerts.deciding.decision import decide
from alerts.deciding.matching import Matchers
from alerts.deciding.state import Alarm, Board, Reason
from alerts.deciding.timing import Terms
from health.findings import Severity
from store.config import AlertSettings
from store.config.routes import Match, Route
from tests.support.builders import NOW

ROUTES = [Route("all", to="all@example.com"), Route("pager", Match(severity="critical"), to="pager@example.com")]
NAMES = [f"finding-{number}" for number in range(8)]
STEP = timedelta(seconds=10)
CLOSING = (Reason.RESOLVED, Reason.VANISHED, Reason.CLOSED)


class Storm:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now, self.open, self.silences = NOW, {}, []
        self.board = Board("prod", NOW, {})
        self.versions = 0

    def change_something(self):
        name, roll = self.random.choice(NAMES), self.random.random()
        if roll < 0.3:
            self.open.pop(name, None)
        elif roll < 0.35:
            self.silences = [] if self.silences else [Matchers(name=name)]
        elif roll < 0.37:
            self.now += self.random.choice([-1, 1]) * timedelta(hours=1)
        else:
            self.open[name] = self._alarm(name)

    def step(self):
        """As the cycle would: it keeps the past events still to be told, and forgets the incidents that ended."""
        board, self.now = self.board, self.now + STEP
        untold = [member.finding_id for member in board.members.values() if member.is_event and not member.gone_at]
        alarming = {name: alarm for name, alarm in self.open.items() if alarm.severity.is_alarm}
        board.alarms = self.open | {name: board.alarms[name] for name in untold} | alarming
        board.incidents = {key: incident for key, incident in board.incidents.items() if not incident.ended_at}
        board.polled_at = self.now
        return decide([board], Terms(self.now, AlertSettings(), ROUTES, self.silences, STEP))

    def _alarm(self, name):
        self.versions += 1
        is_node, earlier = name < NAMES[3], self.open.get(name)
        return Alarm(
            id=name,
            version=self.versions,
            rule="node-down" if is_node else "pod-evicted" if name == NAMES[-1] else "probe-failing",
            cause=self.random.choice(["unreachable", "unreachable", "vanished"]),
            severity=self.random.choice(list(Severity)),
            kind="Node" if is_node else "Pod",
            namespace="" if is_node else "shop",
            name=name,
            workload_name="" if is_node else self.random.choice(["web", ""]),
            caused_by=self.random.choice([None, None, *NAMES[:4]]),
            since=earlier.since if earlier else self.now,
            began_at=self.now,
            summary=name,
        )


@pytest.mark.parametrize("seed", range(4))
def test_every_lasting_alarm_is_told_and_every_incident_closed_once(seed):
    for storm in map(Storm, range(seed * 25, seed * 25 + 25)):
        entries = []
        for _ in range(60):
            storm.change_something()
            entries += (due := storm.step())
            live = storm.board.alarms_by_incident()
            assert all(entry.incident.id not in live for entry in due if entry.reason in CLOSING)

        storm.silences = []
        entries += [entry for _ in range(40) for entry in storm.step()]
        for alarm in storm.open.values():
            if alarm.severity.is_alarm and not alarm.is_past_event:
                notices = storm.board.incidents[storm.board.members[alarm.id].incident_id].notices
                assert notices["all@example.com"].severity.rank >= alarm.severity.rank
                assert alarm.severity is Severity.WARNING or "pager@example.com" in notices
        assert storm.step() == []

        storm.open = {}
        awaited = {(i.id, to) for i in storm.board.incidents.values() for to, told in i.notices.items() if told.lasting}
        entries += [entry for _ in range(45) for entry in storm.step()]
        closed = [(entry.incident.id, entry.recipient) for entry in entries if entry.reason in CLOSING]
        assert len(closed) == len(set(closed))
        assert awaited <= set(closed)
        assert (storm.board.incidents, storm.board.members) == ({}, {})
