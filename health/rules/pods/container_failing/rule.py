"""`container-failing`."""

import re
from datetime import datetime

from health.engine.commands import describe, logs
from health.engine.context import Context
from health.engine.rule import UNDECIDED, Cause, Rule, Undecided, Verdict
from health.engine.troubles import Trouble, on_node
from health.facts import Facts
from health.findings import Severity
from health.objects.pod import UNREADY_PODS, Pod
from health.objects.workloads import Job
from health.pods.candidates import earlier_on, exited_lately, pods_to_judge
from health.pods.explanation import Explanation
from health.pods.log_tails import is_read_error
from health.pods.probe_kills import may_hide_a_kill
from health.pods.recovery import up_since
from health.pods.siblings import contrast_evidence
from health.pods.status import on_silent_node, readiness_changed_at, server_time
from health.rules.pods.container_failing.causes import explain_fault
from health.rules.pods.container_failing.exit_codes import EXIT_CODES
from health.rules.pods.container_failing.faults import ContainerFailingThresholds, Fault, fault_of, memory_limit
from health.text.shortening import shortened
from health.text.words import count_of, format_time
from health.util.quantity import format_amount
from health.wordings.crash_texts import CRASH_DETAILS
from health.wordings.pull_errors import PULL_DETAILS
from health.wordings.start_errors import START_DETAILS
from health.workloads.job_runs import is_made_good, true_condition

SEVERITY = "warning; info for a Job's pod while retries remain"
_AFTER_A_WAIT = "info; warning once it lasts"
CAUSES = {
    "memory-limit-too-low": Cause(
        SEVERITY,
        "The memory limit is too small for the runtime even to start the container. Its errors rarely say so.",
        "Raise the memory limit, and check its unit: `100m` is a tenth of a byte, where `100Mi` was meant.",
    ),
    "oom-killed": Cause(
        SEVERITY,
        "The kernel killed the container because it reached its memory limit, or the node ran out of memory.",
        "If it met its own limit, raise that. If the node ran out, set the memory requests of its pods to real use.",
        {
            "own-limit": "It used all that its memory limit allows.",
            "node": "It has no limit, or it was killed just when the node reported SystemOOM.",
        },
    ),
    "crash-loop": Cause(
        SEVERITY,
        "The program keeps exiting by itself, and the kubelet waits longer before each restart. Or a Job's run failed.",
        "Read the end of the last run's log, where a program says why it gives up.",
        CRASH_DETAILS,
    ),
    "image-decryption": Cause(
        _AFTER_A_WAIT,
        "The image is encrypted, and the node has no key that opens it.",
        "Put the private key in the runtime's key folder on the node, or keep the pod to nodes that have it.",
    ),
    "image-pull": Cause(
        _AFTER_A_WAIT,
        "The node can't pull the image.",
        "Check the image's name and tag, the pod's imagePullSecrets, and that the node can reach the registry.",
        PULL_DETAILS,
    ),
    "start-error": Cause(
        _AFTER_A_WAIT,
        "The container can't be created or started: a Secret, ConfigMap, mount or command is missing or wrong, "
        "its postStart hook fails, or the runtime can't create a new sandbox for a pod that has run before.",
        "Check the container's command, env references, mounts and securityContext. The kubelet retries by itself.",
        START_DETAILS,
    ),
}
SUMMARIES = {
    "memory-limit-too-low": "can't run: its memory limit{limit} is too low",
    "oom-killed": "ran out of memory{limit} and was killed",
    "crash-loop": "{exits}{code}{why}",
    "image-decryption": "can't start: the node has no key to decrypt image {image}",
    "image-pull": "can't pull image {image}{why}",
    "start-error": "can't be started: {error}",
}
# Errors that can pass by themselves.
_ONLY_SLOW = re.compile(r"deadline exceeded|context canceled|QPS exceeded|is reserved for|timed out waiting", re.I)


def candidates(context: Context) -> list[Pod]:
    return pods_to_judge(
        ContainerFailingThresholds.rule,
        context,
        [key for key, pod in context.snapshot.indexed(UNREADY_PODS).items() if pod.node],
        exited_lately(context, ContainerFailingThresholds, lambda limits: limits.recent),
    )


def judge(pod: Pod, context: Context) -> Verdict | Undecided | None:
    if pod.is_terminating or pod.status.phase == "Succeeded" or _was_disrupted(pod):
        return None
    if on_silent_node(pod, context):
        return UNDECIDED
    limits = context.thresholds(ContainerFailingThresholds, pod.namespace)
    owner = pod.controller
    is_jobs = owner is not None and owner.kind == "Job"
    job = context.snapshot.all(Job).get(owner.key) if owner and is_jobs else None
    if job and (true_condition(job, "Complete", "SuccessCriteriaMet") or is_made_good(job, context)):
        return None
    faults = [fault for status in pod.all_statuses if (fault := fault_of(pod, status, limits, context))]
    if not faults:
        return UNDECIDED if _is_trying_again(pod, context) else None
    fault = min(faults, key=lambda fault: list(CAUSES).index(fault.cause))
    # A container that never starts uses up none of its Job's retries.
    retries_remain = is_jobs and not _is_blocked(fault) and not (job and true_condition(job, "Failed", "FailureTarget"))
    name, since, log = fault.status.name, _since(pod, fault, context), _log_of(pod, fault, context)
    known = explain_fault(pod, fault, context, log or "")
    back_at = up_since(pod, fault.status, context)
    if fault.cause in ("crash-loop", "oom-killed"):
        command = logs(pod, name, context, previous=fault.status.state.terminated is None)
    else:
        command = describe(pod.ref, context)
    return Verdict(
        cause=fault.cause,
        detail=known.detail,
        severity=Severity.INFO if retries_remain or _may_wait(pod, fault, known, limits, context) else Severity.WARNING,
        since=since,
        summary=_summary(pod, fault, known, is_up=back_at is not None),
        evidence=[
            *([f"It has been up since {format_time(back_at)}, but may fail again."] if back_at else []),
            *_evidence(pod, fault, known, context),
            *contrast_evidence(pod, context, 1 if known.detail == "architecture" else 2),
        ],
        remedy=[*(known.steps or [CAUSES[fault.cause].action]), command],
        node=pod.node,
        explained_by=on_node(pod.node, *_node_troubles(fault, known)),
        facts=Facts(uid=pod.uid, container=name, message=shortened(fault.message), up_since=back_at, log=log),
    )


def _log_of(pod: Pod, fault: Fault, context: Context) -> str | None:
    """It is read once for a finding. It is read again if the cause changes, which the old log can't explain."""
    name, earlier = fault.status.name, earlier_on(ContainerFailingThresholds.rule, pod, context)
    is_same = earlier is not None and (earlier.cause, earlier.facts.container) == (fault.cause, name)
    kept = earlier.facts.log if earlier and is_same else None
    # Releases up to 0.2 stored the kubelet's error as the log.
    return context.snapshot.logs.get((pod.key, name), None if kept and is_read_error(kept) else kept)


def _is_blocked(fault: Fault) -> bool:
    return fault.cause in ("image-decryption", "image-pull", "start-error") and fault.since is None


def _may_wait(pod: Pod, fault: Fault, known: Explanation, limits: ContainerFailingThresholds, context: Context) -> bool:
    """A container that can't start gets a little time, since what it lacks is often being made just then."""
    if not _is_blocked(fault):
        return False
    earlier = earlier_on(limits.rule, pod, context)
    since = _since(pod, fault, context) or (earlier.since if earlier else None)
    if since is None or (earlier and earlier.severity.is_alarm):
        return False
    is_slow = known.detail is None and _ONLY_SLOW.search(fault.message)
    return context.now - since <= (limits.slow_warning_after if is_slow else limits.warning_after)


def _since(pod: Pod, fault: Fault, context: Context) -> datetime | None:
    """A container that never starts has no time of its own, but it keeps its pod from being Ready."""
    return fault.since or (None if pod.is_ready else readiness_changed_at(pod, context))


def _was_disrupted(pod: Pod) -> bool:
    """Its containers were killed from outside, which `pod-evicted` reports."""
    disruption = pod.condition("DisruptionTarget")
    return pod.is_finished and bool(pod.status.reason or (disruption and disruption.is_true))


def _is_trying_again(pod: Pod, context: Context) -> bool:
    """Between two failed starts a container can read as merely being created."""
    earlier = earlier_on(ContainerFailingThresholds.rule, pod, context)
    if earlier is None or pod.is_finished:
        return False
    waits = [status.state.waiting for status in pod.all_statuses if status.name == earlier.facts.container]
    return any(wait and wait.reason in ("ContainerCreating", "PodInitializing") for wait in waits)


def _node_troubles(fault: Fault, known: Explanation) -> tuple[Trouble, ...]:
    if known.detail == "node" or "no space left" in fault.message:
        return (Trouble.SHORT_OF_RESOURCES,)
    return (Trouble.KUBELET_AWAY,) if fault.cause in ("start-error", "image-pull") else ()


def _summary(pod: Pod, fault: Fault, known: Explanation, *, is_up: bool) -> str:
    status = fault.status
    limit = memory_limit(pod, status.name)
    error = shortened(fault.message.rpartition("container process: ")[2].removesuffix(": unknown"), 150)
    what = SUMMARIES[fault.cause].format(
        limit=f" ({format_amount('memory', limit)})" if limit else "",
        exits="failed" if pod.is_finished else "kept exiting" if is_up else "keeps exiting",
        code=f" with code {status.last_run.exit_code}" if status.last_run else "",
        image=pod.container(status.name).image,
        why=f": {known.why}" if known.why else "",
        error=known.why or error,
    )
    if known.detail == "node":
        what = f"was killed because {known.why}"
    elif is_up and fault.cause == "memory-limit-too-low":
        what = what.replace("can't run", "was killed as it started")
    role = "Init container" if status in pod.status.init_container_statuses else "Container"
    return f"{role} {status.name} of pod {pod.key} {'is up now, but ' if is_up else ''}{what}"


def _evidence(pod: Pod, fault: Fault, known: Explanation, context: Context) -> list[str]:
    status, evidence = fault.status, []
    run = status.last_run
    if run and (ended := server_time(pod, run.finished_at, context)):
        evidence.append(
            f"Its last run ended at {format_time(ended)} with code {run.exit_code} ({run.reason or 'no reason'}); "
            f"{count_of(status.restart_count, 'restart')} so far."
        )
    if run and run.output.strip():
        evidence.append(f"It ended with the message: {shortened(run.output)}")
    if run and fault.cause == "crash-loop":
        if may_hide_a_kill(pod, status, context):
            evidence.append("A probe may have killed it: only events tell, and this pod's are missing or throttled.")
        elif run.exit_code in EXIT_CODES:
            evidence.append(EXIT_CODES[run.exit_code])
    if fault.message:
        evidence.append(f"The kubelet reports: {shortened(fault.message)}")
    # The line that gave the detail needs no quoting if it is in the message above.
    said = " ".join(evidence)
    evidence.extend(line for line in known.evidence if line.removeprefix("It wrote: ") not in said)
    if fault.cause in ("oom-killed", "memory-limit-too-low"):
        evidence.extend(_memory_evidence(pod, status.name, context))
    return evidence or ["The kubelet reports CrashLoopBackOff."]


def _memory_evidence(pod: Pod, container: str, context: Context) -> list[str]:
    limit = memory_limit(pod, container)
    if limit is None:
        return ["It has no memory limit, so it was the node that ran out."]
    evidence = [f"Its memory limit is {format_amount('memory', limit)}."]
    readings = context.snapshot.readings.get(pod.node)
    usage = readings.usage if readings else None
    if usage and (used := usage.pods.get(pod.key)) and used.memory_bytes is not None:
        evidence.append(f"The pod last used {format_amount('memory', used.memory_bytes)} ({usage.source}).")
    return evidence


CONTAINER_FAILING = Rule[Pod](
    id=ContainerFailingThresholds.rule,
    applies_to="Pod",
    when="A container or init container fails now, or did recently. Restarts caused by a probe are reported by "
    "`probe-failing` instead. One that is up again stays a finding for a while, and says so. If it stays up, the "
    "finding's end is dated to its recovery.",
    causes=CAUSES,
    thresholds=ContainerFailingThresholds,
    needs=("Pod",),
    candidates=candidates,
    judge=judge,
    reports=Trouble.CONTAINER_FAILS,
    after=(Trouble.KUBELET_AWAY,),
    explains=lambda finding, _: [(Trouble.CONTAINER_DOWN, finding.ref)],
)
