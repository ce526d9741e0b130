"""Choose the news that goes out now, so that what belongs together shares a message, and note who was told."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from alerts.deciding.holding import held_until, openings_awaited_in_silence, within_hours
from alerts.deciding.interests import Interest, audible_among, interests_in
from alerts.deciding.news import News, down_in, is_another_trouble, is_news, news_for, workloads_in
from alerts.deciding.returns import follow_returns
from alerts.deciding.state import Alarm, Board, Course, Entry, Incident, Notice, Reason, Standing, worst
from alerts.deciding.timing import Terms, all_have_company
from health.rules.nodes.running_out import RUNNING_OUT


def tell(boards: Sequence[Board], terms: Terms) -> list[Entry]:
    news: defaultdict[str, list[News]] = defaultdict(list)
    entries, untold = [], set()
    for board in boards:
        for incident_id, live in board.alarms_by_incident().items():
            incident, audible = board.incidents[incident_id], audible_among(live, board, terms)
            follow_returns(incident, live, terms)
            interests = interests_in(incident, audible, board, terms)
            if live and incident.standing is not Standing.TOLD:
                incident.standing = _standing(incident, interests, audible, terms)
            for interest in interests:
                _follow_the_root(interest)
                if item := within_hours(news_for(interest, terms), terms.now):
                    news[interest.recipient].append(item)
            for opening in openings_awaited_in_silence(incident, live, audible, board, terms):
                untold.add(incident_id)
                board.wake(opening)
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
    is_held = all(held_until(each, terms.now) for each in interests)
    return Standing.OUT_OF_HOURS if is_held else Standing.WAITING


def _follow_the_root(interest: Interest) -> None:
    """If the mailed alarm turns out to be a symptom, point its notice at the root, so that "Resolved" names that."""
    notice = interest.incident.notices.get(interest.recipient)
    if notice and (told := interest.board.alarms.get(notice.finding_id)):
        roots = interest.board.roots_of(told)
        notice.part = notice.part or _part_of(interest, told, roots)
        for root in roots:
            if not root.is_past_event and root.id in interest.ids:
                notice.finding_id, notice.version = root.id, root.version


def _part_of(interest: Interest, lead: Alarm, roots: list[Alarm]) -> str:
    """Empty if the cause is theirs too. By team, so that its pager shares the history of its mail."""
    board, cause_id = interest.board, interest.incident.finding_id
    if cause := roots[-1] if roots else board.alarms.get(cause_id):
        namespace = cause.namespace or cause.backed_by
    elif end := board.ends.get(cause_id):
        _, namespace, _ = end.subject
    else:
        return ""
    return "" if interest.namespaces is None or namespace in interest.namespaces else lead.team or lead.namespace


def _split(items: list[News], terms: Terms) -> tuple[list[News], list[News]]:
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


def _record(item: News, now: datetime) -> Entry:
    interest, board, incident = item.interest, item.interest.board, item.interest.incident
    alarms = sorted(interest.alarms, key=board.precedence)
    earlier, lead = incident.notices.get(interest.recipient), alarms[0]
    # A follow-up starts with the alarm that got worse, because the recipient already knows about the root.
    if earlier and item.reason is Reason.WORSE:
        lead = max(alarms, key=lambda alarm: (is_news(alarm, earlier, interest), alarm.severity.rank))
    lasting = next((alarm for alarm in alarms if not alarm.is_past_event), None)
    roots = board.roots_of(lead)
    notice = incident.notices[interest.recipient] = Notice(
        at=now,
        severity=worst(alarms),
        routes=interest.route_names,
        lasting=lasting is not None,
        finding_id=(lasting or lead).id,
        version=(lasting or lead).version,
        thread=[],
        workload_count=workloads_in(interest),
        down=down_in(interest),
        namespaces=interest.namespaces,
        teams=interest.teams,
        severity_at=now,
        was_foreseen=all(alarm.rule == RUNNING_OUT.id for alarm in interest.alarms),
        part=_part_of(interest, lead, roots),
        since=min(board.members[alarm.id].waiting_since for alarm in alarms),
        stands_in_for=sorted(interest.unreached),
        course=Course(woken_at=now),
    )
    is_new = earlier is None or _carry_on(earlier, notice, lead, item)
    incident.standing = Standing.TOLD
    # Decide again at once, so that the reminder and follow-up timers are set from this message.
    board.wake(now)
    others = [alarm for alarm in alarms if alarm is not lead]
    told = (interest.recipient, item.reason, board.cluster, incident, notice, lead.version, others, roots)
    new = lead if is_new else None
    return Entry(*told, new_trouble=new, unreached=interest.unreached, stayed_since=item.stayed_since)


def _carry_on(earlier: Notice, notice: Notice, lead: Alarm, item: News) -> bool:
    """Keep what still holds of the earlier notice. Returns whether a pager is to open another alert."""
    notice.thread, notice.since = earlier.thread, earlier.since
    notice.course = replace(earlier.course, woken_at=notice.at)
    notice.part, notice.lasting = earlier.part or notice.part, earlier.lasting or notice.lasting
    notice.stands_in_for = sorted({*earlier.stands_in_for, *notice.stands_in_for})
    if item.stayed_since or is_another_trouble(lead, earlier, item.interest):
        _void_outdated_acknowledgements(earlier, item)
        return True
    # Whoever acknowledges a team's own incident as critical has seen that, even if its mail is still to come.
    if earlier.severity is notice.severity or not notice.part:
        notice.severity_at = earlier.severity_at
    is_new = item.reason is Reason.OPENED or (notice.lasting and not earlier.lasting)
    if not is_new and notice.severity.rank <= earlier.severity.rank:
        notice.course = earlier.course
    return is_new


def _void_outdated_acknowledgements(earlier: Notice, item: News) -> None:
    """They were given before it came back. A team's return leaves that of the whole as it is."""
    board, incident = item.interest.board, item.interest.incident
    if earlier.part:
        board.void_acknowledgements(incident, lambda each: bool(each.namespaces) and each.covers(earlier))
    elif item.stayed_since:
        board.void_acknowledgements(incident, lambda each: each.covers(earlier))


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
