"""Choose an event, and quote it as evidence."""

from collections.abc import Collection

from health.engine.context import Context
from health.objects.event import Event
from health.objects.meta import KubeObject
from health.text.parts import Text
from health.text.saying import quote, say
from health.text.words import count_of


def latest_event(events: Collection[Event], context: Context) -> Event | None:
    if not events:
        return None
    return max(events, key=lambda event: (context.snapshot.last_seen(event) or context.now, event.name))


def last_event(about: KubeObject, context: Context, *reasons: str) -> Event | None:
    return latest_event([event for event in context.snapshot.events_about(about) if event.reason in reasons], context)


def event_line(event: Event, context: Context) -> Text:
    seen, times = context.snapshot.last_seen(event), count_of(event.occurrences, "time")
    when = say("{times}, last at {seen}", times=times, seen=seen) if seen else times
    return say(
        "Event {reason} ({when}): {message}", reason=event.reason, when=when, message=quote(event, event.message)
    )
