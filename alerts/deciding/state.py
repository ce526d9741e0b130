"""What a decision reads and changes. Times are on our own clock, except a finding's `since`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from health.engine.endings import Ending
from health.engine.grouping import precedence, roots_of
from health.findings import Finding, Severity

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Standing(StrEnum):
    """Whether anyone has heard of an incident and, if not, why."""

    WAITING = "waiting"
    OUT_OF_HOURS = "out-of-hours"
    TOLD = "told"
    SILENCED = "silenced"
    NO_ROUTE = "no-route"
    CLEARED = "cleared"
    FOLDED = "folded"
    CLUSTER_REMOVED = "cluster-removed"


class Reason(StrEnum):
    OPENED = "opened"
    WORSE = "worse"
    REPEAT = "repeat"
    RESOLVED = "resolved"
    # A node that was mailed as down has been deleted. That ends its incident, but it is no recovery.
    VANISHED = "vanished"
    # It has ended in some other way that is no recovery. The entry's `ending` says which.
    CLOSED = "closed"
    # Only for a pager, which then stops escalating.
    ACKNOWLEDGED = "acknowledged"
    # No message: the incident has ended, but its route is gone, or a pager's alert is to stay open.
    UNTOLD = "untold"


class Alarm(Finding, frozen=True, kw_only=True):
    """An open finding, less its texts. An info finding is read only if it is the root of an alarm."""

    # The stored version, which has the rest.
    version: int
    began_at: datetime
    # A past event is kept until it has been told, even if what it hit is well again.
    has_recovered: bool = False


class Member(Struct):
    """An alarm's place in an incident. It stays a while after the alarm, so that one that flaps comes back to it."""

    finding_id: str
    # None for a past event that outlived its incident, and is remembered so as not to be mailed again.
    incident_id: str | None
    waiting_since: datetime
    has_been_critical: bool = False
    # When it cleared or, for a past event, when it had been dealt with.
    gone_at: datetime | None = None
    # Only for a past event, which must be told even if its finding goes.
    event_version: int | None = None
    event_at: datetime | None = None

    @property
    def is_event(self) -> bool:
        return self.event_version is not None


class Course(Struct, frozen=True, omit_defaults=True):
    """How a recipient's trouble has come and gone, at the severity that they were told of."""

    # Of the last message for which a pager goes off. A follow-up at the same severity, or a reminder, is none.
    woken_at: datetime | None = None
    away_since: datetime | None = None
    back_at: datetime | None = None
    # Of the times that it has been there.
    longest: timedelta = timedelta()
    # The causes, and the workloads that were down, at the times that they were told of. Sorted.
    known: tuple[str, ...] = ()

    def is_back_after(self, moment: datetime | None) -> bool:
        return self.back_at is not None and moment is not None and self.back_at > moment


class Notice(Struct):
    """What one recipient has been told of one incident."""

    at: datetime
    severity: Severity
    routes: list[str]
    # False while they have heard only of past events, which can't resolve.
    lasting: bool
    finding_id: str
    version: int
    # The Message-IDs that later mail refers to.
    thread: list[str] = []
    # They were told only of symptoms, before this incident's root appeared.
    is_inherited: bool = False
    # How many workloads the messages covered.
    workload_count: int = 1
    # The workloads that they gave as down, sorted. None in a notice from a release that didn't keep this.
    down: list[str] | None = None
    is_acknowledged: bool = False
    # Whether all that it told of was still to come.
    was_foreseen: bool = False
    # If all their routes choose by namespace, those that they were told of. Their messages name no other.
    namespaces: list[str] | None = None
    # When they were first told at this severity. None in a notice from a release that didn't keep this.
    severity_at: datetime | None = None
    # The team that each namespace had when they were told of it. The empty name stands for the cluster's own objects.
    teams: dict[str, str] = {}
    # Since when none of the incident's alarms has been theirs, while others keep it open.
    quiet_since: datetime | None = None
    # Empty unless the cause lies outside their namespaces. Then it is their team, or else their namespace.
    part: str = ""
    # When their alarms began, or their part last came back.
    since: datetime | None = None
    # The teams that could not be told, and in whose place they were.
    stands_in_for: list[str] = []
    course: Course = Course()

    @property
    def began_at(self) -> datetime:
        """A notice from an earlier release has no `since`."""
        return self.since or self.at


class Acknowledged(NamedTuple):
    severity: Severity
    at: datetime
    # None for the whole incident.
    namespaces: list[str] | None

    def covers(self, notice: Notice) -> bool:
        if self.severity.rank < notice.severity.rank:
            return False
        if self.namespaces is not None:
            return set(notice.namespaces or notice.teams or [""]) <= set(self.namespaces)
        # Whoever took on a dead node has not taken on the outage that a team, or its stand-in, was paged for later.
        is_a_teams = notice.namespaces is not None or notice.stands_in_for
        return not is_a_teams or (notice.severity_at or self.at) <= self.at


class Stint(Struct, frozen=True, omit_defaults=True):
    """A time in which a group's alarms were in one incident. The downtime that they explained then is its own."""

    group: str
    since: datetime
    # None while it goes on.
    until: datetime | None = None

    def has(self, moment: datetime) -> bool:
        return self.since <= moment and (self.until is None or moment < self.until)


class Episode(Struct, frozen=True, array_like=True):
    """One time that a team's part of an incident had alarms."""

    began_at: datetime
    ended_at: datetime


class Incident(Struct):
    """What alerting remembers of one group of findings, from its first alarm until it has ended."""

    id: str
    # What it is about. Emptied once its root has recovered, so that the root failing again is a new incident.
    key: str
    opened_at: datetime
    # Of its leading alarm.
    finding_id: str
    rule: str
    title: str
    severity: Severity
    alarm_count: int = 0
    standing: Standing = Standing.WAITING
    rootless_since: datetime | None = None
    quiet_since: datetime | None = None
    # When the trouble began and ended. Alarms open later than that, and an incident is closed once it has stayed quiet.
    began_at: datetime | None = None
    ended_at: datetime | None = None
    closed_at: datetime | None = None
    stints: list[Stint] = []
    # By recipient.
    notices: dict[str, Notice] = {}
    # The `group` of its findings when it opened. New alarms find it by that, for as long as it has a key.
    group: str = ""
    # An `Ending`, once it has ended.
    ending: str = ""
    # The recipients that keep state and were not told of its end, as nothing recovered.
    left_open: list[str] = []
    # That of its leading alarm.
    team: str = ""
    # The ids of its group's incidents in the week before it, newest first.
    earlier: list[str] = []
    # Zero unless it keeps coming back. Then the longest that it has stayed away, and when it came back while open.
    longest_gap: timedelta = timedelta()
    returns: list[datetime] = []
    # By recipient, for those who have been told that their part is over.
    former_notices: dict[str, Notice] = {}
    # By `Notice.part`, the times before the present one, in this incident and earlier ones. Newest first.
    episodes: dict[str, list[Episode]] = {}
    # When it first was critical. `severity` can be lowered again.
    critical_at: datetime | None = None


class EarlierIncident(NamedTuple):
    id: str
    # When it opened, and when it came back.
    times: list[datetime]
    ended_at: datetime
    longest_gap: timedelta
    episodes: Mapping[str, list[Episode]]


class AlarmEnd(NamedTuple):
    ending: Ending
    # None if its finding is still open.
    at: datetime | None
    # Its workload or, if it has none, its object.
    subject: tuple[str, str, str]
    title: str = ""
    # It said that a workload or a node was down.
    is_about_downtime: bool = False


class Outages(NamedTuple):
    """The downtime that one poll put down to one group."""

    blamed_at: datetime
    first: datetime
    # None while some of it lasts.
    last: datetime | None
    # The latest poll that saw some of it end.
    closed_at: datetime | None
    # On the cluster's clock, when the earliest of its losses was, which may have been under another group.
    lost_at: datetime


@dataclass
class Board:
    """One cluster's alarms and open incidents."""

    cluster: str
    polled_at: datetime | None
    alarms: dict[str, Alarm]
    members: dict[str, Member] = field(default_factory=dict)
    incidents: dict[str, Incident] = field(default_factory=dict)
    # By incident.
    acknowledged: dict[str, list[Acknowledged]] = field(default_factory=dict)
    # When to decide again even if no finding changes: at a time, or once a poll from that time is stored.
    wake_at: datetime | None = None
    wake_at_poll: datetime | None = None
    # By finding id, for the members and the incidents' leads that are no alarms any more.
    ends: dict[str, AlarmEnd] = field(default_factory=dict)
    # By group, for the incidents whose lead is no alarm any more: their downtime, and who explains it now instead.
    outages: dict[str, list[Outages]] = field(default_factory=dict)
    took_over_from: dict[str, str] = field(default_factory=dict)
    # By group, for those that may open an incident now: the incidents of the last week, newest first.
    earlier: dict[str, list[EarlierIncident]] = field(default_factory=dict)
    # The latest poll that changed a finding, and the time before which all downtime is earlier incidents'.
    findings_changed_at: datetime | None = None
    stints_from: datetime = _LONG_AGO
    # How far the cluster's clock is ahead of ours.
    clock_offset: timedelta = timedelta()
    # Read only if a route asks for them.
    namespace_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    # What one decision has worked out, by an alarm's id.
    _roots: dict[str, list[Alarm]] = field(default_factory=dict)
    _precedences: dict[str, tuple[int, int, bool, datetime, str]] = field(default_factory=dict)

    def begin_decision(self) -> None:
        self.wake_at = self.wake_at_poll = None
        self._roots, self._precedences = {}, {}

    def wake(self, at: datetime) -> None:
        self.wake_at = min(at, self.wake_at or at)

    def has_poll_from(self, moment: datetime) -> bool:
        return self.polled_at is not None and self.polled_at >= moment

    def is_acknowledged(self, incident: Incident, notice: Notice) -> bool:
        return any(each.covers(notice) for each in self.acknowledged.get(incident.id, ()))

    def void_acknowledgements(self, incident: Incident, is_void: Callable[[Acknowledged], bool]) -> None:
        if given := self.acknowledged.get(incident.id):
            self.acknowledged[incident.id] = [each for each in given if not is_void(each)]

    def roots_of(self, alarm: Alarm) -> list[Alarm]:
        """Nearest first."""
        # Those with the same nearest root have the same roots, unless those run in a circle.
        nearest = self.alarms.get(alarm.caused_by or "")
        if nearest is None:
            return []
        if (roots := self._roots.get(nearest.id)) is None:
            roots = self._roots[nearest.id] = [nearest, *roots_of(nearest, self.alarms)]
        return roots_of(alarm, self.alarms) if roots[-1].caused_by in self.alarms else roots

    def lead_of(self, alarms: list[Alarm]) -> Alarm:
        return min(alarms, key=self.precedence)

    def precedence(self, alarm: Alarm) -> tuple[int, int, bool, datetime, str]:
        if (known := self._precedences.get(alarm.id)) is None:
            known = self._precedences[alarm.id] = precedence(alarm, len(self.roots_of(alarm)))
        return known

    def alarms_by_incident(self) -> dict[str, list[Alarm]]:
        """Every open incident, with the alarms that are live in it."""
        live: dict[str, list[Alarm]] = {i.id: [] for i in self.incidents.values() if i.ended_at is None}
        for member in self.members.values():
            if member.incident_id and member.gone_at is None:
                live[member.incident_id].append(self.alarms[member.finding_id])
        return live


@dataclass(frozen=True, slots=True)
class Entry:
    """One incident, as one recipient is to hear of it now."""

    recipient: str
    reason: Reason
    cluster: str
    incident: Incident
    notice: Notice
    # The stored version of the finding to describe.
    version: int
    # The other alarms that this recipient's routes match, in order of precedence.
    others: list[Alarm] = field(default_factory=list)
    # Those of the finding to describe, nearest first.
    roots: Sequence[Alarm] = ()
    ending: Ending = Ending.RECOVERED
    # Its leading alarm, if that is a trouble of which the recipient has not heard. A pager opens an alert for it.
    new_trouble: Alarm | None = None
    # By team, why it could not be told, so that this recipient is told in its place.
    unreached: Mapping[str, str] = field(default_factory=dict)
    # If what kept coming back has now stayed, since when.
    stayed_since: datetime | None = None


def worst(alarms: list[Alarm]) -> Severity:
    return max({alarm.severity for alarm in alarms}, key=lambda severity: severity.rank)
