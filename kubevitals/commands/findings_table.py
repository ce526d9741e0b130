"""Findings for a terminal: the worst incident first, each with its other findings beneath its cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from health.downtime.spells import Spell
from health.engine.grouping import OLD, by_incident
from health.findings import Finding, Severity
from health.text.words import count_of, format_time, some_of
from kubevitals.commands.output import Screen

# Of findings with the same root, rule, cause and severity, this many are shown in full. The rest are only named.
SHOWN_ALIKE = 3
_DEEPEST = 5
SEVERITY_COLUMN = 10
# In place of a root, for the incidents that are listed apart.
_OLD = "old"


def count_by_severity(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(f"{counts[severity]:,} {severity}" for severity in reversed(Severity) if counts[severity])


class FindingsTable:
    def __init__(
        self, screen: Screen, findings: Sequence[Finding], spells: Iterable[Spell], now: datetime, *, show_all: bool
    ) -> None:
        self.screen = screen
        self.now = now
        self.show_all = show_all
        # What is printed beneath each finding. Beneath None is the first finding of each incident.
        self.by_root: defaultdict[str | None, list[Finding]] = defaultdict(list)
        by_id = {finding.id: finding for finding in findings}
        placings = []
        for lead, *rest in by_incident(findings, spells):
            starts = [finding.since for finding in (lead, *rest) if finding.severity.is_alarm]
            self.by_root[_OLD if starts and now - max(starts) > OLD else None].append(lead)
            placed = {lead.id}
            for finding in rest:
                root = by_id.get(finding.caused_by or "", lead)
                above = root.id if root.id in placed else lead.id
                self.by_root[above].append(finding)
                placed.add(finding.id)
                placings.append((above, finding.id))
        # A root is as urgent as its worst symptom.
        self._worst_under = {finding.id: finding.severity.rank for finding in findings}
        for above, below in reversed(placings):
            self._worst_under[above] = max(self._worst_under[above], self._worst_under[below])

    def print(self) -> None:
        self._print_beneath(None)
        if _OLD in self.by_root:
            self.screen.blank()
            self.screen.text("Broken for over a day", style="heading")
            self._print_beneath(_OLD)

    def _print_beneath(self, top: str | None) -> None:
        """With a stack of its own, as a chain may be of any length."""
        levels = [self._print_level(top, 0)]
        while levels:
            if printed := next(levels[-1], None):
                levels.append(self._print_level(printed.id, len(levels)))
            else:
                levels.pop()

    def _print_level(self, root: str | None, depth: int) -> Iterator[Finding]:
        """Pauses after each finding that it prints in full."""
        groups: defaultdict[tuple[object, ...], list[Finding]] = defaultdict(list)
        for finding in sorted(self.by_root.get(root, ()), key=lambda finding: -self._worst_under[finding.id]):
            groups[finding.rule, finding.full_cause, finding.severity, self._worst_under[finding.id]].append(finding)
        for alike in groups.values():
            shown = alike if self.show_all or len(alike) <= SHOWN_ALIKE + 1 else alike[:SHOWN_ALIKE]
            for finding in shown:
                self._print_finding(finding, depth)
                yield finding
            if rest := alike[len(shown) :]:
                self._print_rest(rest, depth)

    def _print_heading(self, finding: Finding, subject: str, depth: int) -> int:
        """Returns the indent of what follows."""
        lead = ("  " + "    " * (min(depth, _DEEPEST) - 1) + "> " if depth else "") + finding.severity.upper().ljust(
            SEVERITY_COLUMN
        )
        self.screen.blank()
        self.screen.text(f"{subject}  {finding.rule}: {finding.hedged_cause}", lead=lead, style=finding.severity)
        return len(lead)

    def _print_finding(self, finding: Finding, depth: int) -> None:
        screen = self.screen
        indent = self._print_heading(finding, str(finding.ref), depth)
        screen.text(finding.summary, indent=indent)
        if not finding.severity.is_alarm and not self.show_all:
            return
        on_node = f", on {finding.node}" if finding.node and finding.kind != "Node" else ""
        # A finding that nothing dates begins when it is first seen.
        since = (
            "Since just now, or an unknown time" if finding.since == self.now else f"Since {format_time(finding.since)}"
        )
        screen.text(f"{since}{on_node}", indent=indent, style="quiet")
        for line in finding.evidence:
            screen.text(line, indent=indent, lead="- ")
        screen.steps(finding.texts.remedy, indent=indent)

    def _print_rest(self, rest: Sequence[Finding], depth: int) -> None:
        indent = self._print_heading(rest[0], f"{len(rest):,} more", depth)
        symptoms = sum(len(self.by_root.get(finding.id, ())) for finding in rest)
        names = some_of((finding.ref.key for finding in rest), 20)
        self.screen.text(f"{names}, with {count_of(symptoms, 'related finding')}" if symptoms else names, indent=indent)
