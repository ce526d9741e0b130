"""An incident that keeps coming back stays open through its gaps, so that people hear of it once.

A team's part of someone else's incident has a history of its own: a node may fail five times and hit that team once.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from alerts.deciding.state import EarlierIncident, Episode, Incident, Notice
from health.downtime.spells import RECURS_AT, RECURS_WITHIN

REMEMBERED_FOR = timedelta(days=7)
_SHORTEST_GAP = timedelta(seconds=1)
_MOST_EPISODES = 20


def recall(incident: Incident, earlier: Sequence[EarlierIncident]) -> None:
    """For one that has just opened."""
    incident.earlier = [each.id for each in earlier]
    incident.longest_gap = _longest_gap(incident.opened_at, [(e.times, e.ended_at, e.longest_gap) for e in earlier])
    for part, episodes in earlier[0].episodes.items() if earlier else ():
        if recent := [each for each in episodes if incident.opened_at - each.ended_at < REMEMBERED_FOR]:
            incident.episodes[part] = recent


def episodes_before(incident: Incident, notice: Notice) -> list[Episode]:
    """The present one may be stored already, if another recipient has been told of its end."""
    return [each for each in incident.episodes.get(notice.part, ()) if each.ended_at <= notice.began_at]


def longest_gap_for(incident: Incident, notice: Notice) -> timedelta:
    if not notice.part:
        return incident.longest_gap
    earlier = [([each.began_at], each.ended_at, timedelta()) for each in episodes_before(incident, notice)]
    return _longest_gap(notice.began_at, earlier)


def _longest_gap(began_at: datetime, earlier: Sequence[tuple[list[datetime], datetime, timedelta]]) -> timedelta:
    """Zero unless it keeps coming back. Of each earlier one: when it began and came back, its end, its longest gap."""
    since, count, gaps = began_at - RECURS_WITHIN, 1, [_SHORTEST_GAP]
    for times, ended_at, own_gap in earlier:
        if times[-1] >= since:
            count += sum(at >= since for at in times)
            gaps += [began_at - ended_at, own_gap]
            began_at = times[0]
    return max(gaps) if count >= RECURS_AT else timedelta()


def note_return(incident: Incident, now: datetime) -> None:
    """For one that has alarms. A gap that is too long to count as recurring must not double the next wait."""
    if incident.quiet_since and incident.longest_gap:
        incident.returns = [*incident.returns, now]
        incident.longest_gap = max(incident.longest_gap, min(now - incident.quiet_since, RECURS_WITHIN))


def has_flickered(incident: Incident) -> bool:
    """Whether it has come back so often while open that waiting for it to clear makes no sense."""
    return len(incident.returns) + 1 >= RECURS_AT


def end_episode(incident: Incident, notice: Notice, at: datetime) -> None:
    earlier = episodes_before(incident, notice)
    if notice.part and len(earlier) == len(incident.episodes.get(notice.part, ())):
        incident.episodes[notice.part] = [Episode(notice.began_at, at), *earlier][:_MOST_EPISODES]


def held_open_for(longest_gap: timedelta) -> timedelta:
    return 2 * longest_gap
