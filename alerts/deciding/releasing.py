"""End an incident for one recipient while it goes on for others: their part has recovered, or has changed team."""

from collections.abc import Iterator, Sequence

from alerts.deciding.ending import CHOSEN_ENDINGS, ending_of, has_stayed_quiet, quiet_needed
from alerts.deciding.interests import concerned_with, interests_in, teams_in
from alerts.deciding.matching import Recipients
from alerts.deciding.state import Alarm, Board, Entry, Incident, Notice, Reason
from alerts.deciding.timing import Terms
from health.engine.endings import CONFIRM_WITHIN, Ending


def release_recipients(boards: Sequence[Board], terms: Terms) -> list[Entry]:
    routed = Recipients(terms.routes)
    return [
        entry
        for board in boards
        for incident_id, live in board.alarms_by_incident().items()
        if board.incidents[incident_id].notices and not board.incidents[incident_id].quiet_since
        for entry in _released_from(board.incidents[incident_id], live, routed, board, terms)
    ]


def _released_from(
    incident: Incident, live: list[Alarm], routed: Recipients, board: Board, terms: Terms
) -> Iterator[Entry]:
    teams, concerned = teams_in(live), None
    for recipient, notice in list(incident.notices.items()):
        moved = {namespace for namespace, team in notice.teams.items() if teams.get(namespace, team) != team}
        if not moved and notice.finding_id not in board.ends:
            notice.quiet_since = None
            continue
        concerned = _concerned(incident, live, board, terms) if concerned is None else concerned
        if recipient in concerned or recipient not in routed:
            notice.quiet_since = None
            _forget(moved, notice, recipient, live, board, terms)
            continue
        ending = Ending.REASSIGNED if moved else _ending_of_their_part(incident, notice, board, terms)
        if ending is not None:
            del incident.notices[recipient]
            incident.former_notices = incident.former_notices | ({} if moved else {recipient: notice})
            # If their part fails again, that is news.
            taken = board.acknowledged.get(incident.id, [])
            board.acknowledged[incident.id] = [each for each in taken if not (each.namespaces and each.covers(notice))]
            reason = Reason.CLOSED if ending else Reason.RESOLVED
            yield Entry(recipient, reason, board.cluster, incident, notice, notice.version, ending=ending)


def _concerned(incident: Incident, live: list[Alarm], board: Board, terms: Terms) -> set[str]:
    """With those who stand in for a team that can't be reached."""
    interests = interests_in(incident, live, board, terms) if terms.undelivered else ()
    return concerned_with(live, board, terms) | {each.recipient for each in interests}


def _forget(moved: set[str], notice: Notice, recipient: str, live: list[Alarm], board: Board, terms: Terms) -> None:
    """They still have a part in it, and their later messages must not name a namespace that is no longer theirs."""
    for namespace in moved:
        del notice.teams[namespace]
        its_alarms = [alarm for alarm in live if namespace in (alarm.namespace, alarm.backed_by)]
        if notice.namespaces and recipient not in concerned_with(its_alarms, board, terms):
            notice.namespaces = [each for each in notice.namespaces if each != namespace] or notice.namespaces


def _ending_of_their_part(incident: Incident, notice: Notice, board: Board, terms: Terms) -> Ending | None:
    """None while it is not sure. Then they hear of its end when the others do."""
    end = board.ends.get(notice.finding_id)
    if end is None or not notice.lasting:
        return None
    if end.ending is Ending.SUPERSEDED:
        # The alarm that took over is forgotten before they are told, so the notice goes by that one from now on.
        later = (
            each for each, its in board.ends.items() if its.subject == end.subject and its.ending is not end.ending
        )
        notice.finding_id = next(later, notice.finding_id)
    ending = ending_of(board, notice.finding_id, ())
    since = notice.quiet_since = notice.quiet_since or terms.now
    if ending is Ending.UNCONFIRMED and terms.now < since + CONFIRM_WITHIN:
        # A confirmation adds no version of a finding, so nothing else would bring a new decision.
        board.wake(terms.now + terms.poll_interval)
    if ending and ending not in CHOSEN_ENDINGS:
        return None
    needed = quiet_needed(incident, ending, terms)
    # Whoever has the cause is told what it cost, so its symptoms get some time to clear as well.
    needed = needed if notice.namespaces is not None else max(needed, CONFIRM_WITHIN)
    return ending if has_stayed_quiet(board, since + needed, terms) else None
