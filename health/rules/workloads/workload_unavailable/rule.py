"""`workload-unavailable`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from typing import Annotated, ClassVar

from msgspec.structs import replace

from health.dependencies.blamers import missed_workloads, roots_of_most
from health.dependencies.cluster_dns import is_cluster_dns
from health.engine.commands import describe
from health.engine.context import Context
from health.engine.rule import OTHER_OWNERS, UNDECIDED, Cause, Detail, Rule, Undecided, Verdict, facts_of
from health.engine.thresholds import Thresholds
from health.engine.troubles import POD_TROUBLES, REPORTING_LAG, Layer, RootOfMost, Trouble, TroubleOf, shown
from health.findings import Certainty, Finding, Severity
from health.objects.pod import Pod
from health.objects.workloads import DaemonSet, StatefulSet, Workload, WorkloadStatus
from health.pods.displacement import alarms_on, barring_alarm, displacing_alarms
from health.pods.probe_failures import budget_of
from health.pods.status import on_silent_node, readiness_changed_at
from health.rules.workloads.workload_unavailable import cluster_dns
from health.rules.workloads.workload_unavailable.facts import OutageFacts
from health.rules.workloads.workload_unavailable.urgency import (
    has_relapsed,
    importance_of,
    is_being_rolled_out,
    recurrence_of,
)
from health.text.parts import NOTHING, Text
from health.text.saying import listed, our_words, quote, say, with_aside
from health.text.words import count_of
from health.wordings.refusals import Reason
from health.workloads import outage_timing as timing
from health.workloads.long_running import LongRunning
from health.workloads.owners import describe_workload, other_workloads, owner_says, replicas_of
from health.workloads.pod_findings import (
    findings_on,
    in_its_words,
    last_words,
    summaries_of,
    troubles_in,
    where_it_fails,
)
from health.workloads.refusals import controller_says, creation_refusal


class WorkloadUnavailableThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "workload-unavailable"
    warning_after: Annotated[timedelta, "How long it may have no replica before a warning."] = timedelta(minutes=1)
    critical_after: Annotated[timedelta, "How long until that is critical."] = timedelta(minutes=5)
    first_start: Annotated[timedelta, "How long a new StatefulSet has to make its first pod available."] = timedelta(
        minutes=10
    )
    recovered: Annotated[
        timedelta, "How long a pod that has been failing must stay Ready before it counts as available."
    ] = timedelta(minutes=1)
    degraded_share: Annotated[float, "The share of its replicas that must be down for it to be degraded."] = 0.5
    critical_share: Annotated[float, "The share that makes this critical."] = 0.8
    degraded_after: Annotated[timedelta, "How long it may be degraded before an alarm."] = timedelta(minutes=5)
    planned_move: Annotated[timedelta, "How long its pods have to come back after a drain."] = timedelta(minutes=5)
    long_down: Annotated[timedelta, "If it had been down this long when first seen, it is at most a warning."] = (
        timedelta(days=1)
    )


CAUSES = {
    "no-replicas": Cause(
        "None of its replicas is available.",
        "Mend its pods or their node. The finding gives the steps.",
        title="no available replica",
        details={"cluster-dns": Detail("cluster DNS down", "It is the cluster's DNS, which nearly every pod needs.")},
        is_outage=True,
    ),
    "degraded": Cause(
        "Half of its replicas or more have been down for some minutes. The rest carry all the load.",
        "Mend its pods or their node. The finding gives the steps.",
        title="short of replicas",
        severity="warning; critical when four fifths are down",
    ),
}
# A silent node is known to be down a little after its pods are.
_NODE_LAG = timedelta(minutes=1)
# A longer one would be cut off in the summary, so a few general words stand in for it.
_LONGEST_CLAUSE = 220
# A pod's own troubles, which no node's finding explains.
OWN_TROUBLES = (Trouble.HUNG, Trouble.CONTAINER_FAILS, Trouble.PROBE_FAILS)
POD_CLAUSES = {
    Trouble.HUNG: "a hung container is waiting out its grace period",
    Trouble.CONTAINER_FAILS: "its containers are failing ({cause})",
    Trouble.PROBE_FAILS: "its {cause} probe is failing",
    Trouble.LINGERING: "its old pods are stuck terminating",
    Trouble.PENDING: "its pods are pending ({cause})",
}
NODE_TROUBLES = {
    Trouble.KUBELET_AWAY: "is down",
    Trouble.MARKED_AS_OFF: "has a shutdown taint",
    Trouble.SHORT_OF_RESOURCES: "is under pressure",
}


@dataclass(frozen=True, slots=True)
class _Outage:
    workload: Workload
    wanted: int
    serving: int
    # Its pods that have not finished, those of them that don't serve, and the findings on those.
    pods: list[Pod]
    down: list[Pod]
    findings: list[Finding]

    @property
    def cause(self) -> str:
        return "degraded" if self.serving else "no-replicas"

    @property
    def missing(self) -> int:
        return max(self.wanted - sum(not pod.is_terminating for pod in self.pods), 0)

    def replicas_in(self, share: float) -> int:
        return max(ceil(round(self.wanted * share, 6)), 1)

    def has_lost(self, share: float) -> bool:
        return self.wanted - self.serving >= self.replicas_in(share)


_SHORT = LongRunning(where=lambda each: each.available < each.desired or (not each.desired and is_cluster_dns(each)))


def candidates(context: Context) -> list[Workload]:
    earlier = {finding.ref for finding in context.earlier.all(WorkloadUnavailableThresholds.rule)}
    return _SHORT.found(context, also=earlier) + other_workloads(context, also=earlier)


def judge(workload: Workload, context: Context) -> Verdict | Undecided | None:
    # A manifest that was never applied has no status to judge.
    if not (workload.uid or workload.metadata.creation_timestamp) and workload.status == WorkloadStatus():
        return None
    if workload.is_terminating or not (workload.desired or is_cluster_dns(workload)):
        return None
    if not context.snapshot.knows(workload.kind):
        return UNDECIDED
    limits = context.thresholds(WorkloadUnavailableThresholds, workload.namespace)
    if not workload.desired:
        return cluster_dns.scaled_to_zero(workload, context)
    earlier = context.earlier.get(limits.rule, workload.ref)
    if not earlier and workload.available > workload.desired * max(1 - limits.degraded_share, 0):
        return None
    outage = _outage_of(workload, limits, context)
    was_flapping = facts_of(earlier, OutageFacts).is_flapping
    ready = (pod for pod in outage.pods if pod.is_ready)
    if earlier and (shaky := sum(_may_fail_again(pod, was_flapping, limits, context) for pod in ready)):
        # Pods that are up between two crashes neither end the finding nor change its cause.
        steady = outage.serving - shaky
        if steady <= 0 or outage.wanted - steady >= outage.replicas_in(limits.degraded_share):
            return UNDECIDED
    if outage.wanted <= 0 or (outage.serving and not outage.has_lost(limits.degraded_share)):
        return None
    # Its callers would otherwise each be mailed as an incident of their own.
    is_missed = not outage.serving and workload.ref in missed_workloads(context)
    if not (earlier or is_missed) and _is_starting(outage, limits, context):
        return None
    since = _since(outage, earlier, limits, context)
    importance = importance_of(workload, outage.pods, context)
    flaps = not outage.serving and (was_flapping or _begins_to_flap(outage, since or context.now, limits, context))
    severity, recurrence = _severity_with_its_past(outage, since or context.now, is_missed, flaps, limits, context)
    if importance.is_critical and not outage.serving and not cluster_dns.has_a_stand_in(workload, context):
        severity = Severity.CRITICAL
    # It is too early to report. But an info finding is needed to remember when it began if the cluster doesn't say, or
    # if crashing pods keep resetting that time.
    if severity is Severity.INFO and since and not earlier and not (outage.serving and _own_findings(outage)):
        return None
    since = since or context.now
    if earlier and (earlier.cause == "degraded" or was_flapping) and not outage.serving:
        severity = max(severity, earlier.severity, key=lambda each: each.rank)
    excuse = _lasting_excuse(outage, since, earlier, limits, context)
    is_never_harmless = is_missed or not (importance.may_be_moved or outage.serving)
    harmless = NOTHING if is_never_harmless else _why_harmless(outage, since, earlier, limits, context)
    if harmless or (excuse and severity is Severity.CRITICAL):
        severity = Severity.INFO if harmless else Severity.WARNING
    verdict = _verdict(outage, severity, since, excuse, harmless, context)
    weighing = NOTHING if outage.serving or harmless or excuse else importance.why
    facts = OutageFacts(since=since, excuse=excuse, harmless=harmless, is_flapping=flaps)
    return replace(verdict, evidence=[*verdict.evidence, recurrence, weighing], facts=facts)


def _outage_of(workload: Workload, limits: WorkloadUnavailableThresholds, context: Context) -> _Outage:
    everyone = replicas_of(workload, context)
    pods = [pod for pod in everyone if not pod.is_finished]
    wanted, available = workload.desired, workload.available
    if isinstance(workload, DaemonSet):
        # Its pod serves only its own node, so it isn't missed on a node that is away or still starting.
        idle = {pod.name: pod for pod in pods if _has_no_node_to_serve(pod, limits, context)}
        pods = [pod for pod in pods if pod.name not in idle]
        wanted, available = wanted - len(idle), available - sum(pod.is_ready for pod in idle.values())
    down = [pod for pod in pods if not pod.is_serving or on_silent_node(pod, context)]
    # The status trails the pods by minReadySeconds, or for as long as the controller is away.
    serving = max(available, len(pods) - len(down))
    # Once all its pods are replaced, the new ones say why it is down, and those that are leaving don't.
    staying = [pod for pod in pods if not pod.is_terminating]
    findings = findings_on([pod for pod in down if not pod.is_terminating], context) if len(staying) >= wanted else []
    findings = findings or findings_on(down, context) or findings_on(everyone, context, [Trouble.EVICTED])
    return _Outage(workload, wanted, serving, pods, down, findings)


def _has_no_node_to_serve(pod: Pod, limits: WorkloadUnavailableThresholds, context: Context) -> bool:
    node = context.snapshot.nodes.get(pod.node)
    joined = node.metadata.creation_timestamp if node else None
    is_new = joined is not None and context.now - joined < limits.first_start
    return on_silent_node(pod, context) or (is_new and not pod.is_ready and not findings_on([pod], context))


def _may_fail_again(pod: Pod, flaps: bool, limits: WorkloadUnavailableThresholds, context: Context) -> bool:
    """A crash-looping pod is Ready for a moment after each restart."""
    ready_at = readiness_changed_at(pod, context)
    is_fresh = ready_at is not None and context.now - ready_at < limits.recovered
    return is_fresh and (flaps or any(context.found.get(trouble, pod.ref) for trouble in OWN_TROUBLES))


def _own_findings(outage: _Outage) -> list[Finding]:
    return [finding for finding in outage.findings if finding.trouble in OWN_TROUBLES]


def _is_starting(outage: _Outage, limits: WorkloadUnavailableThresholds, context: Context) -> bool:
    if outage.serving and any(finding.severity.is_alarm for finding in outage.findings):
        return False
    pods = outage.down if outage.serving else outage.pods
    return timing.is_first_rollout(outage.workload, pods, limits.first_start, context)


def _since(
    outage: _Outage, earlier: Finding | None, limits: WorkloadUnavailableThresholds, context: Context
) -> datetime | None:
    if earlier and outage.serving:
        return earlier.since
    if earlier and earlier.cause == outage.cause and not earlier.facts_as(OutageFacts).is_flapping:
        # The finding itself may date from when it was only degraded.
        return earlier.facts_as(OutageFacts).since or earlier.since
    if not outage.serving:
        return timing.down_since(outage.workload, outage.pods, context)
    down = [pod for pod in outage.down if not pod.is_terminating]
    return timing.short_since(outage.workload, down, outage.missing, outage.replicas_in(limits.degraded_share), context)


def _is_a_fault(outage: _Outage, since: datetime, limits: WorkloadUnavailableThresholds, context: Context) -> bool:
    """A restart with nothing wrong, as when the fix is rolled out, is no further outage."""
    if any(each.severity.is_alarm for each in outage.findings):
        return True
    is_long = context.now - since > limits.warning_after
    return is_long and not is_being_rolled_out(outage.workload, outage.pods, since, context)


def _begins_to_flap(outage: _Outage, since: datetime, limits: WorkloadUnavailableThresholds, context: Context) -> bool:
    workload, pods = outage.workload, outage.pods
    return (
        not _is_a_fault(outage, since, limits, context)
        and has_relapsed(workload, pods, since, limits.warning_after, context)
        and bool(recurrence_of(workload, pods, since, limits.recovered, context).before)
    )


def _severity_with_its_past(
    outage: _Outage,
    since: datetime,
    is_missed: bool,
    flaps: bool,
    limits: WorkloadUnavailableThresholds,
    context: Context,
) -> tuple[Severity, Text]:
    """With a line of evidence, if earlier outages count."""
    lasted, why = context.now - since, NOTHING
    if not outage.serving and (is_missed or flaps or _is_a_fault(outage, since, limits, context)):
        before, why = recurrence_of(outage.workload, outage.pods, since, limits.recovered, context)
        lasted += before
    severity = _severity(outage, lasted, limits)
    return Severity.WARNING if is_missed and not severity.is_alarm else severity, why


def _severity(outage: _Outage, lasted: timedelta, limits: WorkloadUnavailableThresholds) -> Severity:
    if lasted <= (limits.degraded_after if outage.serving else limits.warning_after):
        return Severity.INFO
    is_grave = outage.has_lost(limits.critical_share) if outage.serving else lasted > limits.critical_after
    return Severity.CRITICAL if is_grave else Severity.WARNING


def _lasting_excuse(
    outage: _Outage, since: datetime, earlier: Finding | None, limits: WorkloadUnavailableThresholds, context: Context
) -> str:
    """Why it is at most a warning. It is decided when first seen, so that a critical finding stays one as it ages."""
    if earlier and (earlier.cause == outage.cause or earlier.severity is Severity.CRITICAL):
        return earlier.facts_as(OutageFacts).excuse
    if not outage.serving and not earlier and timing.was_never_available(outage.workload, outage.pods, context):
        return "It has never been available, so nothing that worked is lost."
    return "It had long been down when it was first seen." if context.now - since >= limits.long_down else ""


def _why_harmless(
    outage: _Outage, since: datetime, earlier: Finding | None, limits: WorkloadUnavailableThresholds, context: Context
) -> Text:
    waiting = [pod for pod in outage.down if not pod.is_terminating]
    if waiting and all(not pod.node and (pod.spec.priority or 0) < 0 for pod in waiting):
        return say("Its pods have a negative priority: they are meant to wait when there is no room.")
    if outage.serving and not (earlier and earlier.severity.is_alarm) and _is_growing(outage, limits, context):
        return say("Its new pods are starting, and none has taken longer than it may.")
    if outage.findings and all(map(_crashes_for_now, outage.findings)) and not (earlier and earlier.severity.is_alarm):
        return say("What its pods call is still starting, or has only just started.")
    if context.now - since > limits.planned_move or (earlier and earlier.severity.is_alarm):
        return NOTHING
    if origin := timing.planned_move(outage.workload.ref, outage.pods, since, context):
        return say("Its pods were moved off {origin} on purpose, and may still be starting.", origin=origin)
    # The pod that showed the move may be gone by now.
    return facts_of(earlier, OutageFacts).harmless


def _crashes_for_now(finding: Finding) -> bool:
    return finding.trouble is Trouble.CONTAINER_FAILS and bool(finding.facts.blames) and not finding.severity.is_alarm


def _is_growing(outage: _Outage, limits: WorkloadUnavailableThresholds, context: Context) -> bool:
    workload = outage.workload
    if outage.findings or displacing_alarms(context).get(workload.ref) or any(pod.restarts for pod in outage.down):
        return False
    if isinstance(workload, StatefulSet) and workload.spec.pod_management_policy != "Parallel" and outage.missing:
        # It makes one pod at a time.
        newest = max(filter(None, (pod.metadata.creation_timestamp for pod in outage.pods)), default=None)
        is_young = newest is not None and context.now - newest <= limits.degraded_after
        return len(outage.down) <= 1 and (is_young or any(_is_within_startup(pod, context) for pod in outage.down))
    return bool(outage.down) and not outage.missing and all(_is_within_startup(pod, context) for pod in outage.down)


def _is_within_startup(pod: Pod, context: Context) -> bool:
    for status in pod.status.container_statuses:
        probe, started = pod.container(status.name).startup_probe, status.running_since
        if probe and started and status.started is False and not pod.is_terminating:
            return (context.now - context.snapshot.server_time(pod.node, started)).total_seconds() <= budget_of(probe)
    return False


def _node_alarms(outage: _Outage, since: datetime, context: Context) -> list[TroubleOf]:
    """A node is to blame only if it failed first, and took no fewer pods than fail by themselves elsewhere."""
    away = {node: alarms_on([node], context, [Trouble.KUBELET_AWAY]) for node in {pod.node for pod in outage.down}}
    lost = [(pod, root) for pod in outage.down for root in away[pod.node][:1]]
    in_time = [
        root
        for pod, root in lost
        if context.found.accounting_for(root)[0].since - since
        <= (_NODE_LAG if on_silent_node(pod, context) else REPORTING_LAG)
    ]
    own = [finding for finding in _own_findings(outage) if not away.get(finding.node)]
    if lost or own:
        return sorted(in_time)[:1] if len(in_time) >= len(own) else []
    unscheduled = next((pod for pod in outage.down if not pod.node), None)
    displacing = displacing_alarms(context).get(outage.workload.ref)
    return displacing or (barring_alarm(unscheduled, context) if unscheduled else [])


def _verdict(
    outage: _Outage, severity: Severity, since: datetime, excuse: str, harmless: Text, context: Context
) -> Verdict:
    workload, findings, postponed = outage.workload, outage.findings, context.found.postponed
    node_alarms = _node_alarms(outage, since, context)
    refusal = creation_refusal(workload, context) if outage.missing else None
    lacks_pods = not node_alarms and outage.missing >= max(len(findings), 1)
    trait = None if node_alarms else where_it_fails(findings, outage.pods, context)
    where = trait.where if trait else NOTHING
    why, steps = _why(outage, node_alarms, refusal if lacks_pods else None, context)
    share = f"{outage.serving} of {count_of(outage.wanted, 'replica')} available"
    has = share if outage.serving else "no available replica"
    is_dns = not outage.serving and cluster_dns.is_the_only_dns(workload, context)
    role = ", the cluster's DNS," if is_dns else ""
    state = say("{workload:kind}{role} has {has}: {why}", workload=workload, role=role, has=has, why=why)
    # It is as sure as the finding whose remedy it gives.
    rollout = _rollout_behind(outage, context) if findings and not (node_alarms or lacks_pods) else None
    certainty = None if findings or node_alarms or refusal else Certainty.UNKNOWN
    return Verdict(
        cause=outage.cause,
        detail="cluster-dns" if is_dns else None,
        certainty=rollout.certainty if rollout else certainty,
        severity=severity,
        since=since,
        summary=with_aside(state, where),
        evidence=[
            cluster_dns.LOSS if is_dns else NOTHING,
            say("{share} since {since}.", share=share, since=since),
            say("Not serving: {pods}.", pods=listed(outage.down, named="name")) if outage.down else NOTHING,
            owner_says(workload),
            *summaries_of(findings[:3]),
            last_words(outage.down),
            controller_says(refusal),
            harmless or our_words(excuse),
        ],
        remedy=[where and say("It fails {where}. Keep it off them until it runs there.", where=where), *steps],
        explained_by=[
            *([(Trouble.CANNOT_CREATE_PODS, workload.ref)] if lacks_pods else []),
            *shown(node_alarms),
            # After an API server outage, it waits for the word on its pods' nodes.
            *(postponed and postponed.intersection((Trouble.KUBELET_AWAY, pod.node_ref) for pod in outage.down)),
            *roots_of_most(findings, context),
            RootOfMost(troubles_in(findings), below=Layer.POD),
        ],
        owing_to=findings[0] if findings and not (is_dns or node_alarms or lacks_pods) else None,
        workload=workload.ref,
    )


def _rollout_behind(outage: _Outage, context: Context) -> Finding | None:
    ref = outage.workload.ref
    rollout = context.found.get(Trouble.BAD_ROLLOUT, ref)
    return rollout if rollout in context.found.accounting_for((Trouble.DOES_NOT_SERVE, ref)) else None


def _why(
    outage: _Outage, node_alarms: list[TroubleOf], refusal: Reason | None, context: Context
) -> tuple[Text, Sequence[Text]]:
    """The cause as a clause, and the steps to take."""
    look = describe_workload(outage.workload, context)
    if node_alarms:
        trouble, node = node_alarms[0]
        step = say("Start with the finding on {node:node}.", node=node)
        return say("{node:node} {state}", node=node, state=NODE_TROUBLES[trouble]), [step, look]
    if refusal:
        step = say("Change its pod template, or the quota or policy that refuses it. The controller retries.")
        aside = say("over quota") if "exceeded quota" in refusal.said else NOTHING
        return with_aside(say("its pods can't be created"), aside), [step, look]
    if outage.findings:
        first = outage.findings[0]
        why = in_its_words(first)
        if len(why.plain) > _LONGEST_CLAUSE and first.trouble in POD_CLAUSES:
            why = say(POD_CLAUSES[first.trouble], cause=first.cause)
        # A failing rollout knows the way back.
        return why, (_rollout_behind(outage, context) or first).texts.remedy
    if outage.down:
        pod = outage.down[0]
        step = say("{pod:Pod name} is {status}. See what it waits for.", pod=pod, status=quote(pod, pod.display_status))
        some = say("{count} of its pods are not ready", count=len(outage.down))
        return some if outage.serving else say("none of its pods is ready"), [step, describe(pod.ref, context)]
    if not context.snapshot.knows("Pod"):
        return say("its pods could not be read"), [say("See what state its pods are in."), look]
    step = say("No refusal is on record. Check that the controller manager runs, and that the workload is not paused.")
    return say("pods are missing") if outage.serving else say("it has no running pod"), [step, look]


WORKLOAD_UNAVAILABLE = Rule[Workload](
    id=WorkloadUnavailableThresholds.rule,
    kinds=("Deployment", "StatefulSet", "DaemonSet", OTHER_OWNERS),
    kinds_in_words="Deployment, StatefulSet, DaemonSet, and any other owner of pods that are meant to keep running",
    when="It has none of the replicas that it wants, or half of them are down. A first rollout is not reported until "
    "its progress deadline has passed. It is at most a warning if it was never available, or had been down for a day "
    "when first seen. It is info just after a planned move such as a drain, and while its pods wait for room at a "
    "negative priority. A DaemonSet's pods on silent or new nodes are not counted. It alarms at once if pods that "
    "call it fail, except in the first five minutes of an install. The cluster's DNS is reported even if it "
    "is scaled to 0. From its third outage in two hours, their lengths are added up. So are outages too "
    "short for an alarm, if the same pod keeps failing and is back for at most ten times as long as it was down.",
    severity="warning; critical once it lasts, or at once if its tier is critical",
    causes=CAUSES,
    thresholds=WorkloadUnavailableThresholds,
    facts=OutageFacts,
    candidates=candidates,
    judge=judge,
    reports=Trouble.DOES_NOT_SERVE,
    after=(*POD_TROUBLES, *NODE_TROUBLES, Trouble.CANNOT_CREATE_PODS, Trouble.EVICTED, Trouble.BAD_ROLLOUT),
    layer=Layer.NEEDED_WORKLOAD,
)
