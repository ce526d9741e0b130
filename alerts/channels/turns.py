"""Which of a channel's pending messages goes next. No database or clock."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta

from alerts.models import Message

# Each takes a worker's thread, which polls need too.
MOST_AT_ONCE = 4
# A try that has taken this long no longer keeps the recipient's other messages waiting.
SLOW_TRY = timedelta(seconds=10)


def next_to_send(pending: Sequence[Message], due: Collection[int], now: datetime) -> Message | None:
    """`pending` is oldest first. One that has a sender and is not `due` is being sent."""
    in_flight = {message.pk: message for message in pending if message.sender and message.pk not in due}
    if len(in_flight) >= MOST_AT_ONCE:
        return None
    busy = {m.recipient for m in in_flight.values() if m.attempted_at and abs(now - m.attempted_at) < SLOW_TRY}
    free = [m for m in _without_early_endings(pending) if m.pk not in in_flight and m.recipient not in busy]
    firsts: dict[str, Message] = {}
    for message in free:
        if message.pk in due:
            firsts.setdefault(message.recipient, message)
    first = min(firsts.values(), key=lambda message: (message.attempts, message.pk), default=None)
    if first is None or first.attempts or first.due_at > now:
        return first
    # Those that wait for a retry get one more try ahead of a new message, so that an outage doesn't change the order.
    older = (m for m in free if m.recipient == first.recipient and m.pk < first.pk)
    return next((m for m in older if m.attempted_at is None or m.attempted_at < first.due_at), first)


def _without_early_endings(pending: Sequence[Message]) -> Iterator[Message]:
    """An incident's ending never overtakes an alarm about it."""
    threads: defaultdict[str, set[str]] = defaultdict(set)
    for message in pending:
        if message.kind == Message.Kind.ALARM:
            threads[message.recipient].update([message.message_id, *message.references])
            yield message
        elif threads[message.recipient].isdisjoint(message.references):
            yield message
