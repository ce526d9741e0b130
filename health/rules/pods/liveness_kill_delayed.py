"""`liveness-kill-delayed`."""

from datetime import datetime, timedelta
from typing import Annotated, ClassVar

from health.engine.commands import kubectl, logs
from health.engine.context import Context
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble, on_node
from health.facts import Facts
from health.findings import Severity
from health.nodes.remedies import kill_container, read_log
from health.objects.container import ContainerStatus
from health.objects.pod import Pod
from health.pods.candidates import earlier_on, pods_to_judge
from health.pods.probe_kills import ProbeKills, announced_kills, killed_pod_keys
from health.pods.status import on_silent_node, server_time
from health.text.words import format_time


class KillDelayedThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "liveness-kill-delayed"
    still_running: Annotated[timedelta, "How long a killed container may keep running."] = timedelta(seconds=60)
    abandoned: Annotated[
        timedelta,
        "If a container is still running and ready this long after its grace period ended, the kill is taken to "
        "have been called off.",
    ] = timedelta(minutes=10)


CAUSES = {
    "long-grace": Cause(
        "critical",
        "A container failed its probe and ignores SIGTERM. The kubelet waits out the whole grace period before "
        "restarting it, and the pod can look Running and Ready all that time.",
        "Give the probe a short `terminationGracePeriodSeconds` of its own, such as 30.",
    ),
}


class _Facts(Facts, frozen=True):
    # Which run of the container was killed, by which probe, and when.
    run: str = ""
    probe: str = ""
    killed_at: datetime | None = None


def judge(pod: Pod, context: Context) -> Verdict | Undecided | None:
    if pod.is_terminating or pod.is_finished:
        return None
    if on_silent_node(pod, context):
        return UNDECIDED
    limits = context.thresholds(KillDelayedThresholds, pod.namespace)
    for status in pod.all_statuses:
        kill = _unfinished_kill(pod, status, context)
        if kill is None or context.now - kill.latest <= limits.still_running:
            continue
        probe = pod.container(status.name).probes.get(kill.probe)
        grace = (probe and probe.termination_grace_period_seconds) or pod.spec.termination_grace_period_seconds
        # A kubelet that restarts forgets the kill, and leaves a container alone if it passes again.
        if not (status.ready and (context.now - kill.latest - limits.abandoned).total_seconds() > grace):
            return _verdict(pod, status, kill, grace, context)
    return None


def _unfinished_kill(pod: Pod, status: ContainerStatus, context: Context) -> ProbeKills | None:
    started = server_time(pod, status.running_since, context)
    if started is None:
        return None
    earlier = earlier_on(KillDelayedThresholds.rule, pod, context)
    if earlier and (facts := earlier.facts_as(_Facts)).killed_at and facts.run == _run_of(status):
        return ProbeKills(status.name, facts.probe, facts.killed_at)
    kill = announced_kills(pod, status, context)
    return kill if kill and started < kill.latest else None


def _run_of(status: ContainerStatus) -> str:
    return f"{status.name} {status.running_since}"


def _verdict(pod: Pod, status: ContainerStatus, kill: ProbeKills, grace: int, context: Context) -> Verdict:
    ends_at = kill.latest + timedelta(seconds=min(grace, 10**9))
    evidence = [
        f"The kubelet began to stop it at {format_time(kill.latest)}, and the same run is still going.",
        f"It is allowed {grace} s to exit (terminationGracePeriodSeconds).",
    ]
    if pod.is_ready:
        evidence.append("The pod still shows Ready, so Services keep sending it traffic.")
    remedy, node = [logs(pod, status.name, context)], context.snapshot.nodes.get(pod.node)
    if context.now > ends_at:
        outlook = f"should have been restarted at {format_time(ends_at)}, but still runs"
        steps = [f"The grace period is over, so check the kubelet and the container runtime on {pod.node}."]
        steps += [*(read_log(node, "kubelet") if node else []), *remedy]
    else:
        outlook = f"won't be restarted until {format_time(ends_at)}, when its {grace} s grace period ends"
        by_hand = kill_container(node, pod, status.name) if node else []
        steps = ["Keep its log:", *remedy, *by_hand]
        # A deletion need not cut the kubelet's wait short, so it helps only where a replacement doesn't wait too.
        if pod.controller and pod.controller.kind == "ReplicaSet":
            steps.append(
                f"{'Or' if by_hand else 'Then'} delete the pod: it leaves its Services and is replaced at once."
            )
            steps.append(kubectl(context, "delete", "pod", pod.name, "--wait=false", namespace=pod.namespace))
        elif not by_hand:
            steps.append("Then delete the pod, with a short grace period. What it has not yet written is lost.")
            steps.append(kubectl(context, "delete", "pod", pod.name, "--grace-period=1", namespace=pod.namespace))
        steps.append(f"For next time: {CAUSES['long-grace'].action}")
    return Verdict(
        cause="long-grace",
        severity=Severity.CRITICAL,
        since=kill.latest,
        summary=f"Container {status.name} of pod {pod.key} failed its {kill.probe} probe and {outlook}",
        evidence=evidence,
        remedy=steps,
        node=pod.node,
        explained_by=on_node(pod.node, Trouble.KUBELET_AWAY) if context.now > ends_at else (),
        facts=_Facts(uid=pod.uid, run=_run_of(status), probe=kill.probe, killed_at=kill.latest),
    )


LIVENESS_KILL_DELAYED = Rule[Pod](
    id=KillDelayedThresholds.rule,
    applies_to="Pod",
    when="The kubelet told a container to stop because it failed a probe, but the container is still running.",
    causes=CAUSES,
    thresholds=KillDelayedThresholds,
    facts=_Facts,
    needs=("Pod",),
    candidates=lambda context: pods_to_judge(KillDelayedThresholds.rule, context, killed_pod_keys(context)),
    judge=judge,
    reports=Trouble.HUNG,
    after=(Trouble.KUBELET_AWAY,),
)
