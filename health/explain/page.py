"""The page about one object, and its form as JSON."""

from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from health.change_ledger.entries import ChangeEntry
from health.findings import Finding, reference_fields
from health.objects.meta import Ref
from health.text.parts import Text
from health.text.saying import as_sentence

Health = Literal["critical", "warning", "healthy", "unknown"]


class Entry(NamedTuple):
    """A finding, which also stands for those that are like it."""

    finding: Finding
    # The lines that are shown: none that an earlier entry has said.
    evidence: list[Text]
    # The objects of the others.
    alike: list[Ref]


class Log(NamedTuple):
    pod: Ref
    container: str
    lines: list[str]


class Advice(NamedTuple):
    finding: Finding
    steps: list[Text]


class Page(Struct, frozen=True, kw_only=True):
    cluster: str
    as_of: datetime
    subject: Ref
    health: Health
    summary: Text
    state: list[Text]
    findings: list[Entry]
    # From the nearest to the root.
    causes: list[Entry]
    effects: list[Entry]
    nearby: list[Entry]
    changes: list[ChangeEntry]
    events: list[Text]
    logs: list[Log]
    next_steps: list[Advice]
    checked: list[str]
    not_checked: list[str]
    # The kinds that could not be read.
    missing: list[str]
    # By the name of a field above: for how many more there was no room.
    left_out: dict[str, int]


ENTRY_LISTS = ("findings", "causes", "effects", "nearby")
_MOST_ALIKE_NAMED = 3


def summary_of(finding: Finding) -> Text:
    """As a sentence. It may end in a quote that has its own full stop."""
    summary = finding.texts.summary
    return summary if summary.plain.endswith((".", "…")) else as_sentence(summary)


def page_fields(page: Page) -> dict[str, Any]:
    """The same from `explain -o json`, REST and the assistants' tool."""
    return {
        "cluster": page.cluster or None,
        "as_of": written_time(page.as_of),
        **reference_fields(page.subject),
        "health": page.health,
        "summary": page.summary.plain,
        "state": [line.plain for line in page.state],
        **{name: list(map(_entry_fields, getattr(page, name))) for name in ENTRY_LISTS},
        "changes": list(map(change_fields, page.changes)),
        "events": [line.plain for line in page.events],
        "logs": [reference_fields(log.pod) | {"container": log.container, "lines": log.lines} for log in page.logs],
        "next_steps": [
            {"finding": each.finding.id, "text": step.plain, "is_command": step.is_command}
            for each in page.next_steps
            for step in each.steps
        ],
        "checked": page.checked,
        "not_checked": page.not_checked,
        "left_out": page.left_out,
    }


def _entry_fields(entry: Entry) -> dict[str, Any]:
    finding = entry.finding
    return {
        "id": finding.id,
        **reference_fields(finding.ref),
        "rule": finding.rule,
        "cause": finding.cause,
        "detail": finding.detail,
        "severity": finding.severity.value,
        "certainty": finding.certainty and finding.certainty.value,
        "since": written_time(finding.since),
        "title": finding.title,
        "summary": finding.summary,
        "evidence": [line.plain for line in entry.evidence],
        "caused_by": finding.caused_by,
        "alike_count": len(entry.alike),
        "alike": [reference_fields(ref) for ref in entry.alike[:_MOST_ALIKE_NAMED]],
    }


def change_fields(change: ChangeEntry) -> dict[str, Any]:
    return {
        "at": written_time(change.at),
        **reference_fields(change.ref),
        "topic": change.topic,
        "description": change.description,
        "by": change.by or None,
        "change_cause": change.change_cause or None,
    }


def written_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
