"""Findings by rule and object. A rule asks for its own by its id, and for another's by the trouble that it reports."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from health.engine.troubles import Trouble, TroubleOf
from health.findings import Finding, subject_key
from health.objects.meta import Ref


class FindingIndex:
    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self.by_id: dict[str, Finding] = {}
        self._by_rule: dict[str, dict[Ref, Finding]] = {}
        # What the rules that have yet to run report.
        self.to_come: set[Trouble | None] = set()
        for finding in findings:
            self.put(finding)

    def get(self, rule: str, subject: Ref) -> Finding | None:
        return (self._by_rule.get(rule) or self.by_subject(rule)).get(subject)

    def all(self, rule: str) -> Collection[Finding]:
        return self.by_subject(rule).values()

    def by_subject(self, rule: str) -> Mapping[Ref, Finding]:
        if rule in self.to_come:
            raise LookupError(f"{rule!r} is not known yet: it is missing from the `after` of the rule that asks")
        return self._by_rule.get(rule) or {}

    def put(self, finding: Finding, subject: Ref | None = None) -> None:
        """In place of the one with its id. `subject` is its `ref`, if that is at hand."""
        table = self._by_rule.get(finding.rule)
        if table is None:
            table = self._by_rule[finding.rule] = self._by_rule[finding.trouble or finding.rule] = {}
        table[subject or subject_key(finding)] = self.by_id[finding.id] = finding

    def root_of(self, finding_id: str) -> str | None:
        return self.by_id[finding_id].caused_by


class FoundSoFar(FindingIndex):
    """What the rules that have run in this poll found, and what that explains."""

    def __init__(self) -> None:
        super().__init__()
        # The ids of all but the symptoms that rest, which keep their root.
        self.awake: dict[str, None] = {}
        self.roots_of_resting: set[str] = set()
        self.explainers: defaultdict[TroubleOf, list[Finding]] = defaultdict(list)
        # Troubles whose finding would open now, but for the time that kubelets get after the API server was away.
        self.postponed: set[TroubleOf] = set()

    def add(self, finding: Finding, explains: Iterable[TroubleOf]) -> None:
        self.put(finding)
        self.awake[finding.id] = None
        self.note_explained(finding, explains)

    def note_explained(self, finding: Finding, troubles: Iterable[TroubleOf]) -> None:
        for trouble in troubles:
            self.explainers[trouble].append(finding)

    def accounting_for(self, trouble: TroubleOf) -> list[Finding]:
        """The finding that reports it, and those that explain it."""
        own, others = self.get(*trouble), self.explainers.get(trouble, [])
        return [own, *others] if own else others
