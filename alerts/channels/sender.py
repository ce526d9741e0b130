"""Work through the outbox. A message is marked as sent only after it was accepted, so a crash can't lose it."""

import logging
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from django.conf import settings as django_settings
from django.db import transaction
from django.db.models import Q, QuerySet

from alerts.channels.catalogue import CHANNELS
from alerts.channels.claims import CLAIM_LENGTH, claim, kept, release_those_of_the_dead, unchanged
from alerts.channels.failures import DeliveryError, Fault
from alerts.channels.owed import UNANSWERED_IN_A_ROW, may_have_arrived, queue_those_still_owed
from alerts.channels.refreshing import queue_refreshes
from alerts.channels.turns import next_to_send
from alerts.deciding.matching import Recipients, all_routes
from alerts.models import Message
from health.errors import InputError
from health.findings import Severity
from store.config import AlertSettings
from store.config.file import edited_at
from store.config.routes import Route
from store.our_clock import CLOCK_LEEWAY, age_of, still_waiting

logger = logging.getLogger(__name__)

# After this long a lane leaves the rest to the next cycle, so that deciding goes on.
TURN_SECONDS = 4
# However old a message looks after our clock has jumped, it gets this many tries.
FEWEST_ATTEMPTS = 10
# Each kubelet takes its own time, up to about this, to give its pods an edited ConfigMap.
EDITS_SPREAD_WITHIN = timedelta(minutes=2)
_OLDEST_READ_FIRST = 10


def send_due(settings: AlertSettings, clock: Callable[[], datetime]) -> None:
    queue_refreshes(settings, clock())
    pending = Message.objects.filter(state=Message.State.PENDING)
    if not (pending | Message.objects.filter(state=Message.State.FAILED, is_final=False)).exists():
        return
    queue_those_still_owed(Recipients(all_routes(settings, django_settings.ALERT_TO)), settings, clock())
    release_those_of_the_dead(pending, clock())
    # Each channel has its own turn, so that a hanging webhook doesn't keep mail waiting.
    for name in CHANNELS:
        deadline = time.monotonic() + TURN_SECONDS
        while time.monotonic() < deadline and _send_next(pending.filter(channel=name), settings, clock):
            pass


def _send_next(lane: QuerySet[Message], settings: AlertSettings, clock: Callable[[], datetime]) -> bool:
    """Whether there may be more to do."""
    now = clock()
    waiting = still_waiting("due_at", now, max(settings.longest_retry, CLAIM_LENGTH))
    if not lane.exclude(waiting).exists():
        return False
    # An untried one among the oldest goes before any later one, so a long lane need not be read for each message.
    oldest = Q(pk__in=lane.order_by("pk").values("pk")[:_OLDEST_READ_FIRST]) | ~Q(sender="")
    message = _next_among(lane.filter(oldest), waiting, settings, now)
    if message is None or message.attempts:
        message = _next_among(lane, waiting, settings, now)
    if message is None:
        return False
    if not claim(message, now):
        return True
    try:
        with kept(message, clock):
            receipt = _deliver(message, settings, now) or ""
    except DeliveryError as error:
        logger.warning("Not delivered to %s: %s", message.recipient, error)
        _note_failure(message, error, lane, settings, clock())
    else:
        # Even if another sender has taken it over meanwhile, it has arrived.
        Message.objects.filter(pk=message.pk).update(
            state=Message.State.SENT, error="", sender="", attempted_at=clock(), receipt=receipt
        )
        logger.info("Sent to %s: %s", message.recipient, message.subject)
    return True


def _next_among(lane: QuerySet[Message], waiting: Q, settings: AlertSettings, now: datetime) -> Message | None:
    # One query, so that no other sender's claim comes between reading a message and finding it due.
    pending = list(lane.defer("text", "html").annotate(is_waiting=waiting).order_by("pk"))
    due = {each.pk for each in pending if not (each.is_waiting or _may_be_of_a_newer_route(each, settings, now))}
    return next_to_send(pending, due, now)


def _may_be_of_a_newer_route(message: Message, settings: AlertSettings, now: datetime) -> bool:
    """Another process may have read an edit that has not reached this one, which would fail the message."""
    is_new = not message.attempts and age_of(message.created_at, now, CLOCK_LEEWAY) < EDITS_SPREAD_WITHIN
    return is_new and message.channel != "mail" and _route_of(message, settings) is None


def _route_of(message: Message, settings: AlertSettings) -> Route | None:
    reaching = (route for route in settings.routes if route.reaches(message.recipient))
    # `{team}@example.com` also fits platform@example.com, so a route that spells it out comes first.
    return min(reaching, key=lambda route: message.recipient not in route.recipients, default=None)


def _deliver(message: Message, settings: AlertSettings, now: datetime) -> str | None:
    route = _route_of(message, settings)
    try:
        return _send_by(route, message)
    except DeliveryError as error:
        if error.fault is Fault.MISSING:
            # Others are told in place of a team whose alarm has failed. It is tried again for as long as it matters.
            is_for_a_team = route is not None and route.is_for_teams(message.recipient)
            error.fault = Fault.PERMANENT if is_for_a_team and not _is_edit_spreading(now) else Fault.RECIPIENT
        raise


def _is_edit_spreading(now: datetime) -> bool:
    """In an upgrade, an old pod gets the new route without its secret, which only its successor has."""
    at = edited_at()
    return at is not None and abs(now - at) < EDITS_SPREAD_WITHIN


def _send_by(route: Route | None, message: Message) -> str | None:
    try:
        return CHANNELS[message.channel].send(message, route)
    except InputError as error:
        # A secret that is missing or wrong now may be mended.
        raise DeliveryError(str(error), Fault.MISSING) from None


@transaction.atomic
def _note_failure(
    message: Message, error: DeliveryError, lane: QuerySet[Message], settings: AlertSettings, now: datetime
) -> None:
    is_too_old = (
        message.attempts > FEWEST_ATTEMPTS
        and now - message.created_at > settings.give_up_after
        and not message.is_refreshed
    )
    # A service that keeps state takes a repeat for what it is.
    may_be_a_copy = may_have_arrived(message, error.fault, now) and not CHANNELS[message.channel].keeps_state
    unanswered = message.unanswered + may_be_a_copy
    has_failed = (
        error.fault is Fault.PERMANENT
        or is_too_old
        or message.kind == Message.Kind.TEST
        or (may_be_a_copy and unanswered >= UNANSWERED_IN_A_ROW)
    )
    state = Message.State.FAILED if has_failed else Message.State.PENDING
    backoff = min(
        max(settings.first_retry * 2 ** min(message.attempts - 1, 12), error.retry_after), settings.longest_retry
    )
    retry = {"due_at": now + backoff, "error": str(error)}
    if not unchanged(message).update(state=state, sender="", attempted_at=now, unanswered=unanswered, **retry):
        return
    others = lane.filter(sender="")
    if error.fault is Fault.SERVER:
        others.update(**retry)
    elif error.fault in (Fault.RECIPIENT, Fault.UNANSWERED, Fault.HUNG_UP):
        # The fault may be this message's after all, so a later critical one keeps its own try.
        later_critical = Q(pk__gt=message.pk, severity=Severity.CRITICAL)
        others.filter(~later_critical, recipient=message.recipient).update(**retry)
