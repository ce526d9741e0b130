"""Decide who is due a message about an open incident: a first one, a follow-up as it got worse, or a reminder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from alerts.deciding.matching import as_their_teams, is_silenced, takes
from alerts.deciding.state import Alarm, Board, Entry, Incident, Notice, Reason, Standing, worst
from alerts.deciding.timing import Onset, Terms, all_have_company
from health.findings import Severity
from health.rules.nodes.running_out import RUNNING_OUT
from store.config import Route


@dataclass(frozen=True, slots=True)
class _Interest:
    """The part of an incident that one recipient's routes match."""

    board: Board
    incident: Incident
    recipient: str
    alarms: list[Alarm]
    routes: list[str]
    namespaces: list[str] | None


@dataclass(frozen=True, slots=True)
class _News:
    interest: _Interest
    reason: Reason
    due_at: datetime
    onset: Onset


def tell(boards: Sequence[Board], terms: Terms) -> list[Entry]:
    news: defaultdict[str, list[_News]] = defaultdict(list)
    for board in boards:
        for incident_id, live in board.alarms_by_incident().items():
            for interest in _interests(board, board.incidents[incident_id], live, terms):
                _follow_the_root(interest)
                if item := _news_for(interest, terms):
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
    for incident_id, severity in board.acknowledged.items():
        incident = board.incidents[incident_id]
        for recipient, notice in incident.notices.items():
            if (
                recipient in terms.acknowledging
                and not notice.is_acknowledged
                and severity.rank >= notice.severity.rank
            ):
                notice.is_acknowledged = True
                yield Entry(recipient, Reason.ACKNOWLEDGED, board.cluster, incident, notice, notice.version)


def _interests(board: Board, incident: Incident, live: list[Alarm], terms: Terms) -> Iterator[_Interest]:
    """The alarms of an incident that each recipient's routes match.

    They are grouped by recipient and not by route, so that someone on two routes gets one mail.
    """
    alarms: defaultdict[str, dict[str, Alarm]] = defaultdict(dict)
    routes: defaultdict[str, list[Route]] = defaultdict(list)
    audible = [*live, *as_their_teams(live)]
    if terms.silences:
        audible = [a for a in audible if not is_silenced(terms.silences, board.cluster, a, board.roots_of(a))]
    for route in terms.routes:
        taken = (a for a in audible if takes(route, board.cluster, a, board.namespace_labels.get(a.namespace, {})))
        if matched := {alarm.id: board.alarms[alarm.id] for alarm in taken}:
            for recipient in route.recipients:
                alarms[recipient] |= matched
                routes[recipient].append(route)
    if incident.notices:
        incident.standing = Standing.TOLD
    elif live:
        incident.standing = Standing.WAITING if alarms else Standing.NO_ROUTE if audible else Standing.SILENCED
    for recipient, matched in alarms.items():
        is_a_teams = all(route.match.namespace or route.match.namespace_labels for route in routes[recipient])
        namespaces = sorted({alarm.namespace or alarm.backed_by for alarm in matched.values()}) if is_a_teams else None
        names = [route.name for route in routes[recipient]]
        yield _Interest(board, incident, recipient, list(matched.values()), names, namespaces)


def _follow_the_root(interest: _Interest) -> None:
    """If the mailed alarm turns out to be a symptom, point its notice at the root, so that "Resolved" names that."""
    notice = interest.incident.notices.get(interest.recipient)
    if notice and (told := interest.board.alarms.get(notice.finding_id)):
        for root in interest.board.roots_of(told):
            if not root.is_past_event and any(root is alarm for alarm in interest.alarms):
                notice.finding_id, notice.version = root.id, root.version


def _news_for(interest: _Interest, terms: Terms) -> _News | None:
    board, settings = interest.board, terms.settings
    notice = interest.incident.notices.get(interest.recipient)
    if notice and notice.down is None:
        notice.down = _down_in(interest)
    if notice and notice.is_inherited and (root := _root_worth_telling(interest, notice)):
        return _News(interest, Reason.OPENED, _end_of_wait(board, root, terms), Onset(root.rule, root.since))
    unheard = [alarm for alarm in interest.alarms if notice is None or _is_worse(alarm, notice)]
    if unheard:
        first = min(unheard, key=lambda alarm: (board.members[alarm.id].waiting_since, alarm.since))
        due_at, onset = _end_of_wait(board, first, terms), Onset(first.rule, first.since)
        if notice is None:
            return _News(interest, Reason.OPENED, due_at, onset)
        if set(interest.routes) <= set(notice.routes):
            due_at = max(due_at, notice.at + settings.follow_up_after)
        return _News(interest, Reason.WORSE, due_at, onset)
    is_critical = any(alarm.severity is Severity.CRITICAL and not alarm.is_past_event for alarm in interest.alarms)
    is_acknowledged = board.acknowledged.get(interest.incident.id) is Severity.CRITICAL
    if notice and is_critical and settings.repeat_every and not is_acknowledged:
        return _News(interest, Reason.REPEAT, notice.at + settings.repeat_every, Onset("", notice.at))
    return None


def _root_worth_telling(interest: _Interest, notice: Notice) -> Alarm | None:
    """The incident's leading alarm, if it is a critical one on a node or zone, or has spread to more workloads.

    Such a root has its own remedy, so it gets its own mail even if one of its symptoms was mailed first.
    """
    lead = next((alarm for alarm in interest.alarms if alarm.id == interest.incident.finding_id), None)
    if lead is None:
        return None
    is_grave = lead.severity is Severity.CRITICAL and not lead.namespace
    return lead if is_grave or _workload_count(interest) > notice.workload_count else None


def _workload_count(interest: _Interest) -> int:
    return max(len({alarm.workload for alarm in interest.alarms if alarm.workload}), 1)


def _down_in(interest: _Interest) -> list[str]:
    """The workloads that a message would now give as down."""
    outages = {str(alarm.ref) for alarm in interest.alarms if alarm.is_outage}
    down = outages.union(*(map(str, alarm.facts.down) for alarm in interest.alarms))
    return sorted(each for each in down if interest.namespaces is None or each.split("/")[1] in interest.namespaces)


def _is_worse(alarm: Alarm, notice: Notice) -> bool:
    is_graver = alarm.severity.rank > notice.severity.rank
    is_new_outage = alarm.is_outage and str(alarm.ref) not in (notice.down or ())
    has_come_true = notice.was_foreseen and alarm.rule != RUNNING_OUT.id
    return is_graver or is_new_outage or has_come_true or not (notice.lasting or alarm.is_past_event)


def _end_of_wait(board: Board, alarm: Alarm, terms: Terms) -> datetime:
    """When the alarm has lasted long enough to be mailed.

    If a poll is about to finish, wait for that too. It may clear the alarm, or make it critical, which saves a
    follow-up mail.
    """
    end = board.members[alarm.id].waiting_since + terms.settings.wait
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
        routes=interest.routes,
        lasting=lasting is not None or (earlier is not None and earlier.lasting),
        finding_id=(lasting or lead).id,
        version=(lasting or lead).version,
        thread=earlier.thread if earlier else [],
        workload_count=_workload_count(interest),
        down=_down_in(interest),
        namespaces=interest.namespaces,
        was_foreseen=all(alarm.rule == RUNNING_OUT.id for alarm in interest.alarms),
    )
    incident.standing = Standing.TOLD
    # Decide again at once, so that the reminder and follow-up timers are set from this message.
    board.wake(now)
    roots = board.roots_of(lead)
    is_new = earlier is None or item.reason is Reason.OPENED or (notice.lasting and not earlier.lasting)
    new = lead if is_new else None
    return Entry(
        interest.recipient, item.reason, board.cluster, incident, notice, lead.version, others, roots, new_trouble=new
    )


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
