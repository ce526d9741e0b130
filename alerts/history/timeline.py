"""One list of all that happened in an incident, oldest first."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from alerts.history.story import Story
from alerts.models import IncidentEvent, Message
from alerts.notes import may_read
from alerts.queries import visible_messages
from health.text.words import some_of
from store.models import FindingVersion
from store.queries.changes import JUST_BEFORE, changes_on

TRACKS = ("change", "finding", "eviction", "message", "acknowledgement", "note")
_MOST_OF_A_TRACK = 100
_UNSENT = "warning"


class Happening(NamedTuple):
    # On our clock.
    at: datetime
    track: str
    tone: str
    text: str
    finding_id: str = ""
    message_id: int | None = None
    # The rows that it stands for.
    parts: Sequence["Happening"] = ()


def timeline_of(story: Story) -> list[Happening]:
    happenings: list[Happening] = []
    for source in (_changes, _findings, _evictions, _messages, _people):
        ordered = sorted(source(story), key=lambda each: each.at)
        if len(ordered) > _MOST_OF_A_TRACK and source is not _people:
            # Its beginning and its end tell the most.
            half, left_out = _MOST_OF_A_TRACK // 2, len(ordered) - _MOST_OF_A_TRACK
            gap = Happening(
                ordered[half].at, ordered[half].track, "neutral", f"And at least {left_out:,} more like these"
            )
            ordered = [*ordered[:half], gap, *ordered[-half:]]
        happenings += ordered
    return sorted(happenings, key=lambda each: each.at)


def folded(timeline: Sequence[Happening]) -> list[Happening]:
    """Of the messages, the first that was sent has a row. One row stands for the others, and one for the unsent."""
    messages = [each for each in timeline if each.track == "message"]
    sent, unsent = ([each for each in messages if (each.tone == _UNSENT) is wanted] for wanted in (False, True))
    rows = [*(each for each in timeline if each.track != "message"), *sent[:1]]
    for parts, words in ((sent[1:], "more messages were sent"), (unsent, "messages were not sent")):
        if len(parts) > 1:
            rows.append(Happening(parts[0].at, "message", parts[0].tone, f"{len(parts):,} {words}", parts=parts))
        else:
            rows += parts
    return sorted(rows, key=lambda each: each.at)


def _changes(story: Story) -> Iterator[Happening]:
    offset, span = story.clock_offset, story.span
    for change in changes_on(story.viewpoint, story.subjects, span.start + offset - JUST_BEFORE, span.end + offset):
        yield Happening(change.at - offset, "change", "past", change.sentence)


def _findings(story: Story) -> Iterator[Happening]:
    before: dict[str, FindingVersion] = {}
    for version in story.versions:
        earlier, before[version.finding_id] = before.get(version.finding_id), version
        if version.resolved_at and not version.is_past_event:
            subject = _named(version)
            text = f"Closed: {subject}. {version.why_it_ended}" if version.ending else f"Resolved: {subject}"
            tone = "neutral" if version.ending else "healthy"
            yield Happening(version.resolved_at, "finding", tone, text, version.finding_id)
        elif not version.resolved_at and (earlier is None or _state(earlier) != _state(version)):
            text = f"{version.severity.capitalize()}: {_named(version)}"
            yield Happening(version.valid_from, "finding", version.severity, text, version.finding_id)


def _named(version: FindingVersion) -> str:
    """The pods of one workload share a title."""
    return f"{version.title} (pod {version.name})" if version.kind == "Pod" and version.workload_name else version.title


def _state(version: FindingVersion) -> tuple[object, ...]:
    return version.cause, version.severity, version.resolved_at


def _evictions(story: Story) -> Iterator[Happening]:
    offset, span = story.clock_offset, story.span
    workloads = {subject.workload for subject in story.subjects if subject.workload}
    pods = {subject.ref for subject in story.subjects if subject.kind == "Pod"}
    named = Q(workload_name__in={ref.name for ref in workloads}) | Q(name__in={ref.name for ref in pods})
    during = story.viewpoint.evictions().filter(at__range=(span.start + offset, span.end + offset))
    for record in during.filter(named | Q(node__in=story.nodes))[: 10 * _MOST_OF_A_TRACK]:
        owner, pod = (
            (record.workload_kind, record.namespace, record.workload_name),
            ("Pod", record.namespace, record.name),
        )
        if record.node in story.nodes or owner in workloads or pod in pods:
            text = f"Pod {record.namespace}/{record.name} was evicted ({record.cause})"
            yield Happening(record.at - offset, "eviction", "warning", text)


def _messages(story: Story) -> Iterator[Happening]:
    incident = story.incident
    # An incident from release 0.1 has no events, but knows the first message to each recipient.
    firsts = [first for notice in incident.told.values() for first in notice.thread]
    told = incident.events.filter(kind=IncidentEvent.Kind.MESSAGE).values("text")
    messages = visible_messages(story.viewpoint.viewer).filter(Q(message_id__in=told) | Q(message_id__in=firsts))
    if story.viewpoint.at:
        messages = messages.filter(created_at__lte=story.viewpoint.at)
    for message in messages.values_list("pk", "state", "recipient", "subject", "created_at", named=True):
        state = "Sent" if message.state == Message.State.SENT else f"Not sent ({message.state})"
        text = f"{state} to {message.recipient}: {message.subject}"
        tone = "info" if message.state == Message.State.SENT else _UNSENT
        yield Happening(message.created_at, "message", tone, text, message_id=message.pk)


def _people(story: Story) -> Iterator[Happening]:
    incident, at = story.incident, story.viewpoint.at
    events = list(incident.events.exclude(kind=IncidentEvent.Kind.MESSAGE))
    given = getattr(incident, "acknowledgement", None)
    if given and not any(event.kind == IncidentEvent.Kind.ACKNOWLEDGED for event in events):
        events.append(IncidentEvent(at=given.at, kind="acknowledged", author=given.author, text=given.comment))
    for event in events:
        is_readable, is_note = may_read(event, incident), event.kind == IncidentEvent.Kind.NOTE
        # Every team may know who has taken on the whole of it.
        if (at is None or event.at <= at) and (is_readable or not (is_note or event.namespaces)):
            text = f"{event.author} {_deed(event)}" + (f": {event.text}" if event.text and is_readable else "")
            yield Happening(event.at, "note" if is_note else "acknowledgement", "neutral", text)


def _deed(event: IncidentEvent) -> str:
    if event.kind == IncidentEvent.Kind.NOTE:
        return "noted, for everyone" if event.notify else "noted"
    part = f" for {some_of(event.namespaces)}" if event.namespaces else ""
    return (
        "acknowledged it" if event.kind == IncidentEvent.Kind.ACKNOWLEDGED else "withdrew the acknowledgement"
    ) + part
