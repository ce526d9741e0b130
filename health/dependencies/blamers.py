"""For the rules that report what failing pods blame: who blames what, and what follows from that for the finding."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from health.dependencies.complaints import Complaint
from health.dependencies.outside_causes import PROGRAM_TROUBLES, complaint_in
from health.dependencies.serving import serving_at
from health.engine.commands import logs
from health.engine.context import Context, once_per_poll
from health.engine.troubles import Shown, Trouble
from health.findings import Certainty, Finding, subject_key
from health.objects.meta import Ref
from health.objects.service import Service
from health.objects.workloads import DaemonSet, Deployment
from health.pods.candidates import pod_in
from health.pods.memo import once_per
from health.text.parts import Text
from health.text.saying import listed


class Blamers(NamedTuple):
    # Alarms first, then the surest. Never empty.
    findings: Sequence[Finding]

    @property
    def is_alarm(self) -> bool:
        return self.findings[0].severity.is_alarm

    @property
    def certainty(self) -> Certainty:
        return Certainty.SHOWN if any(f.certainty is Certainty.SHOWN for f in self.findings) else Certainty.LIKELY

    @property
    def workloads(self) -> set[Ref]:
        return {each.workload or each.ref for each in self.findings}

    @property
    def named(self) -> Text:
        return listed(self.workloads, 3, "kind")

    def sole_workload_in(self, namespace: str) -> Ref | None:
        first = self.findings[0]
        return first.workload if len(self.workloads) == 1 and first.namespace == namespace else None

    def complaint(self, context: Context) -> Complaint | None:
        return complaint_in(self.findings[0], context)

    def log_command(self, context: Context) -> Text:
        first = self.findings[0]
        pod = context.snapshot.pods[first.ref.key]
        is_waiting = any(each.name == first.facts.program and each.state.waiting for each in pod.all_statuses)
        return logs(pod, first.facts.program, context, previous=is_waiting and first.trouble is not Trouble.PENDING)


@once_per()
def blamers_of(kind: str, context: Context) -> Mapping[Ref, Blamers]:
    """By the object of this kind that they blame. A rule that asks comes `after` the `PROGRAM_TROUBLES`."""
    found = defaultdict(list)
    for finding in (each for trouble in PROGRAM_TROUBLES for each in context.found.all(trouble)):
        if (blamed := finding.facts.blames) and blamed.kind == kind and pod_in(finding, context.snapshot):
            found[blamed].append(finding)
    return {ref: Blamers(sorted(findings, key=_order)) for ref, findings in found.items()}


@once_per_poll
def missed_workloads(context: Context) -> set[Ref]:
    """Those that pods with an alarm can't reach: the cluster's DNS, and what is behind the Services that they blame."""
    blamed = [
        pair for kind in (Service.kind, Deployment.kind, DaemonSet.kind) for pair in blamers_of(kind, context).items()
    ]
    missed = set()
    for ref in (ref for ref, blamers in blamed if blamers.is_alarm):
        serving = serving_at(ref, context)
        missed.update(serving.workloads if serving else [ref])
    return missed


def roots_of_most(findings: Sequence[Finding], context: Context) -> Sequence[Shown]:
    """Of the Service whose outage most of these blame. Its own finding may be dated late, or be only on its pods."""
    for blamed, count in Counter(each.facts.blames for each in findings).most_common(1):
        serving = serving_at(blamed, context) if blamed and 2 * count > len(findings) else None
        if serving and (not serving.ready or (serving.since and serving.since > findings[0].since)):
            return serving.roots
    return []


def _order(finding: Finding) -> tuple[bool, bool, Ref]:
    return not finding.severity.is_alarm, finding.certainty is not Certainty.SHOWN, subject_key(finding)
