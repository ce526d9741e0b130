"""`terminating-surplus`."""

from datetime import datetime, timedelta
from typing import Annotated, ClassVar, NamedTuple

from health.engine.commands import kubectl
from health.engine.context import Context
from health.engine.rule import Cause, Rule, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Layer, Trouble, shown
from health.findings import Severity
from health.objects.pod import Pod
from health.objects.workloads import Deployment, Workload
from health.pods.displacement import alarms_on, terminating_by_workload, terminating_in_the_way
from health.pods.requests import load_of
from health.pods.terminations import deletion_requested_at
from health.text.parts import NOTHING, Text
from health.text.saying import listed, quote, say
from health.text.words import count_of
from health.util.quantity import format_amount
from health.wordings.refusals import reason_in
from health.workloads.refusals import controller_says


class TerminatingSurplusThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "terminating-surplus"
    blocked: Annotated[timedelta, "How long new pods may be held up before a warning."] = timedelta(minutes=1)


CAUSES = {
    "blocks-scheduling": Cause(
        "Its terminating pods still hold the room on their nodes that its new pods need.",
        "The rollout goes on once they are gone. To avoid the wait, add capacity or make the pods exit sooner.",
        title="terminating pods blocking new ones",
    ),
    "blocks-quota": Cause(
        "Its terminating pods still count against a ResourceQuota, so its new pods can't be created.",
        "The rollout goes on once they are gone. To avoid the wait, raise the quota or make the pods exit sooner.",
        title="terminating pods filling a quota",
    ),
    "over-surge": Cause(
        "It has more pods than replicas plus maxSurge, because Kubernetes doesn't count terminating pods toward "
        "that limit.",
        "Nothing, while there is room. Allow for them when you size nodes, quotas and connection pools.",
        title="more pods than maxSurge allows",
        severity="info",
    ),
}


class Surplus(NamedTuple):
    cause: str
    effect: Text
    evidence: Text
    blocked_since: datetime | None = None


def candidates(context: Context) -> list[Deployment]:
    deployments = context.snapshot.all(Deployment)
    owners = [owner for owner in terminating_by_workload(context) if owner.kind == "Deployment"]
    return [deployments[owner.key] for owner in owners if owner.key in deployments]


def judge(deployment: Deployment, context: Context) -> Verdict | None:
    if not deployment.desired or deployment.is_terminating:
        return None
    leaving = terminating_by_workload(context)[deployment.ref]
    staying = [pod for pod in context.snapshot.pods_of(deployment.ref) if not (pod.is_terminating or pod.is_finished)]
    total, ceiling = len(leaving) + len(staying), deployment.surge_ceiling
    surplus = _blocks_scheduling(leaving, staying, context) or _blocks_quota(deployment, leaving, context)
    if surplus is None and total <= ceiling:
        return None
    surplus = surplus or Surplus(
        "over-surge",
        say("{total} pods exist where the rollout allows for {ceiling}", total=total, ceiling=ceiling),
        say("Kubernetes doesn't count terminating pods toward that limit."),
    )
    first_request = min(filter(None, map(deletion_requested_at, leaving)), default=None)
    since = max(filter(None, (surplus.blocked_since, first_request)), default=None)
    patience = context.thresholds(TerminatingSurplusThresholds, deployment.namespace).blocked
    is_stalled = surplus.cause != "over-surge" and since is not None and context.now - since > patience
    deadline = max(pod.metadata.deletion_timestamp or context.now for pod in leaving)
    overdue = [pod for pod in leaving if (pod.metadata.deletion_timestamp or context.now) < context.now]
    count = count_of(len(leaving), "terminating pod")
    return Verdict(
        cause=surplus.cause,
        severity=Severity.WARNING if is_stalled else Severity.INFO,
        since=since,
        summary=say("{owner:kind} has {count}, so {effect}", owner=deployment, count=count, effect=surplus.effect),
        evidence=[
            say("Terminating: {pods}, due to be gone by {at}.", pods=listed(leaving, named="name"), at=deadline),
            _held(leaving),
            say("Pods in all: {total}. Replicas plus maxSurge: {ceiling}.", total=total, ceiling=ceiling),
            surplus.evidence,
        ],
        remedy=[
            CAUSES[surplus.cause].step,
            kubectl(context, "describe", "resourcequota", namespace=deployment.namespace)
            if surplus.cause == "blocks-quota"
            else kubectl(context, "get", "pods", "-o", "wide", namespace=deployment.namespace),
        ],
        explained_by=shown(alarms_on([pod.node for pod in overdue], context, [Trouble.KUBELET_AWAY])[:1]),
        workload=deployment.ref,
    )


def _blocks_scheduling(leaving: list[Pod], staying: list[Pod], context: Context) -> Surplus | None:
    blocked = [(pod, found) for pod in staying if not pod.node and (found := terminating_in_the_way(pod, context))]
    keys = {pod.key for pod in leaving} if blocked else set()
    waiting = [pod for pod, blockers in blocked if any(blocker.key in keys for blocker in blockers)]
    if not waiting:
        return None
    since = min(filter(None, (pod.metadata.creation_timestamp for pod in waiting)), default=None)
    evidence = say("Waiting for their room: {pods}.", pods=listed(waiting, named="name"))
    return Surplus("blocks-scheduling", say("its new pods find no room on a node"), evidence, since)


def _blocks_quota(deployment: Deployment, leaving: list[Pod], context: Context) -> Surplus | None:
    if not any(_is_charged(pod, context.now) for pod in leaving):
        return None
    for workload in (deployment, *context.snapshot.children_of(deployment.ref)):
        failure = workload.condition("ReplicaFailure") if isinstance(workload, Workload) else None
        if failure and failure.is_true and "exceeded quota" in failure.message:
            evidence = controller_says(reason_in(failure.message, workload.ref))
            return Surplus(
                "blocks-quota", say("the quota refuses its new pods"), evidence, failure.last_transition_time
            )
    return None


def _is_charged(pod: Pod, now: datetime) -> bool:
    """A quota lets go of a stuck pod one more grace period after its deadline."""
    overdue = now - (pod.metadata.deletion_timestamp or now)
    return overdue.total_seconds() <= (pod.metadata.deletion_grace_period_seconds or 0)


def _held(leaving: list[Pod]) -> Text:
    held = sorted(load_of(leaving).requests.items())
    amounts = [f"{resource} {format_amount(resource, amount)}" for resource, amount in held if resource != "pods"]
    return say("They still hold {amounts}.", amounts=quote(leaving[0], ", ".join(amounts))) if amounts else NOTHING


TERMINATING_SURPLUS = Rule[Deployment](
    id=TerminatingSurplusThresholds.rule,
    kinds=("Deployment",),
    when="Its terminating pods still use room on nodes and in quotas, although a rollout doesn't count them "
    "against maxSurge.",
    severity="info; warning once it lasts",
    causes=CAUSES,
    thresholds=TerminatingSurplusThresholds,
    needs=("Pod", "Deployment", "ReplicaSet"),
    candidates=candidates,
    judge=judge,
    reports=Trouble.SURPLUS,
    after=(Trouble.KUBELET_AWAY,),
    layer=Layer.DEPENDENCY,
)
