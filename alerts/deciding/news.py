"""What a recipient has yet to hear of an open incident, and when: a first message, a follow-up or a reminder."""

from dataclasses import dataclass
from datetime import datetime

from alerts.deciding.interests import Interest, is_left_behind
from alerts.deciding.recurrence import has_flickered
from alerts.deciding.returns import is_back_for_another_reason, is_in_sorted, learn_what_was_told, stayed_since
from alerts.deciding.state import Alarm, Notice, Reason
from alerts.deciding.timing import Onset, Terms
from health.findings import Severity
from health.rules.nodes.running_out import RUNNING_OUT


@dataclass(frozen=True, slots=True)
class News:
    interest: Interest
    reason: Reason
    due_at: datetime
    onset: Onset
    # If what kept coming back has now stayed, since when.
    stayed_since: datetime | None = None


def news_for(interest: Interest, terms: Terms) -> News | None:
    board, settings = interest.board, terms.settings
    notice = interest.incident.notices.get(interest.recipient)
    if notice and notice.down is None:
        notice.down = down_in(interest)
    if notice and notice.is_inherited and (root := _root_worth_telling(interest, notice)):
        return News(interest, Reason.OPENED, _end_of_wait(interest, root, terms), Onset(root.rule, root.since))
    if notice:
        learn_what_was_told(interest, notice)
    if notice and (since := stayed_since(interest, notice, terms)):
        return News(interest, Reason.WORSE, terms.now, Onset("", since), stayed_since=since)
    if unheard := _unheard(interest, notice):
        first = min(unheard, key=lambda alarm: (board.members[alarm.id].waiting_since, alarm.since))
        due_at, onset = _end_of_wait(interest, first, terms), Onset(first.rule, first.since)
        if notice is None:
            return News(interest, Reason.OPENED, due_at, onset)
        is_known_route = set(interest.route_names) <= set(notice.routes)
        if is_known_route and not any(_is_urgent(alarm, notice, interest, terms) for alarm in unheard):
            due_at = max(due_at, notice.at + settings.follow_up_after)
        return News(interest, Reason.WORSE, due_at, onset)
    is_critical = any(alarm.severity is Severity.CRITICAL and not alarm.is_past_event for alarm in interest.alarms)
    if notice and is_critical and settings.repeat_every and not board.is_acknowledged(interest.incident, notice):
        return News(interest, Reason.REPEAT, notice.at + settings.repeat_every, Onset("", notice.at))
    return None


def _unheard(interest: Interest, notice: Notice | None) -> list[Alarm]:
    if notice:
        return [alarm for alarm in interest.alarms if is_news(alarm, notice, interest)]
    has_recovered = interest.recipient in interest.incident.former_notices
    return [] if has_recovered and all(map(is_left_behind, interest.alarms)) else interest.alarms


def _root_worth_telling(interest: Interest, notice: Notice) -> Alarm | None:
    """The incident's leading alarm, if it is a critical one on a node or zone, or has spread to more workloads.

    Such a root has its own remedy, so it gets its own mail even if one of its symptoms was mailed first.
    """
    lead = next((alarm for alarm in interest.alarms if alarm.id == interest.incident.finding_id), None)
    if lead is None:
        return None
    is_grave = lead.severity is Severity.CRITICAL and not lead.namespace
    return lead if is_grave or workloads_in(interest) > notice.workload_count else None


def workloads_in(interest: Interest) -> int:
    return max(len({alarm.workload for alarm in interest.alarms if alarm.workload}), 1)


def down_in(interest: Interest) -> list[str]:
    """The workloads that a message would now give as down."""
    outages = {str(alarm.ref) for alarm in interest.alarms if alarm.is_outage}
    down = outages.union(*(map(str, alarm.facts.down) for alarm in interest.alarms))
    return sorted(each for each in down if interest.namespaces is None or each.split("/")[1] in interest.namespaces)


def is_news(alarm: Alarm, notice: Notice, interest: Interest) -> bool:
    is_changed = _is_worse(alarm, notice) or is_back_for_another_reason(alarm, notice)
    return is_changed or _is_handed_over(alarm, notice, interest)


def is_another_trouble(lead: Alarm, notice: Notice, interest: Interest) -> bool:
    """Whether it differs from what they were paged for, so that a pager must go off again."""
    is_another_outage = notice.part and lead.is_outage and _is_worse(lead, notice)
    return _is_handed_over(lead, notice, interest) or bool(is_another_outage and notice.course.is_back_after(notice.at))


def _is_handed_over(alarm: Alarm, notice: Notice, interest: Interest) -> bool:
    """Its team can't be told, which this recipient doesn't know yet."""
    return alarm.team in interest.unreached and alarm.team not in notice.stands_in_for


def _is_urgent(alarm: Alarm, notice: Notice, interest: Interest, terms: Terms) -> bool:
    """A warning that went just before must not hold back a page, or the news of a critical outage."""
    is_first = notice.severity is not Severity.CRITICAL or _is_handed_over(alarm, notice, interest)
    wakes_someone = alarm.is_outage or interest.recipient in terms.keeping_state
    return alarm.severity is Severity.CRITICAL and is_first and wakes_someone


def _is_worse(alarm: Alarm, notice: Notice) -> bool:
    is_graver = alarm.severity.rank > notice.severity.rank
    is_new_outage = alarm.is_outage and not _was_given_as_down(str(alarm.ref), notice)
    has_come_true = notice.was_foreseen and alarm.rule != RUNNING_OUT.id
    return is_graver or is_new_outage or has_come_true or not (notice.lasting or alarm.is_past_event)


def _was_given_as_down(workload: str, notice: Notice) -> bool:
    return is_in_sorted(workload, notice.down or ()) or is_in_sorted(workload, notice.course.known)


def _end_of_wait(interest: Interest, alarm: Alarm, terms: Terms) -> datetime:
    """When the alarm has lasted long enough to be mailed.

    If a poll is about to finish, wait for that too. It may clear the alarm, or make it critical, which saves a
    follow-up mail.
    """
    board = interest.board
    began_at = board.members[alarm.id].waiting_since
    # It may clear within each wait, and yet be down half the night.
    if interest.incident.longest_gap and alarm.is_outage and alarm.severity is Severity.CRITICAL:
        troubled_since = min(began_at, alarm.since - board.clock_offset)
        return began_at if has_flickered(interest.incident) else troubled_since + terms.settings.wait
    end = began_at + terms.settings.wait
    if terms.now < end or not terms.settings.wait or board.has_poll_from(end - terms.poll_slack):
        return end
    return end + terms.poll_slack
