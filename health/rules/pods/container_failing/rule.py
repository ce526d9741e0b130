"""`container-failing`."""

from collections.abc import Iterator
from datetime import datetime

from health.dependencies.outside_causes import looking_outside
from health.engine.commands import describe, logs
from health.engine.context import Context
from health.engine.rule import UNDECIDED, Cause, Detail, Rule, Undecided, Verdict
from health.engine.troubles import Trouble, on_node
from health.facts import Facts
from health.findings import Certainty, Severity
from health.objects.pod import Pod
from health.objects.workloads import Job
from health.pods.candidates import UNREADY_ON_NODES, earlier_on, exited_lately, pods_to_judge
from health.pods.explanation import Explanation
from health.pods.log_tails import is_read_error
from health.pods.probe_kills import may_hide_a_kill
from health.pods.recovery import up_since
from health.pods.siblings import contrast_line
from health.pods.status import on_silent_node, readiness_changed_at, server_time
from health.rules.pods.container_failing.causes import explain_fault
from health.rules.pods.container_failing.crashes import CRASH_DETAILS, EXIT_CODES
from health.rules.pods.container_failing.faults import (
    ContainerFailingThresholds,
    Fault,
    fault_of,
    is_coming_up,
    longest_quiet,
    memory_limit,
    quiet_for,
)
from health.rules.pods.container_failing.rhythm import LAST_REPEATS
from health.text.parts import NOTHING, Text
from health.text.saying import joined, our_words, quote, say
from health.text.shortening import shortened
from health.text.words import count_of, format_duration
from health.util import lazy_re as re
from health.util.quantity import format_amount
from health.wordings.crash_texts import failure_line
from health.wordings.node_errors import TOO_LITTLE_MEMORY
from health.workloads.job_runs import is_made_good, true_condition

_AFTER_A_WAIT = "info; warning once it lasts"
_MEMORY_DETAILS = {
    "own-limit": Detail("killed at its memory limit", "It used all that its memory limit allows."),
    "node": Detail(
        "killed for its node's memory", "It has no limit, or it was killed just when the node reported SystemOOM."
    ),
}
_READ_THE_LOG = "Read the end of the last run's log, where a program says why it gives up."
CAUSES = {
    "memory-limit-too-low": Cause(
        "The memory limit is too small for the runtime even to start the container. Its errors rarely say so.",
        "Raise the memory limit, and check its unit: `100m` is a tenth of a byte, where `100Mi` was meant.",
        title="memory limit too low to start",
    ),
    "oom-killed": Cause(
        "The kernel killed the container because it reached its memory limit, or the node ran out of memory.",
        "If it met its own limit, raise that. If the node ran out, set the memory requests of its pods to real use.",
        _MEMORY_DETAILS,
        title="out of memory",
    ),
    "crash-loop": Cause(
        "The program exits when it should keep running, or ends with an error. Where it is restarted, each restart "
        "waits longer than the last.",
        _READ_THE_LOG,
        CRASH_DETAILS,
        title="crash loop",
        severity="warning; info just after its node has restarted",
        certainty=Certainty.UNKNOWN,
    ),
    "recurring": Cause(
        "It runs well for a while and then fails, again and again. That is one finding, which stays open between the "
        "failures. Reboots, clean exits and a Job's retries don't count.",
        _READ_THE_LOG,
        {
            name: detail._replace(
                title=detail.title.replace("crash loop", "recurring crash").replace("killed", "repeatedly killed")
            )
            for name, detail in (_MEMORY_DETAILS | CRASH_DETAILS).items()
        },
        title="recurring crash",
        certainty=Certainty.UNKNOWN,
    ),
    "image-decryption": Cause(
        "The image is encrypted, and the node has no key that opens it.",
        "Put the private key in the runtime's key folder on the node, or keep the pod to nodes that have it.",
        title="no key to decrypt the image",
        severity=_AFTER_A_WAIT,
    ),
    "image-pull": Cause(
        "The node can't pull the image.",
        "Check the image's name and tag, the pod's imagePullSecrets, and that the node can reach the registry.",
        {
            "not-found": Detail("image not found", "The registry has no such repository or tag."),
            "denied": Detail(
                "image pull denied", "The registry refuses access. Many answer so for a mistyped name too."
            ),
            "rate-limit": Detail(
                "image pull rate-limited", "The registry limits how often this address or account may pull."
            ),
            "registry-dns": Detail("image pull failing on DNS", "The node can't resolve the registry's name."),
            "registry-down": Detail(
                "image registry unavailable",
                "The registry can't be reached, answers with a server error, or fails to issue a token.",
            ),
            "tls": Detail(
                "image pull failing on TLS",
                "The node does not trust the registry's certificate, or the registry does not speak HTTPS.",
            ),
            "architecture": Detail(
                "no image for the node's platform", "The image has no build for the node's platform."
            ),
            "short-name": Detail("image name without a registry", "CRI-O won't guess which registry is meant."),
            "not-injected": Detail(
                "placeholder image never replaced", "Its image is `auto`, which an injector such as Istio's fills in."
            ),
        },
        title="image pull failing",
        severity=_AFTER_A_WAIT,
    ),
    "start-error": Cause(
        "The container can't be created or started: a Secret, ConfigMap, mount or command is missing or wrong, "
        "its postStart hook fails, or the runtime can't create a new sandbox for a pod that has run before.",
        "Check the container's command, env references, mounts and securityContext. The kubelet retries by itself.",
        {
            "reference": Detail(
                "Secret, ConfigMap or key missing", "A Secret or ConfigMap that it needs is missing, or a key in one."
            ),
            "command": Detail(
                "command missing or not runnable", "Its command is not in the image, or can't be run there."
            ),
            "permission": Detail(
                "container not permitted to start",
                "The user that it would run as is not allowed, or lacks a permission that it needs to start.",
            ),
            "seccomp": Detail(
                "seccomp profile failing to load",
                "Its seccomp profile (the list of system calls that it may make) can't be loaded.",
            ),
            "user-namespace": Detail(
                "user namespace unavailable",
                "It sets `hostUsers: false`, which this node or one of its volumes can't provide.",
            ),
        },
        title="container failing to start",
        severity=_AFTER_A_WAIT,
    ),
}
# Errors that can pass by themselves.
_ONLY_SLOW = re.compile(r"deadline exceeded|context canceled|QPS exceeded|is reserved for|timed out waiting", re.I)


def candidates(context: Context) -> list[Pod]:
    return pods_to_judge(
        ContainerFailingThresholds.rule,
        context,
        context.snapshot.indexed(UNREADY_ON_NODES).keys(),
        exited_lately(context, ContainerFailingThresholds, lambda limits: limits.recent),
        exited_lately(context, ContainerFailingThresholds, longest_quiet, LAST_REPEATS),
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
    fault = min(faults, key=lambda fault: list(CAUSES).index(fault.cause)) if faults[1:] else faults[0]
    # A container that never starts uses up none of its Job's retries.
    retries_remain = is_jobs and not _is_blocked(fault) and not (job and true_condition(job, "Failed", "FailureTarget"))
    name, since, log = fault.status.name, _since(pod, fault, context), _log_of(pod, fault, context)
    known = explain_fault(pod, fault, context, log or "")
    back_at = up_since(pod, fault.status, context)
    if fault.cause in ("crash-loop", "oom-killed", "recurring"):
        command = logs(pod, name, context, previous=fault.status.state.terminated is None)
    else:
        command = describe(pod.ref, context)
    return Verdict(
        cause=fault.cause,
        detail=known.detail,
        severity=Severity.INFO if retries_remain or _may_wait(pod, fault, known, limits, context) else Severity.WARNING,
        certainty=_certainty(fault, known),
        since=since,
        summary=_summary(pod, fault, known, is_up=back_at is not None),
        evidence=[
            say("It has been up since {at}, but may fail again.", at=back_at) if back_at else NOTHING,
            _rhythm_line(fault, limits),
            *_evidence(pod, fault, known, context),
            contrast_line(pod, context, 1 if known.detail == "architecture" else 2),
        ],
        remedy=[*(known.steps or [CAUSES[fault.cause].step]), command],
        node=pod.node,
        explained_by=on_node(pod.node, *_node_troubles(fault, known)),
        facts=Facts(
            uid=pod.uid,
            program=name if fault.cause == "crash-loop" else "",
            container=name,
            message=shortened(fault.message),
            up_since=back_at,
            log=log,
        ),
    )


def _certainty(fault: Fault, known: Explanation) -> Certainty | None:
    """Where it is not that of its cause or detail."""
    if fault.cause == "memory-limit-too-low" and not re.search(TOO_LITTLE_MEMORY, fault.message, re.I):
        return Certainty.LIKELY
    is_unread = fault.cause in ("image-pull", "start-error") and not (known.why or known.detail)
    return Certainty.UNKNOWN if is_unread else known.certainty


def _rhythm_line(fault: Fault, limits: ContainerFailingThresholds) -> Text:
    if fault.rhythm is None:
        return NOTHING
    return say(
        "Its latest runs ended at about {ends}. This stays open until it has not failed for {quiet}.",
        ends=joined(say("{at}", at=at) for at in fault.rhythm.ends[-4:]),
        quiet=format_duration(quiet_for(fault.rhythm, limits)),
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
    earlier = earlier_on(limits.rule, pod, context)
    if not _is_blocked(fault):
        return is_coming_up(pod, fault, context) and not (earlier and earlier.severity.is_alarm)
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
    if known.detail == "node" or ("no space left" in fault.message and known.detail != "registry-down"):
        return (Trouble.SHORT_OF_RESOURCES,)
    return (Trouble.KUBELET_AWAY,) if fault.cause in ("start-error", "image-pull") else ()


def _summary(pod: Pod, fault: Fault, known: Explanation, *, is_up: bool) -> Text:
    return say(
        "{role} {name} of {pod:pod} {but}{what}",
        role="Init container" if fault.status in pod.status.init_container_statuses else "Container",
        name=quote(pod, fault.status.name),
        pod=pod,
        but="is up now, but " if is_up else "",
        what=_what_fails(pod, fault, known, is_up=is_up),
    )


def _what_fails(pod: Pod, fault: Fault, known: Explanation, *, is_up: bool) -> Text:
    status, why = fault.status, known.why and say(": {why}", why=known.why)
    match fault.cause:
        case "recurring" if fault.rhythm and status.last_run:
            every = format_duration(fault.rhythm.every)
            if fault.is_for_memory:
                return say("is killed for want of memory and restarts about every {every}{why}", every=every, why=why)
            exit_code = status.last_run.exit_code
            return say(
                "exits with code {code} and restarts about every {every}{why}", code=exit_code, every=every, why=why
            )
        case "crash-loop":
            exits = "failed" if pod.is_finished else "kept exiting" if is_up else "keeps exiting"
            code = f" with code {status.last_run.exit_code}" if status.last_run else ""
            return say("{exits}{code}{why}", exits=exits, code=code, why=why)
        case "image-pull":
            return say("can't pull image {image}{why}", image=quote(pod, pod.container(status.name).image), why=why)
        case "image-decryption":
            image = quote(pod, pod.container(status.name).image)
            return say("can't start: the node has no key to decrypt image {image}", image=image)
        case "start-error":
            error = fault.message.rpartition("container process: ")[2].removesuffix(": unknown")
            return say("can't be started: {error}", error=known.why or quote(pod, error, 150))
    if known.detail == "node":
        return say("was killed because {why}", why=known.why)
    limit = memory_limit(pod, status.name)
    amount = f" ({format_amount('memory', limit)})" if limit else ""
    if fault.cause == "oom-killed":
        return say("ran out of memory{amount} and was killed", amount=amount)
    fails = "was killed as it started" if is_up else "can't run"
    return say("{fails}: its memory limit{amount} is too low", fails=fails, amount=amount)


def _evidence(pod: Pod, fault: Fault, known: Explanation, context: Context) -> list[Text]:
    status, run, evidence = fault.status, fault.status.last_run, []
    if run and (ended := server_time(pod, run.finished_at, context)):
        evidence.append(
            say(
                "Its last run ended at {ended} with code {code} ({reason}); {restarts} so far.",
                ended=ended,
                code=run.exit_code,
                reason=run.reason or "no reason",
                restarts=count_of(status.restart_count, "restart"),
            )
        )
    if run and run.output.strip():
        evidence.append(
            say("It ended with the message: {message}", message=quote(pod, failure_line(run.output) or run.output))
        )
    if run and fault.cause in ("crash-loop", "recurring") and not fault.is_for_memory:
        if may_hide_a_kill(pod, status, context):
            evidence.append(say("A probe may have killed it. Only events would show that, and some may be missing."))
        elif run.exit_code in EXIT_CODES:
            evidence.append(our_words(EXIT_CODES[run.exit_code]))
    if fault.message:
        evidence.append(say("The kubelet reports: {error}", error=quote(pod, fault.message)))
    evidence += known.evidence
    if fault.is_for_memory or fault.cause == "memory-limit-too-low":
        evidence += _memory_evidence(pod, status.name, context)
    return evidence or [say("The kubelet reports CrashLoopBackOff.")]


def _memory_evidence(pod: Pod, container: str, context: Context) -> Iterator[Text]:
    limit = memory_limit(pod, container)
    if limit is None:
        yield say("It has no memory limit, so it was the node that ran out.")
        return
    yield say("Its memory limit is {limit}.", limit=format_amount("memory", limit))
    readings = context.snapshot.readings.get(pod.node)
    usage = readings.usage if readings else None
    if usage and (used := usage.pods.get(pod.key)) and used.memory_bytes is not None:
        amount = format_amount("memory", used.memory_bytes)
        yield say("The pod last used {amount} ({source}).", amount=amount, source=usage.source)


CONTAINER_FAILING = Rule[Pod](
    id=ContainerFailingThresholds.rule,
    kinds=("Pod",),
    when="A container or init container fails now, or did recently. Restarts caused by a probe are reported by "
    "`probe-failing` instead. One that is up again stays a finding for a while, and says so. If it stays up, the "
    "finding's end is dated to its recovery. Runs that a reboot cut off are no failures.",
    severity="warning; info for a Job's pod while retries remain",
    causes=CAUSES,
    thresholds=ContainerFailingThresholds,
    needs=("Pod",),
    candidates=candidates,
    judge=looking_outside(judge, Trouble.CONTAINER_FAILS),
    reports=Trouble.CONTAINER_FAILS,
    after=(Trouble.KUBELET_AWAY,),
    explains=lambda finding, _: [(Trouble.CONTAINER_DOWN, finding.ref)],
)
