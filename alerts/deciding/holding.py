"""Warnings wait for a route's hours."""

from dataclasses import replace
from datetime import datetime, timedelta

from alerts.deciding.interests import Interest, interests_in
from alerts.deciding.matching import with_teams_copies
from alerts.deciding.news import News
from alerts.deciding.state import Alarm, Board, Incident, worst
from alerts.deciding.timing import Terms
from health.findings import Severity

# A past event that nobody is to hear of is dealt with this soon after its wait.
_SPENT_WITHIN = timedelta(minutes=1)


def held_until(interest: Interest, now: datetime) -> datetime | None:
    """None if it may be told now."""
    if not any(route.hours for route in interest.routes) or worst(interest.alarms) is Severity.CRITICAL:
        return None
    opening = interest.takes_warnings_at(now)
    return opening if opening > now else None


def within_hours(item: News | None, now: datetime) -> News | None:
    if item is None or (until := held_until(item.interest, now)) is None:
        return item
    # By then, a past event from which all has recovered is no news.
    is_over = all(alarm.has_recovered for alarm in item.interest.alarms)
    return None if is_over else replace(item, due_at=max(item.due_at, until))


def openings_awaited_in_silence(
    incident: Incident, live: list[Alarm], audible: list[Alarm], board: Board, terms: Terms
) -> list[datetime]:
    """A past event that was waiting for a route's hours when a silence began is still told if that ends first."""
    if not terms.silences:
        return []
    heard, before = {alarm.id for alarm in audible}, terms.now - terms.settings.wait - _SPENT_WITHIN
    events = (alarm for alarm in live if alarm.is_past_event and not alarm.has_recovered and alarm.id not in heard)
    waiting = [alarm for alarm in events if board.members[alarm.id].waiting_since < before]
    interests = interests_in(incident, with_teams_copies(waiting), board, terms) if waiting else ()
    untold = (each for each in interests if each.recipient not in incident.notices)
    return [opening for each in untold if (opening := held_until(each, terms.now))]
