"""Write the letter about some incidents. It stays small however many there are."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from msgspec.structs import replace

from alerts.deciding.state import Alarm, Entry, Reason
from alerts.messages.course import account_of_the_end, has_happened_before, history_of, notes_on
from alerts.messages.letter import Letter, Line, Section, link
from alerts.messages.sources import Reader, Sources
from alerts.models import Message
from health.engine.chain import link_subject
from health.engine.endings import ENDINGS
from health.findings import Finding, Severity
from health.text.saying import say
from health.text.scoping import LEFT_OUT
from health.text.words import count_of, format_time, one_line, some_of
from store.config.file import current_config
from store.config.links import links_for
from store.models import FindingVersion
from store.queries.parameters import as_parameter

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
_CAUSE_FIRST = say("The cause is in another namespace. These steps only matter if the trouble outlasts it.")
_HIDDEN_ROOT = Line("", "a fault in another namespace")
_MOST_CHANGES = 5
_MOST_SEARCHED_FOR_LOGS = 200
REMARKS = {Reason.WORSE: "Worse: ", Reason.REPEAT: "Still open: ", Reason.ACKNOWLEDGED: "Acknowledged: "}
_KINDS_OF_NEWS = {Reason.OPENED: "new", Reason.WORSE: "worse", Reason.REPEAT: "still open"}


@dataclass(frozen=True, slots=True)
class _Told:
    """An entry with its findings, worded for its reader."""

    entry: Entry
    # None if its version has expired while its incident lasted.
    finding: Finding | None
    # Those that the reader may see.
    roots: list[Finding]
    reported_at: datetime | None

    @classmethod
    def of(cls, entry: Entry, versions: Mapping[int, FindingVersion]) -> Self:
        seen = (versions[root.version] for root in entry.roots if root.version in versions)
        roots = [replace(root.as_subject(), summary=root.summary) for root in seen]
        version = versions.get(entry.version)
        return cls(entry, version.as_finding(), roots, version.valid_from) if version else cls(entry, None, roots, None)

    @property
    def has_ended(self) -> bool:
        return self.entry.reason in (Reason.RESOLVED, Reason.CLOSED)

    @property
    def is_caused_elsewhere(self) -> bool:
        own = ("", self.finding.namespace) if self.finding else ("",)
        return any(root.namespace not in own for root in self.entry.roots)

    @property
    def title(self) -> str:
        if self.finding:
            return self.finding.title
        return self.entry.incident.title if self.entry.notice.namespaces is None else "An incident"

    @property
    def severity(self) -> Severity | None:
        if self.has_ended:
            return None
        has_vanished = self.entry.reason is Reason.VANISHED
        return self.finding.severity if self.finding and has_vanished else self.entry.notice.severity

    @property
    def tag(self) -> str:
        return self.severity or self.entry.reason.value

    @property
    def url(self) -> str:
        url = link("findings", self.finding.id if self.finding else self.entry.incident.finding_id)
        # The same finding may be open again, for another fault, by the time that this is read.
        return f"{url}?at={as_parameter(self.reported_at)}" if self.has_ended and self.reported_at else url


def kind_of(entry: Entry) -> Message.Kind:
    return KINDS.get(entry.reason, Message.Kind.ALARM)


def incident_letter(entries: Sequence[Entry], sources: Sources) -> Letter:
    """All entries are of one kind and for one recipient."""
    ordered = sorted(entries, key=lambda e: (-e.notice.severity.rank, -len(e.others), e.incident.opened_at, e.version))
    in_full, in_brief = _by_length(ordered)
    shown = in_full + in_brief[:MOST_LINES]
    clusters = frozenset(entry.cluster for entry in entries)
    # A namespace of one name may be another team's in the next cluster.
    readers = {name: _reader_of([entry for entry in entries if entry.cluster == name]) for name in clusters}
    versions: dict[int, FindingVersion] = {}
    for reader in set(readers.values()):
        versions |= sources.versions(reader, [entry for entry in shown if readers[entry.cluster] == reader])
    described = [_Told.of(entry, versions) for entry in shown]
    return Letter(
        kind=kind_of(shown[0]),
        subject=_subject(described, entries, clusters),
        clusters=clusters,
        sections=[_section(told, readers[told.entry.cluster], sources) for told in described[: len(in_full)]],
        places=_places_of(entries) if all(readers.values()) else frozenset(),
        lines=[_headline(told, told.title + _again(told.entry)) for told in described[len(in_full) :]],
        left_out=len(entries) - len(shown),
        incidents=[_as_data(told) for told in described],
        severity=described[0].severity,
    )


def _reader_of(entries: Sequence[Entry]) -> Reader:
    """A team's message names no more than a member of that team could see."""
    limits = [entry.notice.namespaces for entry in entries]
    return None if None in limits else frozenset(each for limit in limits for each in limit or ())


def _places_of(entries: Sequence[Entry]) -> frozenset[tuple[str, str]]:
    return frozenset((entry.cluster, namespace) for entry in entries for namespace in entry.notice.namespaces or ())


def _line(finding: Finding, text: str) -> Line:
    return Line(finding.severity, text, link("findings", finding.id))


def _by_length(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Those to tell in full, and those that get a line. A third dead node's remedy is the same as the first's."""
    in_full: list[Entry] = []
    in_brief: list[Entry] = []
    for entry in entries:
        alike = sum(other.incident.rule == entry.incident.rule for other in in_full)
        (in_full if len(in_full) < MOST_IN_FULL and alike < MOST_IN_FULL_OF_A_RULE else in_brief).append(entry)
    return in_full, in_brief


def _subject(described: list[_Told], entries: Sequence[Entry], clusters: frozenset[str]) -> str:
    told, count = described[0], len(entries)
    entry, finding = told.entry, told.finding
    opening = f"{told.tag.capitalize()}:" if told.has_ended else f"[{told.tag.upper()}]"
    place = some_of([one_line(cluster, 60) for cluster in clusters], 2)
    what = one_line(told.title, 140) + _again(entry)
    # Who is told of a symptom must see at once that the cause lies elsewhere.
    if roots := [root for root in told.roots if finding and _is_another_thing(root, finding)]:
        what += f", caused by {one_line(roots[0].title, 100)}"
    down = [ref.partition("/")[2] for ref in entry.notice.down or () if not (finding and ref == str(finding.ref))]
    reasons = Counter(each.reason for each in entries)
    remark = REMARKS.get(entry.reason, "")
    if len(reasons) > 1:
        # One remark for all would pass a new incident off as one that is known.
        kinds = ", ".join(f"{reasons[each]:,} {word}" for each, word in _KINDS_OF_NEWS.items() if reasons[each])
        remark = ""
        what = f"{count_of(count, 'incident')} ({kinds}), first: {what}"
    elif count > 1:
        what = f"{count_of(count, 'incident')}, first: {what}"
    if entry.reason is Reason.CLOSED:
        what += f" ({entry.ending.replace('-', ' ')})"
    elif down and entry.reason not in KINDS:
        what += f"; down: {some_of(down, 2)}"
    elif entry.others and count == 1:
        what += f" +{len(entry.others):,} related"
    new = next((each for each in described if each.entry.reason is Reason.OPENED), told)
    what += f"; new: {one_line(new.title, 100)}" if new is not told else ""
    return f"{opening} {place}: {remark}{what}"


def _again(entry: Entry) -> str:
    return ", again" if entry.reason is Reason.OPENED and has_happened_before(entry) else ""


def _is_another_thing(root: Finding, symptom: Finding) -> bool:
    return root.namespace != symptom.namespace or link_subject(root) != link_subject(symptom)


def _headline(told: _Told, what: str) -> Line:
    entry = told.entry
    ending = f". {ENDINGS[entry.ending]}" if entry.reason is Reason.CLOSED else ""
    return Line(told.tag, one_line(f"{entry.cluster}: {REMARKS.get(entry.reason, '')}{what}{ending}", 400), told.url)


def _section(told: _Told, reader: Reader, sources: Sources) -> Section:
    entry, finding = told.entry, told.finding
    headline = _headline(told, finding.summary if finding and not told.has_ended else told.title)
    cluster_url, incident_url = link("clusters", entry.cluster), link("incidents", entry.incident.id)
    if told.has_ended:
        facts, losses = account_of_the_end(entry, reader, sources)
        facts += f" Last reported: {finding.summary}." if finding else ""
        return Section(headline, facts, cluster_url, impact=losses, incident_url=incident_url)
    if finding is None:
        return Section(headline, f"{entry.incident.rule}, since {format_time(entry.incident.opened_at)}", cluster_url)
    notes = notes_on(entry, sources)
    counts = Counter(alarm.rule for alarm in entry.others)
    began = f"{'at' if finding.is_past_event else 'since'} {format_time(finding.since)}"
    related, everything = _related(entry), [finding, *entry.others]
    changes = sources.changes(reader, entry.cluster, everything) if entry.reason is Reason.OPENED else []
    roots = [_line(root, root.title if LEFT_OUT in root.summary else root.summary) for root in told.roots]
    return Section(
        headline=headline,
        facts=f"{finding.rule}, cause {finding.hedged_cause}, {began}{history_of(entry, sources)}",
        impact=[*_unreached(entry), *notes, *(line for line in (finding.impact, finding.chain) if line)],
        changes=[f"{format_time(change.at)}: {change.sentence}" for change in changes[:_MOST_CHANGES]],
        links=links_for(current_config(), entry.cluster, finding, sources.now),
        incident_url=incident_url,
        finding_ids=[each.id for each in everything[:_MOST_SEARCHED_FOR_LOGS]],
        cluster_url=cluster_url,
        is_open=not finding.is_past_event,
        roots=roots if len(roots) == len(entry.roots) else [*roots, _HIDDEN_ROOT],
        evidence=[
            one_line(line, 600) for line in finding.evidence[:MOST_STEPS] if line not in (finding.impact, finding.chain)
        ],
        remedy=[*([_CAUSE_FIRST] if told.is_caused_elsewhere else []), *finding.texts.remedy[:MOST_STEPS]],
        related_counts=", ".join(f"{count:,} {rule}" for rule, count in counts.most_common()),
        related=[_line(alike[0], _label_of(alike, finding)) for alike in related],
        related_left_out=len(entry.others) - sum(map(len, related)),
    )


def _related(entry: Entry) -> list[list[Alarm]]:
    """By title, which the pods of a workload share. One of each rule comes first, or a hundred could hide it."""
    by_title = defaultdict(list)
    for alarm in sorted(entry.others, key=lambda alarm: -alarm.severity.rank):
        by_title[alarm.title, alarm.kind, alarm.rule].append(alarm)
    examples = {alike[0].rule: alike for alike in reversed(by_title.values())}
    return sorted(by_title.values(), key=lambda alike: examples[alike[0].rule] is not alike)[:MOST_RELATED]


def _label_of(alike: list[Alarm], lead: Finding) -> str:
    title = alike[0].title
    if (title, alike[0].kind) == (lead.title, lead.kind):
        return f"{title} ({count_of(len(alike), 'more pod')})"
    return f"{title} ({len(alike):,} pods)" if len(alike) > 1 else title


def _unreached(entry: Entry) -> list[str]:
    teams = sorted(entry.unreached)
    if not teams:
        return []
    whom = f"the team {teams[0]}" if len(teams) == 1 else f"the teams {some_of(teams)}"
    return [one_line(f"This comes to you because {whom} may not have been told. {entry.unreached[teams[0]]}", 600)]


def _as_data(told: _Told) -> dict[str, object]:
    entry, finding = told.entry, told.finding
    names = (
        "rule",
        "cause",
        "kind",
        "namespace",
        "name",
        "node",
        "team",
        "since",
        "title",
        "summary",
        "evidence",
        "remedy",
    )
    return {
        "id": entry.incident.id,
        "reason": entry.reason,
        "cluster": entry.cluster,
        "severity": entry.notice.severity,
        "opened_at": entry.incident.opened_at,
        "url": told.url,
        "finding": finding
        and {name: getattr(finding, name) or None for name in ("id", "group", "detail", "certainty", *names)},
        "earlier": entry.incident.earlier,
        "related": len(entry.others),
        "ending": entry.ending or None,
        "impact": (finding and finding.impact) or None,
        "chain": (finding and finding.chain) or None,
    }
