"""Run rules over their candidates, and turn their verdicts into findings."""

import logging
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from health.engine.context import Context
from health.engine.ignoring import is_ignored
from health.engine.linking import Clues
from health.engine.rule import UNDECIDED, Rule, Verdict, explains_nothing
from health.engine.symptom_throttle import SymptomThrottle
from health.engine.tiers import WorkloadTier, declared_tier
from health.engine.troubles import RootOfMost
from health.findings import Finding, Severity, finding_id, title_for
from health.objects.meta import Ref
from health.rules.catalogue import REPORTERS, RULES
from health.state.snapshot import OTHER_PODS
from health.text.storing import stored
from health.text.words import count_of, one_line
from health.util.progress import OnProgress, reporting

_log = logging.getLogger(__name__)


class Judging:
    """Of one poll. What it finds goes into `context.found`."""

    def __init__(self, context: Context, throttle: SymptomThrottle | None, on_progress: OnProgress) -> None:
        self._context, self._throttle, self._on_progress = context, throttle, on_progress
        # By id, for each finding that was judged and not carried over.
        self.clues: dict[str, Clues] = {}

    def apply_all(self, rules: Sequence[Rule[Any]], *, skip_costly: bool) -> list[str]:
        """Returns what the costly ones could not check."""
        context, snapshot = self._context, self._context.snapshot
        context.found.to_come = {rule.reports for rule in rules}
        advice_notes: list[str] = []
        for rule in rules:
            noted = len(context.not_checked)
            context.found.to_come.discard(rule.reports)
            if rule.needs_every_pod and not snapshot.knows(OTHER_PODS):
                continue
            if not all(snapshot.knows(kind) for kind in rule.needs) or (rule.costly and skip_costly):
                self._keep_earlier(rule)
            else:
                self._apply(rule)
            if rule.costly:
                advice_notes += context.not_checked[noted:]
        return advice_notes

    def _apply(self, rule: Rule[Any]) -> None:
        """One odd object must not hide the findings on all others, so any error is reported and passed over."""
        context, found, failed = self._context, self._context.found, 0
        # Only the first is kept: an error holds on to every frame that it passed through.
        first_failure: tuple[Ref, Exception] | None = None
        try:
            candidates = list(rule.candidates(context))
        except Exception as error:
            self._report(f"{rule.id} failed", error)
            self._keep_earlier(rule)
            return
        resting = self._throttle.resting(rule.id) if self._throttle else {}
        for candidate in reporting(candidates, self._on_progress):
            subject = candidate.ref
            if standing := resting.get(subject):
                found.put(standing, subject)
                if rule.explains is not explains_nothing:
                    found.note_explained(standing, rule.explains(standing, context))
                continue
            try:
                verdict = rule.judge(candidate, context)
                if verdict is None:
                    continue
                if verdict is not UNDECIDED:
                    self._open(rule, subject, verdict)
                    continue
            except Exception as error:
                failed, first_failure = failed + 1, first_failure or (subject, error)
            if earlier := context.earlier.get(rule.id, subject):
                self._keep(rule, earlier)
        if first_failure:
            subject, first = first_failure
            self._report(f"{rule.id} failed on {count_of(failed, 'object')}", first, f", first {subject}")

    def _report(self, what: str, error: Exception, where: str = "") -> None:
        """The error can name anything, so it goes to the log alone."""
        _log.error("%s", one_line(what + where), exc_info=error)
        self._context.cannot_check(f"{what} ({type(error).__name__}); the log has the error")

    def _keep_earlier(self, rule: Rule[Any]) -> None:
        for finding in self._context.earlier.all(rule.id):
            self._keep(rule, finding)

    def _keep(self, rule: Rule[Any], finding: Finding) -> None:
        if self._is_wanted(finding):
            self._context.found.add(finding, rule.explains(finding, self._context))

    def _open(self, rule: Rule[Any], subject: Ref, verdict: Verdict) -> None:
        context, postponed = self._context, self._context.found.postponed
        finding = finding_from(rule, subject, verdict, context)
        if not self._is_wanted(finding):
            return
        if postponed and self._must_wait(finding, verdict):
            # A symptom that opened before its root would be mailed as an incident of its own. So would its symptoms.
            postponed.update([finding.trouble_of] if rule.reports else [], rule.explains(finding, context))
        else:
            self.clues[finding.id] = Clues(verdict.explained_by, verdict.since is not None)
            context.found.add(finding, rule.explains(finding, context))

    def _must_wait(self, finding: Finding, verdict: Verdict) -> bool:
        """It is new, and a trouble that may explain it is postponed."""
        suspects = (each for each in verdict.explained_by if not isinstance(each, RootOfMost))
        is_new = self._context.earlier.get(finding.rule, finding.ref) is None
        return is_new and not self._context.found.postponed.isdisjoint(suspects)

    def _is_wanted(self, finding: Finding) -> bool:
        if self._context.policy.mutes and is_ignored(finding, self._context.snapshot):
            return False
        return self._context.policy.is_enabled(finding.rule, finding.namespace)


def finding_from(rule: Rule[Any], subject: Ref, verdict: Verdict, context: Context) -> Finding:
    snapshot, cause = context.snapshot, rule.causes[verdict.cause]
    facts = verdict.facts or rule.facts()
    earlier, workload, labels = context.earlier.get(rule.id, subject), verdict.workload, verdict.labels
    if not (workload and labels):
        obj = snapshot.get(subject)
        workload = workload or (snapshot.top_owner(obj) if obj else None)
        labels = labels or (obj.metadata.labels if obj else earlier.labels if earlier else {})
    since, is_past_event = verdict.since or context.now, cause.past_event_of == subject.kind
    # An open finding keeps its start as its cause moves on. Each past event has a time of its own.
    if earlier and (verdict.since is None or (earlier.since < since and not is_past_event)):
        since = earlier.since
    if tuning := context.policy.tuning_of(rule.id, subject):
        facts = replace(facts, tuning=tuning)
    if verdict.becomes:
        facts = replace(facts, becomes=finding_id(snapshot.cluster, REPORTERS[verdict.becomes].id, subject))
    known = cause.details.get(verdict.detail or "", cause)
    title, certainty = known.title, known.certainty
    if why := verdict.owing_to:
        certainty = why.certainty or certainty
        title += f" ({RULES[why.rule].title_of(why.cause, why.detail)})"
    severity = context.policy.severity(rule.id, verdict.cause, subject.namespace, verdict.severity)
    if severity is Severity.CRITICAL and declared_tier(workload or subject, snapshot) == WorkloadTier.LOW:
        severity = Severity.WARNING
    summary, evidence, remedy, marks = stored(verdict.summary, verdict.evidence, verdict.remedy)
    return Finding(
        id=finding_id(snapshot.cluster, rule.id, subject),
        rule=rule.id,
        trouble=rule.reports,
        cause=verdict.cause,
        detail=verdict.detail,
        is_past_event=is_past_event,
        is_outage=cause.is_outage,
        severity=severity,
        certainty=verdict.certainty or certainty,
        kind=subject.kind,
        namespace=subject.namespace,
        name=subject.name,
        node=verdict.node or (subject.name if subject.kind == "Node" else ""),
        since=since,
        title=title_for(subject, workload, title),
        summary=summary,
        evidence=evidence,
        remedy=remedy,
        marks=marks,
        workload_kind=workload.kind if workload else "",
        workload_name=workload.name if workload else "",
        backed_by=verdict.backed_by,
        labels=labels,
        facts=facts,
    )
