"""End the incidents whose alarms have stayed clear, and tell the recipients who were told of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from alerts.deciding.extent import beginning_of, end_of, ended, is_lasting, outages_of
from alerts.deciding.matching import Recipients
from alerts.deciding.recurrence import end_episode, held_open_for
from alerts.deciding.state import AlarmEnd, Board, Entry, Incident, Reason, Standing
from alerts.deciding.timing import Onset, Terms, all_have_company, is_confirmed_at
from health.engine.endings import CONFIRM_WITHIN, Ending

Quiet = tuple[Board, Incident, Onset]
# Nothing recovered, and nobody chose to end it.
_UNMENDED = (Ending.EXPIRED, Ending.UNCONFIRMED, Ending.UNKNOWN, Ending.CLUSTER_REPLACED)
# Someone has put an end to it, so it will not come back by itself.
CHOSEN_ENDINGS = (
    *(Ending.TURNED_OFF, Ending.IGNORED, Ending.RECONFIGURED, Ending.OUT_OF_SCOPE),
    *(Ending.DELETED, Ending.SCALED_TO_ZERO, Ending.SUSPENDED),
)


def end_incidents(boards: Sequence[Board], terms: Terms) -> list[Entry]:
    recovered: list[Quiet] = []
    recovering: list[Onset] = []
    entries: list[Entry] = []
    last_alarms = {board.cluster: _last_alarms(board) for board in boards}
    for board in boards:
        for incident in board.incidents.values():
            if incident.quiet_since is None or incident.ended_at:
                continue
            onset, ends = Onset(incident.rule, incident.quiet_since), last_alarms[board.cluster][incident.id]
            ending = ending_of(board, incident.finding_id, ends)
            if _awaits_its_workloads(board, incident, incident.quiet_since, ends, terms):
                continue
            quiet_until = incident.quiet_since + quiet_needed(incident.longest_gap, ending, terms)
            if not any(notice.lasting for notice in incident.notices.values()):
                _end_without_a_word(board, incident, incident.quiet_since, ends, terms)
                entries += _closing_entries(board, incident, (), terms) if incident.ended_at else ()
            elif not is_confirmed_at(board, quiet_until, terms):
                recovering.append(onset)
            elif not _awaits_confirmation(board, incident, incident.quiet_since, ends, terms):
                recovered.append((board, incident, onset))
    if recovered and not _waits_for_siblings(recovered, recovering, terms):
        for board, incident, _ in recovered:
            ends = last_alarms[board.cluster][incident.id]
            entries += _closing_entries(board, incident, ends, terms)
            _close(board, incident, ends, terms.now)
    for board in boards:
        _release_members(board, terms.now)
    return entries


def _last_alarms(board: Board) -> defaultdict[str, list[AlarmEnd]]:
    """By incident, how the alarms ended that kept it open to the last."""
    ends = defaultdict(list)
    for member in board.members.values():
        incident = board.incidents.get(member.incident_id or "")
        is_last = incident and incident.quiet_since and member.gone_at and member.gone_at >= incident.quiet_since
        if incident and is_last and not member.is_event and member.finding_id in board.ends:
            ends[incident.id].append(board.ends[member.finding_id])
    return ends


def ending_of(board: Board, lead_id: str, last: Sequence[AlarmEnd]) -> Ending:
    """It has recovered only if its leading alarm was seen well, and none of its last alarms ended unseen."""
    unseen = (end.ending for end in last if is_out_of_sight(end))
    return _ending_of_lead(board, lead_id, last) or next(unseen, Ending.RECOVERED)


def is_out_of_sight(end: AlarmEnd) -> bool:
    # A symptom that drops to info is still in sight.
    return end.ending.is_unseen and end.ending is not Ending.LOWERED


def _ending_of_lead(board: Board, finding_id: str, last: Sequence[AlarmEnd]) -> Ending:
    if end := board.ends.get(finding_id):
        if end.ending is not Ending.SUPERSEDED:
            return end.ending
        # It ended as the alarms did that took over, if they were in this incident.
        later = {each.ending for each in last if each.subject == end.subject} - {Ending.SUPERSEDED}
        unrecovered = (ending for ending in Ending if ending and ending in later)
        return next(unrecovered, Ending.RECOVERED) if later else Ending.SUPERSEDED
    alarm = board.alarms.get(finding_id)
    if alarm is None:
        return Ending.UNKNOWN
    if alarm.is_past_event:
        return Ending.DELETED if alarm.kind == "Node" else Ending.EXPIRED
    return Ending.SUPERSEDED


def _close(board: Board, incident: Incident, last: Sequence[AlarmEnd], now: datetime) -> None:
    incident.closed_at, incident.ending = now, ending_of(board, incident.finding_id, last).value
    outages = outages_of(incident, board)
    incident.began_at = beginning_of(incident.opened_at, incident.began_at, *(each.first for each in outages))
    # If it has waited in vain for its workloads, the time until now stays its own.
    has_waited = is_lasting(outages) and not incident.ending
    end = now if has_waited else end_of(incident.quiet_since or now, last, outages)
    incident.ended_at, incident.stints = max(incident.opened_at, min(now, end)), ended(incident.stints, board, now)
    for notice in incident.notices.values():
        end_episode(incident, notice, notice.quiet_since or incident.ended_at)


def _end_without_a_word(
    board: Board, incident: Incident, quiet_since: datetime, last: Sequence[AlarmEnd], terms: Terms
) -> None:
    # If evictions were mailed, the incident stays open for longer, so that further ones join it and send no new mail.
    needed = quiet_needed(incident.longest_gap, ending_of(board, incident.finding_id, last), terms)
    end = quiet_since + (max(needed, terms.settings.follow_up_after) if incident.notices else needed)
    if incident.standing in (Standing.WAITING, Standing.OUT_OF_HOURS):
        incident.standing = Standing.CLEARED
    if end <= terms.now:
        _close(board, incident, last, terms.now)
    else:
        board.wake(end)


def quiet_needed(longest_gap: timedelta, ending: Ending, terms: Terms) -> timedelta:
    """How long its alarms must stay clear."""
    held_for = timedelta() if ending in CHOSEN_ENDINGS else held_open_for(longest_gap)
    return max(terms.settings.resolve_after, held_for)


def _awaits_its_workloads(
    board: Board, incident: Incident, quiet_since: datetime, last: Sequence[AlarmEnd], terms: Terms
) -> bool:
    """Its alarms have recovered, but something that it took down is not back yet, as a rebooted node's pods aren't."""
    has_recovered = ending_of(board, incident.finding_id, last) is Ending.RECOVERED
    if not (has_recovered and is_lasting(outages_of(incident, board))) or terms.now >= quiet_since + CONFIRM_WITHIN:
        return False
    # The ledger adds no version of a finding, so nothing else would bring a new decision.
    board.wake(terms.now + terms.poll_interval / 2)
    return True


def _awaits_confirmation(
    board: Board, incident: Incident, quiet_since: datetime, last: Sequence[AlarmEnd], terms: Terms
) -> bool:
    """Its lead is no longer reported, and polls still look whether it works, as when a new pod is starting."""
    endings = (ending_of(board, notice.finding_id, last) for notice in incident.notices.values())
    if Ending.UNCONFIRMED not in endings or board.has_poll_from(quiet_since + CONFIRM_WITHIN):
        return False
    # A confirmation adds no version of a finding, so nothing else would bring a new decision.
    board.wake(terms.now + terms.poll_interval)
    return True


def _waits_for_siblings(recovered: list[Quiet], recovering: list[Onset], terms: Terms) -> bool:
    # Nodes that failed together come back at more scattered times, so recoveries get a wider window to share a mail.
    within = 3 * terms.settings.gather
    onsets = [onset for _, _, onset in recovered]
    limit = min(onset.at for onset in onsets) + terms.settings.resolve_after + within + terms.poll_slack
    if terms.now >= limit or not all_have_company(onsets, recovering, within):
        return False
    for board, _, _ in recovered:
        board.wake(limit)
    return True


def _closing_entries(board: Board, incident: Incident, last: Sequence[AlarmEnd], terms: Terms) -> Iterator[Entry]:
    recipients = Recipients(terms.routes)
    for recipient, notice in incident.notices.items():
        if not recipients.include(recipient, notice):
            # If its route comes back, it must not find us still repeating the alarm.
            yield Entry(recipient, Reason.UNTOLD, board.cluster, incident, notice, notice.version)
            continue
        lead, ending = board.members.get(notice.finding_id), ending_of(board, notice.finding_id, last)
        has_vanished = lead is not None and lead.is_event
        # A pager's only word for an end is "resolved", which is not true of these, nor of a past event.
        is_unmended = not notice.lasting or has_vanished or ending in _UNMENDED
        if is_unmended and recipient in terms.keeping_state:
            incident.left_open = [*incident.left_open, recipient]
            yield Entry(recipient, Reason.UNTOLD, board.cluster, incident, notice, notice.version)
        elif notice.lasting and lead and lead.event_version:
            yield Entry(recipient, Reason.VANISHED, board.cluster, incident, notice, lead.event_version)
        elif _has_moved_on(board, incident, recipient) and recipient not in terms.programs:
            yield Entry(recipient, Reason.UNTOLD, board.cluster, incident, notice, notice.version)
        elif notice.lasting and ending is not Ending.EXPIRED:
            reason = Reason.CLOSED if ending else Reason.RESOLVED
            yield Entry(recipient, reason, board.cluster, incident, notice, notice.version, ending=ending)


def _has_moved_on(board: Board, incident: Incident, recipient: str) -> bool:
    """Their alarm goes on in a later incident, of which they have been told. "Closed" would pass for its end."""
    alarm = board.members.get(incident.notices[recipient].finding_id)
    later = board.incidents.get(alarm.incident_id or "") if alarm and not alarm.gone_at else None
    return later is not None and later is not incident and recipient in later.notices


def last_words(board: Board, terms: Terms) -> Iterator[Entry]:
    """For a cluster that was removed. People are told nothing, but a pager would keep its alerts open for ever."""
    for incident in board.incidents.values():
        for recipient, notice in incident.notices.items():
            if recipient in terms.keeping_state:
                yield Entry(
                    recipient, Reason.CLOSED, board.cluster, incident, notice, notice.version, ending=Ending.UNWATCHED
                )


def _release_members(board: Board, now: datetime) -> None:
    for member in list(board.members.values()):
        if member.incident_id and board.incidents[member.incident_id].ended_at:
            member.incident_id = None
            if not member.is_event:
                del board.members[member.finding_id]
            elif member.gone_at is None:
                # This past event has not been announced yet. Decide again at once, which gives it a new incident.
                board.wake(now)
