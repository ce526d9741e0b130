"""The Event, in the shape of core/v1."""

from datetime import datetime
from typing import ClassVar

from msgspec.structs import force_setattr

from health.objects.custom_kinds import with_custom_group
from health.objects.index import Index
from health.objects.meta import Fields, KubeObject, Ref, Time
from health.objects.spec import KindSpec, Need
from health.text.redaction import redacted
from health.util import lazy_re as re

# The kubelet quotes the command of a probe that times out, and of a hook that fails. It may hold a password.
_QUOTED_COMMAND = re.compile(
    r"""(?<=command timed out: ").*(?=" timed out)|(?<=command ").*(?=" timed out)"""
    r"""|(?<=lifecycle hook \(\[).*(?=\]\) for )|(?<=command ').*(?=' exited with)""",
    re.DOTALL,
)
# Polls drop these. They are the most numerous events, and each says only what the pod's status says too.
ROUTINE_REASONS = frozenset({"Created", "Started", "SuccessfulCreate", "SuccessfulDelete"})


class InvolvedObject(Fields, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    field_path: str = ""
    # Read only to add a custom kind's group to `kind`, so that Longhorn's Node is not taken for the machine.
    api_version: str = ""

    def __post_init__(self) -> None:
        if self.api_version:
            force_setattr(self, "kind", with_custom_group(self.kind, self.api_version))
            force_setattr(self, "api_version", "")


class EventSource(Fields, frozen=True):
    component: str = ""
    host: str = ""


class EventSeries(Fields, frozen=True):
    count: int = 0
    last_observed_time: Time | None = None


class Event(KubeObject, frozen=True):
    kind: ClassVar[str] = "Event"
    involved_object: InvolvedObject = InvolvedObject()
    type: str = ""
    reason: str = ""
    action: str = ""
    message: str = ""
    source: EventSource = EventSource()
    reporting_component: str = ""
    reporting_instance: str = ""
    count: int = 0
    series: EventSeries | None = None
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None
    event_time: Time | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "message", redacted(_QUOTED_COMMAND.sub("…", self.message)))

    @property
    def about(self) -> Ref:
        involved = self.involved_object
        return Ref(involved.kind, "" if involved.kind == "Node" else involved.namespace, involved.name)

    @property
    def reporter(self) -> str:
        return self.source.component or self.reporting_component

    @property
    def reporting_node(self) -> str:
        """The node on whose clock the event was written; empty for the control plane's events."""
        return self.source.host or (self.reporting_instance if self.reporter == "kubelet" else "")

    @property
    def container(self) -> str:
        return self.involved_object.field_path.partition("{")[2].removesuffix("}")

    @property
    def occurrences(self) -> int:
        return (self.series.count if self.series else 0) or self.count or 1

    @property
    def first_seen(self) -> datetime | None:
        return self.first_timestamp or self.event_time or self.metadata.creation_timestamp

    @property
    def last_seen(self) -> datetime | None:
        latest = self.series.last_observed_time if self.series else None
        return latest or self.last_timestamp or self.event_time or self.metadata.creation_timestamp


EVENTS_BY_OBJECT = Index(Event, keys=lambda event: (event.about,))
EVENTS_BY_REASON = Index(Event, keys=lambda event: (event.reason,))

EVENT = KindSpec(
    Event,
    "v1",
    "events",
    need=Need.EXPECTED,
    without="probe failures, and evictions of pods that are gone, could not be seen",
    telltales=({"involvedObject"}, {"regarding"}),
)
