"""Try a failed message again for as long as it matters, so that a destination that is mended hears what it missed.

An answer can't tell a bad message from a wrong key or a mailbox that doesn't exist yet. Only another try can.
"""

from collections.abc import Container
from datetime import datetime, timedelta

from django.db.models import QuerySet

from alerts.channels.alert_history import SUPERSEDED
from alerts.channels.failures import Fault
from alerts.models import Message
from alerts.models.incidents import open_threads
from store.config import AlertSettings
from store.our_clock import age_of, still_waiting

# A try that got no answer may have arrived, so each further one may be a copy. After this many such tries, the next
# ones wait for these pauses, of which the last repeats.
UNANSWERED_IN_A_ROW = 2
_PAUSES = (timedelta(minutes=15), timedelta(hours=1), timedelta(hours=4), timedelta(hours=12))
# Until it has had this many such tries, a pause ends as soon as the destination takes a later message.
_MOST_UNANSWERED_TO_HURRY = 10
# A hang-up sooner than this is a service that is down behind its proxy, and a later one a proxy that gave up waiting.
_AT_ONCE = timedelta(seconds=5)
# About an hour's. A service that hangs up for longer may be one that takes each message and then crashes.
_MOST_TRIES_PAST_HANG_UPS = 30
_MOST_A_CYCLE = 200


def may_have_arrived(message: Message, fault: Fault, now: datetime) -> bool:
    """Whether the try that has just failed counts as unanswered."""
    if fault is Fault.HUNG_UP:
        return age_of(message.attempted_at, now) >= _AT_ONCE or message.attempts > _MOST_TRIES_PAST_HANG_UPS
    return fault is Fault.UNANSWERED


def undelivered_alarms() -> dict[str, str]:
    """By the Message-ID of each thread whose latest alarm has failed and still matters, the error."""
    failed = Message.objects.filter(state=Message.State.FAILED, is_final=False, kind=Message.Kind.ALARM)
    rows = failed.values_list("message_id", "references", "error")
    return {first: error for message_id, references, error in rows for first in (message_id, *references)}


def queue_those_still_owed(recipients: Container[str], settings: AlertSettings, now: datetime) -> None:
    failed = Message.objects.filter(state=Message.State.FAILED, is_final=False)
    routed = [each for each in failed.values_list("recipient", flat=True).distinct() if each in recipients]
    failed = failed.filter(recipient__in=routed)
    due = failed.exclude(still_waiting("due_at", now, settings.longest_retry)).defer("text", "html").order_by("-pk")
    if not due.exists():
        return
    threads = open_threads(ended_since=now - settings.give_up_after)
    for message in due.annotate(is_superseded=SUPERSEDED)[:_MOST_A_CYCLE]:
        row = failed.filter(pk=message.pk, attempts=message.attempts)
        if message.is_superseded or not _is_owed(message, threads[message.recipient]):
            row.update(is_final=True)
        elif _may_risk_a_copy(message, now):
            row.update(state=Message.State.PENDING, due_at=now)
        else:
            row.update(due_at=now + settings.longest_retry)


def _is_owed(message: Message, threads: set[str]) -> bool:
    its_threads = threads.intersection([message.message_id, *message.references])
    if message.alert_key:
        # A pager must also hear of an end, or its alert stays open.
        return message.kind in Message.ENDINGS or bool(its_threads)
    if message.kind == Message.Kind.SUMMARY:
        listed = Message.objects.filter(recipient=message.recipient, state=Message.State.SUMMARIZED, pk__lt=message.pk)
        return not threads.isdisjoint(listed.values_list("message_id", flat=True))
    return message.kind == Message.Kind.ALARM and bool(its_threads) and not _is_retold(message, its_threads)


def _is_retold(message: Message, threads: set[str]) -> bool:
    """Whether each of its open incidents has a later alarm, such as a reminder, which is sent in its place."""
    later = _later_than(message).filter(kind=Message.Kind.ALARM)
    later = later.exclude(state__in=[Message.State.HELD, Message.State.SUMMARIZED])
    return not threads.difference(*later.values_list("references", flat=True))


def _may_risk_a_copy(message: Message, now: datetime) -> bool:
    if message.unanswered < UNANSWERED_IN_A_ROW:
        return True
    pause = _PAUSES[min(message.unanswered - UNANSWERED_IN_A_ROW, len(_PAUSES) - 1)]
    if age_of(message.attempted_at, now) >= pause:
        return True
    taken_since = _later_than(message).filter(state=Message.State.SENT, attempted_at__gt=message.attempted_at)
    return message.unanswered < _MOST_UNANSWERED_TO_HURRY and taken_since.exists()


def _later_than(message: Message) -> QuerySet[Message]:
    return Message.objects.filter(recipient=message.recipient, pk__gt=message.pk)
