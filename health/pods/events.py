"""Choose an event, and quote it as evidence."""

from collections.abc import Iterable

from health.engine.context import Context
from health.objects.event import Event
from health.text.parts import Text
from health.text.saying import quote, say
from health.text.words import count_of


def latest_event(events: Iterable[Event], context: Context) -> Event | None:
    return max(events, key=lambda event: (context.snapshot.last_seen(event) or context.now, event.name), default=None)


def event_line(event: Event, context: Context) -> Text:
    seen, times = context.snapshot.last_seen(event), count_of(event.occurrences, "time")
    when = say("{times}, last at {seen}", times=times, seen=seen) if seen else times
    return say(
        "Event {reason} ({when}): {message}", reason=event.reason, when=when, message=quote(event, event.message)
    )
