"""What a message says, before a channel renders it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from django.conf import settings

from alerts.models import Message
from health.findings import Severity
from health.text.parts import Text
from store.config.links import Link


@dataclass(frozen=True, slots=True)
class Line:
    # A severity, or a word such as `resolved`.
    tag: str
    text: str
    url: str = ""


@dataclass(frozen=True, slots=True)
class Section:
    """One incident in full."""

    headline: Line
    facts: str
    cluster_url: str
    # Whether there is still something to acknowledge or silence.
    is_open: bool = False
    # Nearest first.
    roots: Sequence[Line] = ()
    evidence: Sequence[str] = ()
    remedy: Sequence[Text] = ()
    related_counts: str = ""
    related: Sequence[Line] = ()
    related_left_out: int = 0
    # Which workloads are down or short or, at its end, for how long they were.
    impact: Sequence[str] = ()
    # What changed just before it began.
    changes: Sequence[str] = ()
    links: Sequence[Link] = ()
    incident_url: str = ""
    # The findings that it is about, and the end of the log of one of them.
    finding_ids: Sequence[str] = ()
    log: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Letter:
    kind: Message.Kind
    subject: str
    clusters: frozenset[str] = frozenset()
    introduction: str = ""
    sections: Sequence[Section] = ()
    lines: Sequence[Line] = ()
    left_out: int = 0
    # The same incidents, for programs.
    incidents: Sequence[dict[str, object]] = field(default_factory=list)
    # None if it raises no alarm.
    severity: Severity | None = None
    # A remark about the delivery itself, such as that the hourly cap is reached.
    footnote: str = ""
    # Clusters and namespaces, in pairs. Set if it names nothing that a member of all of these could not see.
    places: frozenset[tuple[str, str]] = frozenset()


def link(*segments: str) -> str:
    return "/".join([settings.BASE_URL, *(quote(segment, safe="") for segment in segments), ""])
