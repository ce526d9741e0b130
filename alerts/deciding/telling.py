"""Decide who is due a message about an open incident: a first one, a follow-up as it got worse, or a reminder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from alerts.deciding.interests import Interest, audible_among, interests_in
from alerts.deciding.state import Alarm, Board, Entry, Incident, Notice, Reason, Standing, worst
from alerts.deciding.timing import Onset, Terms, all_have_company
from health.findings import Severity
from health.rules.nodes.running_out import RUNNING_OUT


@dataclass(frozen=True, slots=True)
class _News:
    interest: Interest
    reason: Reason
    due_at: datetime
    onset: Onset


def tell(boards: Sequence[Board], terms: Terms) -> list[Entry]:
    news: defaultdict[str, list[_News]] = defaultdict(list)
    for board in boards:
        for incident_id, live in board.alarms_by_incident().items():
            incident, audible = board.incidents[incident_id], audible_among(live, board, terms)
            interests = interests_in(incident, audible, board, terms)
            if live and incident.standing is not Standing.TOLD:
                incident.standing = _standing(incident, interests, audible, terms)
            for interest in interests:
                _follow_the_root(interest)
                if item := _within_hours(_news_for(interest, terms), terms.now):
                    news[interest.recipient].append(item)
    entries, untold = [], set()
    for items in news.values():
        going, staying = _split(items, terms)
        entries += [_record(item, terms.now) for item in going]
        untold |= {item.interest.incident.id for item in staying if item.reason is not Reason.REPEAT}
    for board in boards:
        _spend_events(board, untold, terms)
        entries += _acknowledgements(board, terms)
    return entries


def _acknowledgements(board: Board, terms: Terms) -> Iterator[Entry]:
    for incident_id in board.acknowledged:
        incident = board.incidents[incident_id]
        for recipient, notice in incident.notices.items():
            is_due = recipient in terms.acknowledging and not notice.is_acknowledged
            if is_due and board.is_acknowledged(incident, notice):
                notice.is_acknowledged = True
                yield Entry(recipient, Reason.ACKNOWLEDGED, board.cluster, incident, notice, notice.version)


def _standing(incident: Incident, interests: list[Interest], audible: list[Alarm], terms: Terms) -> Standing:
    if incident.notices:
        return Standing.TOLD
    if not interests:
        return Standing.NO_ROUTE if audible else Standing.SILENCED
    is_held = all(_held_until(each, terms.now) for each in interests)
    return Standing.OUT_OF_HOURS if is_held else Standing.WAITING


def _held_until(interest: Interest, now: datetime) -> datetime | None:
    """None if it may be told now."""
    if not any(route.hours for route in interest.routes) or worst(interest.alarms) is Severity.CRITICAL:
        return None
    opening = interest.takes_warnings_at(now)
    return opening if opening > now else None


def _within_hours(item: _News | None, now: datetime) -> _News | None:
    if item is None or (until := _held_until(item.interest, now)) is None:
        return item
    # By then, a past event from which all has recovered is no news.
    is_over = all(alarm.has_recovered for alarm in item.interest.alarms)
    return None if is_over else replace(item, due_at=max(item.due_at, until))


def _follow_the_root(interest: Interest) -> None:
    """If the mailed alarm turns out to be a symptom, point its notice at the root, so that "Resolved" names that."""
    notice = interest.incident.notices.get(interest.recipient)
    if notice and (told := interest.board.alarms.get(notice.finding_id)):
        for root in interest.board.roots_of(told):
            if not root.is_past_event and any(root is alarm for alarm in interest.alarms):
                notice.finding_id, notice.version = root.id, root.version


def _news_for(interest: Interest, terms: Terms) -> _News | None:
    board, settings = interest.board, terms.settings
    notice = interest.incident.notices.get(interest.recipient)
    if notice and notice.down is None:
        notice.down = _down_in(interest)
    if notice and notice.is_inherited and (root := _root_worth_telling(interest, notice)):
        return _News(interest, Reason.OPENED, _end_of_wait(interest, root, terms), Onset(root.rule, root.since))
    unheard = [alarm for alarm in interest.alarms if notice is None or _is_worse(alarm, notice)]
    if unheard:
        first = min(unheard, key=lambda alarm: (board.members[alarm.id].waiting_since, alarm.since))
        due_at, onset = _end_of_wait(interest, first, terms), Onset(first.rule, first.since)
        if notice is None:
            return _News(interest, Reason.OPENED, due_at, onset)
        if set(interest.route_names) <= set(notice.routes):
            due_at = max(due_at, notice.at + settings.follow_up_after)
        return _News(interest, Reason.WORSE, due_at, onset)
    is_critical = any(alarm.severity is Severity.CRITICAL and not alarm.is_past_event for alarm in interest.alarms)
    if notice and is_critical and settings.repeat_every and not board.is_acknowledged(interest.incident, notice):
        return _News(interest, Reason.REPEAT, notice.at + settings.repeat_every, Onset("", notice.at))
    return None


def _root_worth_telling(interest: Interest, notice: Notice) -> Alarm | None:
    """The incident's leading alarm, if it is a critical one on a node or zone, or has spread to more workloads.

    Such a root has its own remedy, so it gets its own mail even if one of its symptoms was mailed first.
    """
    lead = next((alarm for alarm in interest.alarms if alarm.id == interest.incident.finding_id), None)
    if lead is None:
        return None
    is_grave = lead.severity is Severity.CRITICAL and not lead.namespace
    return lead if is_grave or _workload_count(interest) > notice.workload_count else None


def _workload_count(interest: Interest) -> int:
    return max(len({alarm.workload for alarm in interest.alarms if alarm.workload}), 1)


def _down_in(interest: Interest) -> list[str]:
    """The workloads that a message would now give as down."""
    outages = {str(alarm.ref) for alarm in interest.alarms if alarm.is_outage}
    down = outages.union(*(map(str, alarm.facts.down) for alarm in interest.alarms))
    return sorted(each for each in down if interest.namespaces is None or each.split("/")[1] in interest.namespaces)


def _is_worse(alarm: Alarm, notice: Notice) -> bool:
    is_graver = alarm.severity.rank > notice.severity.rank
    is_new_outage = alarm.is_outage and str(alarm.ref) not in (notice.down or ())
    has_come_true = notice.was_foreseen and alarm.rule != RUNNING_OUT.id
    return is_graver or is_new_outage or has_come_true or not (notice.lasting or alarm.is_past_event)


def _end_of_wait(interest: Interest, alarm: Alarm, terms: Terms) -> datetime:
    """When the alarm has lasted long enough to be mailed.

    If a poll is about to finish, wait for that too. It may clear the alarm, or make it critical, which saves a
    follow-up mail.
    """
    board = interest.board
    began_at = board.members[alarm.id].waiting_since
    # It may clear within each wait, and yet be down half the night.
    if interest.incident.longest_gap and alarm.severity is Severity.CRITICAL:
        return began_at
    end = began_at + terms.settings.wait
    if terms.now < end or not terms.settings.wait or board.has_poll_from(end - terms.poll_slack):
        return end
    return end + terms.poll_slack


def _split(items: list[_News], terms: Terms) -> tuple[list[_News], list[_News]]:
    """Split one recipient's news into what is sent now and what waits, either for its time or to share a mail."""
    due = [item for item in items if item.due_at <= terms.now]
    later = [item for item in items if item.due_at > terms.now]
    for item in later:
        item.interest.board.wake(item.due_at)
    if not due:
        return [], later
    limit = min(item.due_at for item in due) + terms.settings.wait
    soon = [item for item in later if item.reason is Reason.OPENED and item.due_at <= limit]
    if not all_have_company([item.onset for item in due], [item.onset for item in soon], terms.settings.gather):
        return due, later
    next_due_at = min(item.due_at for item in soon)
    for item in due:
        item.interest.board.wake(next_due_at)
    return [], items


def _record(item: _News, now: datetime) -> Entry:
    interest, board, incident = item.interest, item.interest.board, item.interest.incident
    alarms = sorted(interest.alarms, key=board.precedence)
    # A follow-up starts with the alarm that got worse, because the recipient already knows about the root.
    earlier, lead = incident.notices.get(interest.recipient), alarms[0]
    if earlier and item.reason is Reason.WORSE:
        lead = max(alarms, key=lambda alarm: (_is_worse(alarm, earlier), alarm.severity.rank))
    others = [alarm for alarm in alarms if alarm is not lead]
    lasting = next((alarm for alarm in alarms if not alarm.is_past_event), None)
    notice = incident.notices[interest.recipient] = Notice(
        at=now,
        severity=worst(alarms),
        routes=interest.route_names,
        lasting=lasting is not None or (earlier is not None and earlier.lasting),
        finding_id=(lasting or lead).id,
        version=(lasting or lead).version,
        thread=earlier.thread if earlier else [],
        workload_count=_workload_count(interest),
        down=_down_in(interest),
        namespaces=interest.namespaces,
        teams=interest.teams,
        severity_at=earlier.severity_at if earlier and earlier.severity is worst(alarms) else now,
        was_foreseen=all(alarm.rule == RUNNING_OUT.id for alarm in interest.alarms),
    )
    incident.standing = Standing.TOLD
    # Decide again at once, so that the reminder and follow-up timers are set from this message.
    board.wake(now)
    roots = board.roots_of(lead)
    is_new = earlier is None or item.reason is Reason.OPENED or (notice.lasting and not earlier.lasting)
    new = lead if is_new else None
    told = (interest.recipient, item.reason, board.cluster, incident, notice, lead.version, others, roots)
    return Entry(*told, new_trouble=new, unreached=interest.unreached)


def _spend_events(board: Board, untold: set[str], terms: Terms) -> None:
    """Mark past events, such as evictions, as dealt with.

    They never clear by themselves. One is dealt with when no message about its incident is still pending, and either
    the incident was announced or the event's wait is over.
    """
    for member in board.members.values():
        if member.is_event and member.gone_at is None and member.incident_id not in untold:
            end = member.waiting_since + terms.settings.wait
            is_told = bool(board.incidents[member.incident_id or ""].notices)
            if is_told or end <= terms.now:
                member.gone_at = end = terms.now
            board.wake(end)
