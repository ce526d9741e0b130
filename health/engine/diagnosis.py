"""Run the rules over a snapshot."""

from collections.abc import Container, Sequence
from datetime import datetime
from sys import intern
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from health.blind_spots import blind_spots
from health.engine.endings import Ending
from health.engine.grouping import grouped
from health.engine.ignoring import is_ignored
from health.engine.impact import with_impact
from health.engine.linking import Clues, choose_roots
from health.engine.outcomes import TUNING, Outcomes
from health.engine.rule import UNDECIDED, Context, Rule, Verdict
from health.engine.symptom_throttle import STORM, StormRest
from health.findings import SEVERITY_RANKS, Finding
from health.nodes.kubelet_liveness import is_silent, quiet_nodes
from health.objects.meta import Ref
from health.policy import Policy
from health.remedy import remedy_text
from health.rules.catalogue import rules_for
from health.state.snapshot import OTHER_PODS, Snapshot
from health.text.words import count_of, one_line
from health.util.progress import OnProgress, reporting, unreported

# For each finding that was judged in this poll, where to look for its root.
Roots = dict[tuple[str, Ref], Clues]


class Diagnosis(Struct, frozen=True):
    # Worst first, except in a poll of a storm, which has no use for an order.
    findings: list[Finding]
    not_checked: list[str]
    silent_nodes: set[str]
    # The part of `not_checked` that comes from costly rules. It still holds at the polls that skip them.
    advice_notes: list[str]
    # By id, the findings that were open before and have ended without a recovery.
    endings: dict[str, Ending] = {}
    # By id, the findings that had ended unconfirmed, and whose outcome is now known.
    settled: dict[str, Ending] = {}
    # The next `Snapshot.unconfirmed`.
    unconfirmed: dict[str, tuple[Finding, datetime]] = {}


def diagnose(
    snapshot: Snapshot,
    now: datetime,
    policy: Policy,
    *,
    skip_costly: bool = False,
    changed: Container[Ref] | None = None,
    on_progress: OnProgress = unreported,
    rules: Sequence[Rule[Any]] | None = None,
) -> Diagnosis:
    """All that is open now, including earlier findings that the data can neither confirm nor clear.

    `changed` holds the objects that changed since the diagnosis before, and allows `StormRest`. `rules` are by
    default those that the policy leaves on; with others, no finding is given an ending.
    """
    context = Context(snapshot, now, policy)
    is_partial = rules is not None
    rules = rules_for(policy) if rules is None else rules
    rest = StormRest(context, changed) if changed is not None and len(snapshot.open_findings) > STORM else None
    roots: Roots = {}
    advice_notes: list[str] = []
    for rule in rules:
        noted = len(context.not_checked)
        if rule.needs_every_pod and not snapshot.knows(OTHER_PODS):
            continue
        if not all(snapshot.knows(kind) for kind in rule.needs) or (rule.costly and skip_costly):
            _keep_earlier(rule, context)
        else:
            _apply(rule, context, roots, rest, on_progress)
        if rule.costly:
            advice_notes += context.not_checked[noted:]
    advice_rules = {rule.id for rule in rules if rule.costly}
    findings = grouped(snapshot.cluster, context.findings.values(), choose_roots(context, roots), advice_rules)
    findings = with_impact(findings, context)
    if rest is None:
        findings.sort(key=lambda f: (-SEVERITY_RANKS[f.severity], f.since, f.rule, f.namespace, f.name))
    silent_nodes = {node.name for node in quiet_nodes(context) if is_silent(node.name, context)}
    not_checked = [*blind_spots(snapshot, rules), *context.not_checked]
    if is_partial:
        return Diagnosis(findings, not_checked, silent_nodes, advice_notes)
    outcomes = Outcomes(context, {each.id: each for each in findings})
    endings = (outcomes.of_just_ended(), outcomes.now_settled(), outcomes.still_unconfirmed())
    return Diagnosis(findings, not_checked, silent_nodes, advice_notes, *endings)


def finding_from(rule_id: str, subject: Ref, verdict: Verdict, context: Context) -> Finding:
    obj = context.snapshot.get(subject)
    workload = verdict.workload or (context.snapshot.top_owner(obj) if obj else None)
    earlier = context.earlier(rule_id, subject)
    since = verdict.since or (earlier.since if earlier else context.now)
    tuning = context.policy.tuning_of(rule_id, subject)
    finding = Finding(
        id=context.id_of(rule_id, subject),
        rule=rule_id,
        cause=verdict.cause,
        detail=verdict.detail,
        severity=context.policy.severity(rule_id, verdict.cause, subject.namespace, verdict.severity),
        kind=subject.kind,
        namespace=subject.namespace,
        name=subject.name,
        node=verdict.node or (subject.name if subject.kind == "Node" else ""),
        since=since,
        summary=one_line(verdict.summary, 300),
        # The pods of one node or workload repeat these texts.
        evidence=tuple([intern(one_line(line)) for line in verdict.evidence]),
        remedy=intern(remedy_text(verdict.remedy)),
        workload_kind=workload.kind if workload else "",
        workload_name=workload.name if workload else "",
        labels=verdict.labels or (obj.metadata.labels if obj else earlier.labels if earlier else {}),
        facts={**verdict.facts, TUNING: tuning} if tuning else dict(verdict.facts),
    )
    # An open finding keeps its start as its cause moves on. Each past event has a time of its own.
    if earlier and earlier.since < since and not finding.is_past_event:
        return replace(finding, since=earlier.since)
    return finding


def _apply(rule: Rule[Any], context: Context, roots: Roots, rest: StormRest | None, on_progress: OnProgress) -> None:
    # One odd object must not hide the findings on all others, so any error is reported and passed over.
    try:
        candidates = list(rule.candidates(context))
    except Exception as error:
        context.cannot_check(one_line(f"{rule.id} failed: {error!r}"))
        _keep_earlier(rule, context)
        return
    failures = []
    for candidate in reporting(candidates, on_progress):
        subject = candidate.ref
        if rest and rest.keeps(rule.id, subject):
            context._index(rule, context.findings[rule.id, subject])
            continue
        try:
            verdict = rule.judge(candidate, context)
            if verdict is None:
                continue
            if verdict is not UNDECIDED:
                finding = finding_from(rule.id, subject, verdict, context)
                clues = Clues(verdict.dimensions, verdict.sums_up, verdict.roots, is_dated=verdict.since is not None)
                _open(rule, finding, clues, context, roots)
                continue
        except Exception as error:
            failures.append(f"{subject}: {error!r}")
        if (earlier := context.earlier(rule.id, subject)) and _is_wanted(earlier, context):
            context.add(rule, earlier)
    if failures:
        context.cannot_check(one_line(f"{rule.id} failed on {count_of(len(failures), 'object')}, first {failures[0]}"))


def _open(rule: Rule[Any], finding: Finding, clues: Clues, context: Context, roots: Roots) -> None:
    if not _is_wanted(finding, context):
        return
    key = (rule.id, finding.ref)
    if context.postponed.isdisjoint((*clues.dimensions, *clues.proven)) or context.earlier(*key):
        context.add(rule, finding)
        roots[key] = clues
    else:
        # A symptom that opened before its root would be mailed as an incident of its own. So would its own symptoms.
        context.postponed.update([key, *rule.explains(finding, context)])


def _keep_earlier(rule: Rule[Any], context: Context) -> None:
    for finding in context.all_earlier(rule.id):
        if _is_wanted(finding, context):
            context.add(rule, finding)


def _is_wanted(finding: Finding, context: Context) -> bool:
    return context.policy.is_enabled(finding.rule, finding.namespace) and not is_ignored(finding, context.snapshot)
