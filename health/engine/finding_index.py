"""Findings by rule and object. A rule asks for its own by its id, and for another's by the trouble that it reports."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from health.engine.troubles import Trouble, TroubleOf
from health.findings import Finding
from health.objects.meta import Ref


class FindingIndex:
    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._by_rule: dict[str, dict[Ref, Finding]] = {}
        for finding in findings:
            self._put(finding)

    def get(self, rule: str, subject: Ref) -> Finding | None:
        return self._of(rule).get(subject)

    def all(self, rule: str) -> Collection[Finding]:
        return self._of(rule).values()

    def _of(self, rule: str) -> dict[Ref, Finding]:
        return self._by_rule.get(rule) or {}

    def _put(self, finding: Finding) -> None:
        of_rule = self._by_rule.get(finding.rule)
        if of_rule is None:
            of_rule = self._by_rule[finding.rule] = self._by_rule[finding.trouble or finding.rule] = {}
        of_rule[finding.ref] = finding


class FoundSoFar(FindingIndex):
    """What the rules that have run in this poll found, and what that explains."""

    def __init__(self) -> None:
        super().__init__()
        self.by_id: dict[str, Finding] = {}
        self.explainers: defaultdict[TroubleOf, list[Finding]] = defaultdict(list)
        # Troubles whose finding would open now, but for the time that kubelets get after the API server was away.
        self.postponed: set[TroubleOf] = set()
        # What the rules that have yet to run report.
        self.to_come: set[Trouble | None] = set()

    def add(self, finding: Finding, explains: Iterable[TroubleOf]) -> None:
        self._put(finding)
        self.by_id[finding.id] = finding
        for trouble in explains:
            self.explainers[trouble].append(finding)

    def accounting_for(self, trouble: TroubleOf) -> list[Finding]:
        """The finding that reports it, and those that explain it."""
        own, others = self.get(*trouble), self.explainers.get(trouble, [])
        return [own, *others] if own else others

    def _of(self, rule: str) -> dict[Ref, Finding]:
        if rule in self.to_come:
            raise LookupError(f"{rule!r} is not known yet: it is missing from the `after` of the rule that asks")
        return self._by_rule.get(rule) or {}
