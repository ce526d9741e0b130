"""The ways in which a rollout stops moving."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, NamedTuple

from health.dependencies.onsets import onset_of
from health.engine.commands import describe
from health.engine.context import Context
from health.engine.thresholds import Thresholds
from health.findings import Certainty
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.workloads import Deployment
from health.pods.displacement import scheduler_refusal
from health.text.parts import Text
from health.text.saying import quote, say
from health.workloads.differences import differences
from health.workloads.outage_timing import pod_down_since
from health.workloads.owners import describe_workload
from health.workloads.pod_findings import in_its_words
from health.workloads.refusals import controller_says, creation_refusal
from health.workloads.rollouts import Rollout, closed_gates, is_crowded_out, volume_holder
from health.workloads.way_back import delete_pods, stop_one_first, use_recreate


class RolloutFailingThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "rollout-failing"
    soon_after: Annotated[
        timedelta, "With no old pod left to compare with, how soon after a rollout its pods must fail to blame it."
    ] = timedelta(minutes=30)
    gate_closed: Annotated[timedelta, "How long a new pod may wait for a readiness gate."] = timedelta(minutes=5)
    deadlocked: Annotated[timedelta, "How long a new pod may wait for an old pod's volume or node."] = timedelta(
        minutes=1
    )
    no_progress: Annotated[timedelta, "The progress deadline of StatefulSets and DaemonSets, which have none."] = (
        timedelta(minutes=10)
    )


class Account(NamedTuple):
    """Why a rollout fails, and what to do."""

    cause: str
    since: datetime | None
    why: Text
    steps: Sequence[Text]
    evidence: Sequence[Text] = ()
    certainty: Certainty | None = None


def _has_waited(pod: Pod, limit: timedelta, context: Context) -> bool:
    return context.now - (pod_down_since(pod, context) or context.now) > limit


def deadlock(rollout: Rollout, limits: RolloutFailingThresholds, context: Context) -> Account | None:
    for pod in rollout.new.pods if rollout.old_pods else ():
        if (holder := volume_holder(pod, rollout, context)) and _has_waited(pod, limits.deadlocked, context):
            why = say("the new pod needs a ReadWriteOnce volume that the old pod keeps until the new one is Ready")
            step = say(
                "Use the Recreate strategy, which stops the old pod first. It is down until the new one is Ready."
            )
            new, old = (say("{p:name} on {node}", p=p, node=Ref("Node", "", p.node)) for p in (pod, holder))
            line = say("Multi-Attach: {new} waits for the volume of {old}.", new=new, old=old)
            steps = [step, use_recreate(rollout.workload.ref, context)]
            return Account("stalled", pod.metadata.creation_timestamp, why, steps, [line])
        if not pod.node and _has_waited(pod, limits.deadlocked, context) and is_crowded_out(pod, rollout, context):
            why = say("the new pod may not share a node with an old one, and no old one stops until it is Ready")
            step = say("Let an old pod stop first, which leaves one replica fewer meanwhile. Or add a node.")
            line = say("The scheduler says of {pod:name}: {it}", pod=pod, it=quote(pod, scheduler_refusal(pod)))
            steps = [step, stop_one_first(rollout.workload.ref, context)]
            return Account("stalled", pod.metadata.creation_timestamp, why, steps, [line])
    return None


def outdated_pods(rollout: Rollout, context: Context) -> Account | None:
    """Its template was changed after its pods began to fail, in a way that bears on their fault."""
    old, mended = rollout.new, rollout.waiting
    if not (mended and mended.template and old.template):
        return None
    changes = differences(old.template, mended.template)
    as_mended = replace(rollout, changes=changes, is_restart=False)
    alarms = {each.name: each for each in rollout.findings if each.severity.is_alarm and as_mended.could_cause(each)}
    failing = [pod for pod in old.pods if pod.name in alarms]
    began = onset_of(failing[0], context) if failing else None
    if not (began and (mended.is_reused or (mended.created_at and mended.created_at > began))):
        return None
    why = say("it keeps a failing pod of an outdated template, where {why}", why=in_its_words(alarms[failing[0].name]))
    step = say(
        "The template is already at {r}. Delete the failing pods, as the controller won't. They come back with that, "
        "and keep their claims.",
        r=mended.title,
    )
    lines = [say("In {r}, {it}.", r=mended.title, it=quote(rollout.workload, str(each))) for each in changes[:3]]
    return Account("stalled", began, why, [step, delete_pods(rollout, failing, context)], lines, Certainty.SHOWN)


def closed_gate(rollout: Rollout, limits: RolloutFailingThresholds, context: Context) -> Account | None:
    is_rolling = rollout.old_pods or not (rollout.has_completed or any(pod.is_ready for pod in rollout.new.pods))
    for pod in rollout.new.pods if is_rolling else ():
        if (gates := closed_gates(pod)) and _has_waited(pod, limits.gate_closed, context):
            why = say("its new pods run, but readiness gate {gate} stays closed", gate=quote(pod, gates[0]))
            step = say(
                "Read the log of the controller that sets this gate, usually a load balancer's, and check that "
                "the load balancer's own health check can reach the new pods."
            )
            line = say("Nothing has set the gate of {pod:name}.", pod=pod)
            if gate := pod.condition(gates[0]):
                said = quote(pod, gate.message or gate.reason or gate.status)
                line = say("The gate of {pod:pod name} says: {said}", pod=pod, said=said)
            return Account("stalled", pod_down_since(pod, context), why, [step, describe(pod.ref, context)], [line])
    return None


def out_of_time(rollout: Rollout, limits: RolloutFailingThresholds, context: Context) -> Account | None:
    workload, progressing = rollout.workload, rollout.workload.condition("Progressing")
    waiting = [pod for pod in rollout.new.pods if not pod.is_ready]
    alarms = [each for each in rollout.findings if each.severity.is_alarm]
    is_filler = waiting and all(not pod.node and (pod.spec.priority or 0) < 0 for pod in waiting)
    if not rollout.older or workload.spec.paused or is_filler:
        return None
    if isinstance(workload, Deployment):
        is_done = not waiting and len(rollout.new.pods) >= workload.desired and not rollout.old_pods
        is_stale = 0 < workload.status.observed_generation < workload.metadata.generation
        if is_done or is_stale or not progressing or progressing.reason != "ProgressDeadlineExceeded":
            return None
        since = progressing.last_transition_time
        late = say("It has passed its progress deadline of {n} s.", n=workload.spec.progress_deadline_seconds)
    else:
        is_rolling = workload.spec.update_strategy.type != "OnDelete" and not _is_held(rollout)
        stuck = [pod for pod in waiting if _has_waited(pod, limits.no_progress, context)]
        if not (is_rolling and rollout.old_pods and stuck and alarms):
            return None
        since = pod_down_since(stuck[0], context)
        late = say("No more pods are updated until {pod:name} is Ready.", pod=stuck[0])
    if first := next(iter(rollout.findings), None):
        return Account("stalled", since, in_its_words(first), first.texts.remedy, [late])
    if refusal := creation_refusal(workload, context):
        steps = [
            say("Change its pod template, or the quota or policy that refuses it."),
            describe_workload(workload, context),
        ]
        return Account("stalled", since, say("its new pods can't be created"), steps, [late, controller_says(refusal)])
    step = say("If its pods are only slow to start or to stop, raise progressDeadlineSeconds. See what they wait for:")
    look = describe(waiting[0].ref if waiting else workload.ref, context)
    return Account("stalled", since, say("it has passed its progress deadline"), [step, look], [late])


def _is_held(rollout: Rollout) -> bool:
    """Whether a partition keeps all the remaining old pods as they are, on purpose."""
    return len(rollout.old_pods) <= rollout.workload.spec.update_strategy.rolling_update.partition
