"""Events as events.k8s.io/v1 serves them: the same objects under other field names."""

from msgspec import field
from msgspec.structs import asdict

from health.objects.decode import decode_object
from health.objects.event import Event, EventSource, InvolvedObject
from health.objects.meta import Time


class _NewEvent(Event, frozen=True):
    involved_object: InvolvedObject = field(default=InvolvedObject(), name="regarding")
    message: str = field(default="", name="note")
    source: EventSource = field(default=EventSource(), name="deprecatedSource")
    reporting_component: str = field(default="", name="reportingController")
    count: int = field(default=0, name="deprecatedCount")
    first_timestamp: Time | None = field(default=None, name="deprecatedFirstTimestamp")
    last_timestamp: Time | None = field(default=None, name="deprecatedLastTimestamp")


def decode_event(item: bytes) -> Event:
    """From either API."""
    event = decode_object(Event, item)
    if not event.involved_object.name and (new := decode_object(_NewEvent, item)).involved_object.name:
        return Event(**asdict(new))
    return event
