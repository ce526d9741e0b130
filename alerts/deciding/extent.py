"""Which downtime is an incident's own, and when the incident really began and ended."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from alerts.deciding.state import Alarm, AlarmEnd, Board, Incident, Member, Outages, Stint
from store.our_clock import was_set_back

# A fault can be far older than the poll that first saw it. An incident goes back no further than this.
LONGEST_PROLOGUE = timedelta(hours=1)
# An alarm about downtime waits a little, to see that what is back stays up.
_LONGEST_DOUBT = timedelta(minutes=5)


def follow_groups(board: Board, live: dict[str, list[Alarm]], now: datetime) -> None:
    """Give each group that has an alarm to the incident that took it up last."""
    members: defaultdict[str, defaultdict[str, list[Member]]] = defaultdict(lambda: defaultdict(list))
    for incident_id, alarms in live.items():
        for alarm in alarms:
            members[alarm.group][incident_id].append(board.members[alarm.id])
    held = stints_held(board)
    for group, by_incident in members.items():
        incident = max((board.incidents[each] for each in by_incident), key=lambda each: (each.opened_at, each.id))
        earlier, stint = held.get(group, (None, None))
        if earlier is incident:
            continue
        since = max(min(_began_at(member, board, now) for member in by_incident[incident.id]), board.stints_from)
        if earlier and stint:
            earlier.stints = [each for each in earlier.stints if each is not stint]
            if earlier.group == group and earlier.notices and since > stint.since:
                # It fails anew, while what it left behind the last time keeps that incident open.
                earlier.stints.append(Stint(group, stint.since, since))
            else:
                since = min(since, stint.since)
        incident.stints = [*incident.stints, Stint(group, since)]


def _began_at(member: Member, board: Board, now: datetime) -> datetime:
    """Spells are blamed at the polls' times, which stay ahead of our clock if that is set back."""
    began_at = board.alarms[member.finding_id].began_at
    return began_at if was_set_back(began_at, now) else member.waiting_since


def ended(stints: list[Stint], board: Board, now: datetime) -> list[Stint]:
    until = max(now, board.findings_changed_at or now)
    return [replace(stint, until=stint.until or until) for stint in stints]


def stints_held(board: Board) -> dict[str, tuple[Incident, Stint]]:
    """By group."""
    open_ones = (incident for incident in board.incidents.values() if incident.ended_at is None)
    return {stint.group: (each, stint) for each in open_ones for stint in each.stints if stint.until is None}


def hand_over(source: Incident, target: Incident, board: Board, now: datetime) -> None:
    """For an incident that has turned out to be part of another. It keeps what it had until now, for a rewind."""
    target.stints, source.stints = [*target.stints, *source.stints], ended(source.stints, board, now)


def beginning_of(opened_at: datetime, *moments: datetime | None) -> datetime:
    return max(min([opened_at, *filter(None, moments)]), opened_at - LONGEST_PROLOGUE)


def outages_of(incident: Incident, board: Board) -> list[Outages]:
    """Known only once its leading alarm has gone."""
    return [
        each for stint in incident.stints for each in board.outages.get(stint.group, ()) if stint.has(each.blamed_at)
    ]


def is_lasting(outages: Iterable[Outages]) -> bool:
    return any(each.last is None for each in outages)


def end_of(quiet_since: datetime, ends: Iterable[AlarmEnd], outages: Sequence[Outages]) -> datetime:
    """An alarm ends with the poll that sees it well. The ledger knows when that really was."""
    if not outages or is_lasting(outages):
        return min(quiet_since, max((end.at or quiet_since for end in ends), default=quiet_since))
    seen_at = max(each.closed_at for each in outages if each.closed_at)
    own_ends = (
        min(end.at or quiet_since, quiet_since)
        for end in ends
        if (end.at or quiet_since) > seen_at + (_LONGEST_DOUBT if end.is_about_downtime else timedelta())
    )
    return max(*own_ends, *(each.last for each in outages if each.last), *(each.first for each in outages))
