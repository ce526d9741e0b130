"""A trouble that comes back while its incident is open is no news, unless it stays or has changed."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import product

from msgspec.structs import replace

from alerts.deciding.interests import Interest
from alerts.deciding.recurrence import longest_gap_for
from alerts.deciding.state import Alarm, Course, Incident, Notice
from alerts.deciding.timing import Terms, is_confirmed_at
from health.findings import Severity

# A return stays once it has lasted twice as long as any before it, within these limits.
_SOONEST_STAY, _LATEST_STAY = timedelta(minutes=10), timedelta(hours=1)


def follow_returns(incident: Incident, live: list[Alarm], terms: Terms) -> None:
    """By namespace and severity, so that neither a silence nor a warning that is left hides what happens."""
    present = {(alarm.namespace or alarm.backed_by, alarm.severity) for alarm in live if not alarm.is_past_event}
    for notice in incident.notices.values():
        if notice.lasting and notice.teams and (notice.severity is Severity.CRITICAL or _is_held(incident, notice)):
            severities = {notice.severity, Severity.CRITICAL}
            is_there = not present.isdisjoint(product(notice.teams, severities))
            notice.course = _next_course(notice, terms, is_there=is_there)


def _is_held(incident: Incident, notice: Notice) -> bool:
    return bool(longest_gap_for(incident, notice))


def _next_course(notice: Notice, terms: Terms, *, is_there: bool) -> Course:
    course = notice.course
    if course.away_since is None:
        return course if is_there else replace(course, away_since=terms.now)
    if not is_there:
        return course
    if terms.now - course.away_since < terms.settings.resolve_after:
        return replace(course, away_since=None)
    lasted = course.away_since - (course.back_at or notice.began_at)
    return replace(course, away_since=None, back_at=terms.now, longest=max(course.longest, lasted))


def learn_what_was_told(interest: Interest, notice: Notice) -> None:
    """What joins before it has been away belongs to the time that they were told of."""
    if _is_held(interest.incident, notice) and not (notice.course.away_since or notice.course.is_back_after(notice.at)):
        known = {*notice.course.known, *(notice.down or ()), *(alarm.cause for alarm in interest.alarms)}
        notice.course = replace(notice.course, known=tuple(sorted(known)))


def is_back_for_another_reason(alarm: Alarm, notice: Notice) -> bool:
    course = notice.course
    return bool(course.known) and course.is_back_after(notice.at) and not is_in_sorted(alarm.cause, course.known)


def is_in_sorted(wanted: str, names: Sequence[str]) -> bool:
    place = bisect_left(names, wanted)
    return place < len(names) and names[place] == wanted


def stayed_since(interest: Interest, notice: Notice, terms: Terms) -> datetime | None:
    """When it came back, if it has stayed since and nobody has taken that on."""
    course, board = notice.course, interest.board
    since = course.back_at
    if since is None or course.away_since or not course.is_back_after(course.woken_at):
        return None
    if any(each.at >= since and each.covers(notice) for each in board.acknowledged.get(interest.incident.id, ())):
        return None
    stays_after = min(max(_SOONEST_STAY, 2 * course.longest), _LATEST_STAY)
    return since if is_confirmed_at(board, since + stays_after, terms) else None
