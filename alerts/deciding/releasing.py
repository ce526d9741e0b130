"""End an incident for one recipient while it goes on for others: their part has recovered, or has changed team."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache

from alerts.deciding.ending import CHOSEN_ENDINGS, ending_of, is_out_of_sight, quiet_needed
from alerts.deciding.interests import concerned_with, interests_in, is_left_behind, teams_in
from alerts.deciding.matching import Recipients, with_teams_copies
from alerts.deciding.recurrence import end_episode, longest_gap_for
from alerts.deciding.state import Alarm, Board, Entry, Incident, Notice, Reason
from alerts.deciding.timing import Terms, is_confirmed_at
from health.engine.endings import CONFIRM_WITHIN, Ending


class _Ends:
    """The ids of a board's ended alarms, so that no team goes through those of all others."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.by_subject: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
        for finding_id, end in board.ends.items():
            self.by_subject[end.subject].append(finding_id)
        self.unseen = [finding_id for finding_id, end in board.ends.items() if is_out_of_sight(end)]


def release_recipients(boards: Sequence[Board], terms: Terms) -> list[Entry]:
    routed = Recipients(terms.routes)
    entries: list[Entry] = []
    for board in boards:
        ends = _Ends(board)
        for incident_id, live in board.alarms_by_incident().items():
            if board.incidents[incident_id].notices:
                entries += _released_from(board.incidents[incident_id], live, routed, ends, terms)
    return entries


def _released_from(
    incident: Incident, live: list[Alarm], routed: Recipients, ends: _Ends, terms: Terms
) -> Iterator[Entry]:
    board, teams = ends.board, teams_in(live)
    concerned = cache(lambda: _concerned(incident, live, board, terms))
    taken = cache(lambda: _taken(incident, live, board, terms))
    for recipient, notice in list(incident.notices.items()):
        # They hear of its end with everybody else, unless it is held open for returns that have not been theirs.
        if incident.quiet_since and not (incident.longest_gap and notice.part):
            continue
        moved = {namespace for namespace, team in notice.teams.items() if teams.get(namespace, team) != team}
        if not moved and notice.finding_id not in board.ends:
            _go_on(incident, notice, terms.now)
            continue
        if moved:
            _void_acknowledgements_for(moved, incident, board)
        theirs = concerned().get(recipient, [])
        # A team that was told of an outage hears of its end, whatever else the cause has left.
        is_over_with_outage = bool(notice.part and notice.down and not moved)
        if is_over_with_outage:
            theirs = [alarm for alarm in theirs if not is_left_behind(alarm)]
        if theirs and (not is_over_with_outage or recipient in taken()):
            _go_on(incident, notice, terms.now)
            _forget(moved, notice, theirs, board)
        elif routed.include(recipient, notice):
            # Whoever has the cause is told what it cost, so its symptoms get some time to clear, as lesser alarms do.
            least = CONFIRM_WITHIN if theirs or notice.namespaces is None else timedelta()
            ending = Ending.REASSIGNED if moved else _ending_of_their_part(incident, notice, least, ends, terms)
            if ending is not None:
                yield _release(incident, recipient, ending, board, terms.now)


def _go_on(incident: Incident, notice: Notice, now: datetime) -> None:
    if notice.quiet_since and notice.part and longest_gap_for(incident, notice):
        end_episode(incident, notice, notice.quiet_since)
        notice.since = now
    notice.quiet_since = None


def _release(incident: Incident, recipient: str, ending: Ending, board: Board, now: datetime) -> Entry:
    notice = incident.notices.pop(recipient)
    if ending is not Ending.REASSIGNED:
        incident.former_notices[recipient] = notice
        end_episode(incident, notice, notice.quiet_since or now)
    # If their part fails again, that is news.
    board.void_acknowledgements(incident, lambda each: bool(each.namespaces) and each.covers(notice))
    reason = Reason.CLOSED if ending else Reason.RESOLVED
    return Entry(recipient, reason, board.cluster, incident, notice, notice.version, ending=ending)


def _void_acknowledgements_for(namespaces: set[str], incident: Incident, board: Board) -> None:
    board.void_acknowledgements(incident, lambda each: not namespaces.isdisjoint(each.namespaces or ()))


def _taken(incident: Incident, live: list[Alarm], board: Board, terms: Terms) -> set[str]:
    """The recipients for whom some alarm is grave enough, even if it is silenced."""
    alarms = [alarm for alarm in live if not is_left_behind(alarm)]
    return {each.recipient for each in interests_in(incident, with_teams_copies(alarms), board, terms)}


def _concerned(incident: Incident, live: list[Alarm], board: Board, terms: Terms) -> dict[str, list[Alarm]]:
    """With those who stand in for a team that can't be reached."""
    interests = interests_in(incident, live, board, terms) if terms.undelivered else ()
    return {each.recipient: each.alarms for each in interests} | concerned_with(live, board, terms)


def _forget(moved: set[str], notice: Notice, theirs: list[Alarm], board: Board) -> None:
    """They still have a part in it, and their later messages must not be about a namespace that is no longer theirs."""
    if not moved:
        return
    kept = teams_in(theirs)
    notice.teams = {namespace: team for namespace, team in notice.teams.items() if namespace not in moved} | kept
    if notice.namespaces:
        notice.namespaces = sorted(set(notice.namespaces) - moved | kept.keys())
    if notice.finding_id not in {alarm.id for alarm in theirs}:
        lead = board.lead_of(theirs)
        notice.finding_id, notice.version = lead.id, lead.version


def _ending_of_their_part(
    incident: Incident, notice: Notice, least: timedelta, ends: _Ends, terms: Terms
) -> Ending | None:
    """None while it is not sure. Then they hear of its end when the others do."""
    board = ends.board
    lead = board.members.get(notice.finding_id)
    has_vanished = lead is not None and lead.is_event
    if notice.finding_id not in board.ends or not notice.lasting or has_vanished:
        return None
    since = notice.quiet_since = notice.quiet_since or terms.now
    # Their other alarms are forgotten before they are told, so the notice goes by the one that decides from now on.
    notice.finding_id = _deciding_alarm(incident, notice, since, ends)
    ending = ending_of(board, notice.finding_id, ())
    if ending is Ending.UNCONFIRMED and terms.now < since + CONFIRM_WITHIN:
        # A confirmation adds no version of a finding, so nothing else would bring a new decision.
        board.wake(terms.now + terms.poll_interval)
    if ending and ending not in CHOSEN_ENDINGS:
        return None
    needed = max(least, quiet_needed(longest_gap_for(incident, notice), ending, terms))
    return ending if is_confirmed_at(board, since + needed, terms) else None


def _deciding_alarm(incident: Incident, notice: Notice, quiet_since: datetime, ends: _Ends) -> str:
    """The id of the one whose ending is that of their part, as in `ending_of`."""
    board, finding_id = ends.board, notice.finding_id
    end = board.ends[finding_id]
    if end.ending is Ending.SUPERSEDED:
        later = (pk for pk in ends.by_subject[end.subject] if board.ends[pk].ending is not end.ending)
        finding_id = next(later, finding_id)
    if board.ends[finding_id].ending is not Ending.RECOVERED:
        return finding_id
    unseen = (pk for pk in ends.unseen if board.ends[pk].subject[1] in notice.teams)
    members = (member for pk in unseen if (member := board.members.get(pk)) and member.incident_id == incident.id)
    return next((each.finding_id for each in members if each.gone_at and each.gone_at >= quiet_since), finding_id)
