"""What a message says, before a channel renders it. A letter stays small however many incidents there are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from urllib.parse import quote

from django.conf import settings
from msgspec import structs

from alerts.deciding.state import Entry, Reason
from alerts.history.story import Story
from alerts.messages.tense import in_the_past
from alerts.models import IncidentRecord, Message
from health.engine.endings import ENDINGS, Ending
from health.findings import Finding, Severity
from health.rules.catalogue import RULES
from health.text.parts import Text
from health.text.words import count_of, format_duration, format_time, one_line, some_of
from store.accounts.viewer import COMMAND_LINE, Viewer
from store.config.file import current_config
from store.config.links import Link, links_for
from store.models import FindingVersion
from store.queries.changes import changes_before
from store.queries.viewpoint import Viewpoint

MOST_IN_FULL = 6
MOST_IN_FULL_OF_A_RULE = 2
MOST_LINES = 40
MOST_RELATED = 8
MOST_STEPS = 15
KINDS = {
    Reason.RESOLVED: Message.Kind.RESOLVED,
    Reason.VANISHED: Message.Kind.VANISHED,
    Reason.CLOSED: Message.Kind.CLOSED,
    Reason.ACKNOWLEDGED: Message.Kind.ACKNOWLEDGED,
}
_ENDED = (Reason.RESOLVED, Reason.CLOSED)
_NO_RECOVERY = "No recovery was seen. The alarm"
_MOST_CHANGES = 5
_MOST_SEARCHED_FOR_LOGS = 200
REMARKS = {Reason.WORSE: "Worse: ", Reason.REPEAT: "Still open: ", Reason.ACKNOWLEDGED: "Acknowledged: "}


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
    meaning: str = ""
    root: Line | None = None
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
    # Set if it names nothing outside this one.
    namespace: str = ""


def kind_of(entry: Entry) -> Message.Kind:
    return KINDS.get(entry.reason, Message.Kind.ALARM)


def incident_letter(entries: Sequence[Entry], now: datetime) -> Letter:
    """All entries are of one kind and for one recipient."""
    ordered = sorted(entries, key=lambda e: (-e.notice.severity.rank, -len(e.others), e.incident.opened_at, e.version))
    in_full, in_brief = _by_length(ordered)
    shown = in_full + in_brief[:MOST_LINES]
    viewer = _reader_of(entries)
    wanted = [version for entry in shown for version in (entry.version, entry.root.version if entry.root else None)]
    versions = Viewpoint(viewer).censor.restrict(FindingVersion.objects.all()).in_bulk(list(filter(None, wanted)))
    in_full = [_as_its_reader_may_see(entry, viewer, versions) for entry in in_full]
    described = [(e, versions[e.version].as_finding() if e.version in versions else None) for e in shown]
    clusters = frozenset(entry.cluster for entry in entries)
    return Letter(
        kind=kind_of(shown[0]),
        subject=_subject(*described[0], len(entries), clusters),
        clusters=clusters,
        sections=[
            _section(entry, finding, viewer, now) for entry, (_, finding) in zip(in_full, described, strict=False)
        ],
        namespace=min(viewer.namespaces) if viewer.namespaces and len(viewer.namespaces) == 1 else "",
        lines=[_headline(entry, finding) for entry, finding in described[len(in_full) :]],
        left_out=len(entries) - len(shown),
        incidents=[_as_data(entry, finding) for entry, finding in described],
        severity=_severity(*described[0]),
    )


def _reader_of(entries: Sequence[Entry]) -> Viewer:
    """A team's message names no more than a member of that team could see."""
    limits = [entry.notice.namespaces for entry in entries]
    namespaces = None if None in limits else frozenset(each for limit in limits for each in limit or ())
    return replace(COMMAND_LINE, namespaces=namespaces)


def _as_its_reader_may_see(entry: Entry, viewer: Viewer, versions: dict[int, FindingVersion]) -> Entry:
    if viewer.namespaces is None:
        return entry
    censor, root = Viewpoint(viewer).censor, versions.get(entry.root.version) if entry.root else None
    return replace(
        entry,
        root=structs.replace(entry.root, summary=root.summary) if entry.root and root else None,
        others=[structs.replace(alarm, summary=censor.masked(alarm.summary)) for alarm in entry.others],
    )


def link(*segments: str) -> str:
    return "/".join([settings.BASE_URL, *(quote(segment, safe="") for segment in segments), ""])


def _finding_line(finding: Finding) -> Line:
    return Line(finding.severity, one_line(finding.summary, 400), link("findings", finding.id))


def _by_length(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Those to tell in full, and those that get a line. A third dead node's remedy is the same as the first's."""
    in_full: list[Entry] = []
    in_brief: list[Entry] = []
    for entry in entries:
        alike = sum(other.incident.rule == entry.incident.rule for other in in_full)
        (in_full if len(in_full) < MOST_IN_FULL and alike < MOST_IN_FULL_OF_A_RULE else in_brief).append(entry)
    return in_full, in_brief


def _subject(entry: Entry, finding: Finding | None, count: int, clusters: frozenset[str]) -> str:
    tag = _tag(entry, finding)
    opening = f"{tag.capitalize()}:" if entry.reason in _ENDED else f"[{tag.upper()}]"
    place = some_of([one_line(cluster, 60) for cluster in clusters], 2)
    what = one_line(_claim(entry, finding), 140)
    down = [ref.partition("/")[2] for ref in entry.notice.down or () if not (finding and ref == str(finding.ref))]
    if count > 1:
        what = f"{count_of(count, 'incident')}, first: {what}"
    if entry.reason is Reason.CLOSED:
        what += f" ({entry.ending.replace('-', ' ')})"
    elif down and entry.reason not in KINDS:
        what += f"; down: {some_of(down, 2)}"
    elif entry.others and count == 1:
        what += f" +{len(entry.others):,} related"
    return f"{opening} {place}: {REMARKS.get(entry.reason, '')}{what}"


def _claim(entry: Entry, finding: Finding | None) -> str:
    """A finding's version may have expired while its incident lasted."""
    summary = finding.summary if finding else entry.incident.title if entry.notice.namespaces is None else "An incident"
    return in_the_past(summary) if entry.reason in _ENDED else summary


def _tag(entry: Entry, finding: Finding | None) -> str:
    return _severity(entry, finding) or entry.reason.value


def _severity(entry: Entry, finding: Finding | None) -> Severity | None:
    if entry.reason in _ENDED:
        return None
    return finding.severity if finding and entry.reason is Reason.VANISHED else entry.notice.severity


def _headline(entry: Entry, finding: Finding | None) -> Line:
    text = f"{entry.cluster}: {REMARKS.get(entry.reason, '')}{_claim(entry, finding)}"
    if entry.reason is Reason.CLOSED:
        text += f". {ENDINGS[entry.ending]}"
    url = link("findings", finding.id if finding else entry.incident.finding_id)
    return Line(_tag(entry, finding), one_line(text, 400), url)


def _section(entry: Entry, finding: Finding | None, viewer: Viewer, now: datetime) -> Section:
    headline, cluster_url = _headline(entry, finding), link("clusters", entry.cluster)
    incident_url, viewpoint = link("incidents", entry.incident.id), Viewpoint(viewer, None, [entry.cluster])
    if entry.reason in _ENDED:
        ended_at = entry.incident.quiet_since or now
        lasted = f"lasted {format_duration(ended_at - entry.incident.opened_at)}, until {format_time(ended_at)}."
        facts = f"It has recovered. It {lasted}" if entry.reason is Reason.RESOLVED else f"{_NO_RECOVERY} {lasted}"
        losses = _losses_to_tell(entry, viewpoint, ended_at)
        return Section(headline, facts, cluster_url, impact=losses, incident_url=incident_url)
    if finding is None:
        return Section(headline, f"{entry.incident.rule}, since {format_time(entry.incident.opened_at)}", cluster_url)
    counts = Counter(alarm.rule for alarm in entry.others)
    # The worst of each rule comes first, so that a hundred of one kind don't hide the one of another.
    by_severity = sorted(entry.others, key=lambda alarm: -alarm.severity.rank)
    examples = {alarm.rule: alarm for alarm in reversed(by_severity)}
    related = sorted(by_severity, key=lambda alarm: examples[alarm.rule] is not alarm)[:MOST_RELATED]
    when = "at" if finding.is_past_event else "since"
    impact, told = finding.facts.get(IMPACT), [finding, *entry.others]
    changes = changes_before(viewpoint, told, finding.since) if entry.reason is Reason.OPENED else []
    return Section(
        headline=headline,
        facts=f"{finding.rule}, cause {finding.full_cause}, {when} {format_time(finding.since)}{_never_mended(entry)}",
        impact=[impact] if impact else [],
        changes=[f"{format_time(change.at)}: {change.sentence}" for change in changes[:_MOST_CHANGES]],
        links=links_for(current_config(), entry.cluster, finding, now),
        incident_url=incident_url,
        finding_ids=[each.id for each in told[:_MOST_SEARCHED_FOR_LOGS]],
        cluster_url=cluster_url,
        is_open=not finding.is_past_event,
        meaning=_meaning(finding),
        root=_finding_line(entry.root) if entry.root else None,
        evidence=[one_line(line, 600) for line in finding.evidence[:MOST_STEPS] if line != impact],
        remedy=remedy_steps(finding.remedy)[:MOST_STEPS],
        related_counts=", ".join(f"{count:,} {rule}" for rule, count in counts.most_common()),
        related=[_finding_line(alarm) for alarm in related],
        related_left_out=len(entry.others) - len(related),
    )


def _losses_to_tell(entry: Entry, viewpoint: Viewpoint, ended_at: datetime) -> list[str]:
    record = IncidentRecord.objects.filter(pk=entry.incident.id).first()
    own = Story(record, viewpoint, until=ended_at).losses if record else []
    more = [f"And {count_of(len(own) - MOST_RELATED, 'more workload')}."] if len(own) > MOST_RELATED else []
    return [*(loss.sentence for loss in own[:MOST_RELATED]), *more]


def _never_mended(entry: Entry) -> str:
    """For an incident that is back because what hid it was undone."""
    earlier = IncidentRecord.objects.filter(group=entry.incident.group).exclude(pk=entry.incident.id)
    last = earlier.order_by("opened_at").values_list("ending", "ended_at").last()
    if last and last[1] and Ending(last[0]).is_unseen:
        return f". It was reported before, and closed without a recovery at {format_time(last[1])} ({last[0]})"
    return ""


def _meaning(finding: Finding) -> str:
    rule = RULES.get(finding.rule)
    cause = rule.causes.get(finding.cause) if rule else None
    return cause.meaning.replace("`", "") if cause else ""


def _as_data(entry: Entry, finding: Finding | None) -> dict[str, object]:
    names = ("rule", "cause", "kind", "namespace", "name", "node", "since", "summary", "evidence", "remedy")
    return {
        "id": entry.incident.id,
        "reason": entry.reason,
        "cluster": entry.cluster,
        "severity": entry.notice.severity,
        "opened_at": entry.incident.opened_at,
        "url": _headline(entry, finding).url,
        "finding": finding and {name: getattr(finding, name) or None for name in ("id", "group", "detail", *names)},
        "related": len(entry.others),
        "ending": entry.ending or None,
        "impact": finding and finding.facts.get(IMPACT),
    }
