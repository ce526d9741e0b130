"""Run the rules for someone who waits for a release."""

from collections.abc import Collection
from datetime import datetime

from msgspec.structs import replace

from health.engine.context import Context
from health.engine.diagnosis import diagnose
from health.findings import Finding
from health.policy import Policy, RuleSettings, Scope
from health.state.snapshot import Snapshot

# The rules hold these back, so as to page nobody for what may pass. Here `health.releases.hopeless` decides that.
_AT_ONCE = Scope(
    rules={
        "container-failing": RuleSettings(thresholds={"warning_after": "0s"}),
        "pod-pending": RuleSettings(thresholds={"info_after": "1s"}),
        "job-failed": RuleSettings(thresholds={"recent": "3650d"}),
    }
)


def unjudged(snapshot: Snapshot, now: datetime, namespaces: Collection[str]) -> Context:
    """With no findings. They only say why a release is not healthy, so this is enough to see that it is."""
    return Context(snapshot, now, _policy(namespaces))


def _policy(namespaces: Collection[str]) -> Policy:
    """What users have turned off or muted is about pages, so it does not count here."""
    return Policy(_AT_ONCE, watch_namespaces=namespaces, mutes=False)


def judged(snapshot: Snapshot, now: datetime, namespaces: Collection[str]) -> Context:
    """With all findings in `found`."""
    diagnosis = diagnose(snapshot, now, _policy(namespaces), skip_costly=True)
    snapshot.findings = diagnosis.found
    context = unjudged(snapshot, now, namespaces)
    for finding in diagnosis.findings:
        context.found.add(_without_impact(finding), ())
    return context


def _without_impact(finding: Finding) -> Finding:
    """That line comes from the downtime ledger, which is not kept here."""
    if not finding.facts.has_impact:
        return finding
    texts, facts = finding.texts, replace(finding.facts, has_impact=False)
    return replace(finding, facts=facts).with_texts(texts._replace(evidence=texts.evidence[1:]))
