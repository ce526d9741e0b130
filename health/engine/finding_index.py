"""Findings by rule and object. A rule asks for its own by its id, and for another's by the trouble that it reports."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from operator import attrgetter

from health.engine.troubles import Trouble, TroubleOf
from health.findings import Finding, subject_key
from health.objects.meta import Ref


class FindingIndex:
    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._by_rule: dict[str, dict[Ref, Finding]] = {}
        # What the rules that have yet to run report.
        self.to_come: set[Trouble | None] = set()
        for _, of_one_rule in groupby(findings, attrgetter("rule")):
            self._put(list(of_one_rule))

    def get(self, rule: str, subject: Ref) -> Finding | None:
        return (self._by_rule.get(rule) or self.by_subject(rule)).get(subject)

    def all(self, rule: str) -> Collection[Finding]:
        return self.by_subject(rule).values()

    def by_subject(self, rule: str) -> Mapping[Ref, Finding]:
        if rule in self.to_come:
            raise LookupError(f"{rule!r} is not known yet: it is missing from the `after` of the rule that asks")
        return self._by_rule.get(rule) or {}

    def _put(self, findings: list[Finding]) -> None:
        """All are of one rule."""
        self._table_for(findings[0]).update(zip(map(subject_key, findings), findings, strict=True))

    def _table_for(self, finding: Finding) -> dict[Ref, Finding]:
        table = self._by_rule.get(finding.rule)
        if table is None:
            table = self._by_rule[finding.rule] = self._by_rule[finding.trouble or finding.rule] = {}
        return table


class FoundSoFar(FindingIndex):
    """What the rules that have run in this poll found, and what that explains."""

    def __init__(self) -> None:
        super().__init__()
        self.by_id: dict[str, Finding] = {}
        self.explainers: defaultdict[TroubleOf, list[Finding]] = defaultdict(list)
        # Troubles whose finding would open now, but for the time that kubelets get after the API server was away.
        self.postponed: set[TroubleOf] = set()

    def add(self, finding: Finding, explains: Iterable[TroubleOf]) -> None:
        self._table_for(finding)[subject_key(finding)] = self.by_id[finding.id] = finding
        for trouble in explains:
            self.explainers[trouble].append(finding)

    def accounting_for(self, trouble: TroubleOf) -> list[Finding]:
        """The finding that reports it, and those that explain it."""
        own, others = self.get(*trouble), self.explainers.get(trouble, [])
        return [own, *others] if own else others
