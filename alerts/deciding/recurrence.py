"""An incident that keeps coming back stays open through its gaps, so that people hear of it once."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from alerts.deciding.state import EarlierIncident, Incident
from health.downtime.spells import RECURS_AT, RECURS_WITHIN

REMEMBERED_FOR = timedelta(days=7)
_SHORTEST_GAP = timedelta(seconds=1)


def recall(incident: Incident, earlier: Sequence[EarlierIncident]) -> None:
    """For one that has just opened."""
    incident.earlier = [each.id for each in earlier]
    since, next_began_at = incident.opened_at - RECURS_WITHIN, incident.opened_at
    count, gaps = 1, [_SHORTEST_GAP]
    for each in earlier:
        if each.times[-1] >= since:
            count += sum(at >= since for at in each.times)
            gaps += [next_began_at - each.ended_at, each.longest_gap]
            next_began_at = each.times[0]
    if count >= RECURS_AT:
        incident.longest_gap = max(gaps)


def note_return(incident: Incident, now: datetime) -> None:
    """For one that has alarms. A gap that is too long to count as recurring must not double the next wait."""
    if incident.longest_gap and incident.quiet_since:
        incident.returns = [*incident.returns, now]
        incident.longest_gap = max(incident.longest_gap, min(now - incident.quiet_since, RECURS_WITHIN))


def held_open_for(longest_gap: timedelta) -> timedelta:
    return 2 * longest_gap
