"""Why one container does not start or stay up, from its status and the wording of its runtime."""

from datetime import datetime, timedelta
from typing import Annotated, ClassVar

from msgspec import Struct

from health.engine.context import Context
from health.engine.thresholds import Thresholds
from health.facts import NO_FACTS
from health.nodes.reboots import COMING_UP, last_reboot
from health.objects.container import GOOD_RUN, LOST, ContainerStatus, Terminated
from health.objects.event import Event
from health.objects.pod import Pod
from health.pods.candidates import earlier_on
from health.pods.events import last_event, latest_event
from health.pods.memory_kills import node_ran_out_at
from health.pods.probe_kills import probe_kills
from health.pods.status import server_time
from health.rules.pods.container_failing.rhythm import Rhythm, rhythm_of
from health.util import lazy_re as re
from health.util.quantity import MIB, amounts_of
from health.wordings.node_errors import TOO_LITTLE_MEMORY
from health.wordings.start_errors import start_detail


class ContainerFailingThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "container-failing"
    recent: Annotated[timedelta, "How long after a container exits its failure is still reported."] = timedelta(
        minutes=10
    )
    crashes: Annotated[int, "How many restarts in a row make a crash loop."] = 2
    recurrences: Annotated[int, "How many failed runs, with good runs between them, make a failure recurring."] = 3
    recurring_within: Annotated[timedelta, "The period in which `recurrences` are counted."] = timedelta(hours=2)
    quiet: Annotated[
        timedelta, "How long a recurring failure must stay away to be over, or twice its rhythm if that is longer."
    ] = timedelta(hours=1)
    no_sandbox: Annotated[
        timedelta, "How long a pod that has run before may fail to get a new sandbox, as after a reboot."
    ] = timedelta(minutes=2)
    least_memory_mib: Annotated[
        float, "If a container fails at its start and its memory limit is below this many MiB, the limit is blamed."
    ] = 12
    warning_after: Annotated[timedelta, "How long a container may be unable to start before a warning."] = timedelta(
        minutes=1
    )
    slow_warning_after: Annotated[timedelta, "The same, if the error only says that a step took too long."] = timedelta(
        minutes=5
    )


PULL_ERRORS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
)
START_ERRORS = (
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "PreCreateHookError",
    "PreStartHookError",
    "PostStartHookError",
    "StartError",
    "ContainerCannotRun",
)
SANDBOX_FAILURES = ("FailedCreatePodSandBox", "NetworkNotReady")
# The kubelet takes these steps only once it has a sandbox.
AFTER_SANDBOX = ("Pulling", "Pulled")
STARTING = timedelta(seconds=30)
# Settings of the pod that fail its sandbox, before any container is tried.
_SANDBOX_SETTINGS = ("seccomp", "user-namespace")
_NOT_ABOUT_MEMORY = re.compile(r"exec: |executable file|network")
_TOO_LITTLE_MEMORY = re.compile(TOO_LITTLE_MEMORY, re.I)
_DECRYPTION = re.compile(
    r"needed for decryption|no suitable key|DecryptLayer failed|not authorized to use this image"
    # A runtime that is not set up for decryption at all names only the layer's type or the missing decoder.
    r"|\+encrypted\b|ctd-decoder",
    re.IGNORECASE,
)


class Fault(Struct, frozen=True, gc=False):
    cause: str
    status: ContainerStatus
    since: datetime | None = None
    # What the runtime said.
    message: str = ""
    # Its postStart hook failed.
    by_hook: bool = False
    # Only if it is recurring.
    rhythm: Rhythm | None = None
    is_for_memory: bool = False


def memory_limit(pod: Pod, container: str) -> int | None:
    own = amounts_of(pod.container(container).resources.limits).get("memory")
    return own or (amounts_of(pod.spec.resources.limits).get("memory") if pod.spec.resources else None)


def fault_of(pod: Pod, status: ContainerStatus, limits: ContainerFailingThresholds, context: Context) -> Fault | None:
    if not (status.state.waiting or status.last_run):
        return None
    fault = (
        _cannot_start(pod, status, limits, context)
        or _cannot_restart(pod, status, limits, context)
        or _keeps_failing(pod, status, limits, context)
    )
    if fault and _failed_at_start(fault) and _is_too_small(pod, fault, limits):
        return Fault("memory-limit-too-low", status, fault.since, fault.message)
    return fault


def _cannot_start(
    pod: Pod, status: ContainerStatus, limits: ContainerFailingThresholds, context: Context
) -> Fault | None:
    waiting = status.state.waiting
    if waiting is None or waiting.reason == "CrashLoopBackOff" or pod.is_finished:
        return None
    events = context.snapshot.events_about(pod)
    earlier = earlier_on(limits.rule, pod, context)
    # A back-off message may leave out the error, and the events that had it expire, so use what the last poll saw.
    known = earlier.facts if earlier and earlier.facts.container == status.name else NO_FACTS
    if waiting.reason in PULL_ERRORS or waiting.reason in START_ERRORS:
        errors = [e for e in events if e.reason == "Failed" and e.container in ("", status.name) and _is_telling(e)]
        error = latest_event(errors, context)
        message = waiting.message or waiting.reason
        if waiting.reason == "ImagePullBackOff" and "ErrImagePull" not in message:
            message = error.message if error else known.message or message
        cause = "image-pull" if waiting.reason in PULL_ERRORS else "start-error"
        return Fault("image-decryption" if _DECRYPTION.search(message) else cause, status, message=message)
    if waiting.reason not in ("ContainerCreating", "PodInitializing") or _has_sandbox(pod):
        return None
    # The sandbox shares the pod's memory limit, so it can fail before any container is tried.
    failures = [e for e in events if e.reason == "FailedCreatePodSandBox" and "network" not in e.message]
    failure = latest_event([e for e in failures if _TOO_LITTLE_MEMORY.search(e.message)] or failures, context)
    fault = Fault("memory-limit-too-low", status, message=failure.message if failure else known.message)
    last_step = last_event(pod, context, *SANDBOX_FAILURES, *AFTER_SANDBOX)
    is_past_it = last_step is not None and last_step.reason in AFTER_SANDBOX
    if not is_past_it and start_detail(fault.message) in _SANDBOX_SETTINGS:
        return Fault("start-error", status, message=fault.message)
    return fault if fault.message and memory_limit(pod, status.name) and _is_too_small(pod, fault, limits) else None


def _cannot_restart(
    pod: Pod, status: ContainerStatus, limits: ContainerFailingThresholds, context: Context
) -> Fault | None:
    """A pod that loses its sandbox, as in a reboot, stays Running while a broken network plugin refuses it another."""
    run = status.last_run
    if pod.status.phase != "Running" or run is None or not (events := context.snapshot.events_about(pod)):
        return None
    if _has_completed(pod, status, run) or any(other.state.running for other in pod.all_statuses):
        return None
    snapshot, ended = context.snapshot, server_time(pod, run.finished_at, context)
    steps = [
        event
        for event in events
        if event.reason in SANDBOX_FAILURES + AFTER_SANDBOX
        and (seen := snapshot.last_seen(event))
        and (not ended or seen >= ended)
    ]
    failure = latest_event(steps, context)
    first = min(filter(None, [snapshot.first_seen(e) for e in steps if e.reason in SANDBOX_FAILURES]), default=None)
    if failure is None or failure.reason in AFTER_SANDBOX or first is None:
        return None
    since = max(first, ended or first)
    return Fault("start-error", status, since, failure.message) if context.now - since > limits.no_sandbox else None


def _keeps_failing(
    pod: Pod, status: ContainerStatus, limits: ContainerFailingThresholds, context: Context
) -> Fault | None:
    run = status.last_run
    if run and _is_down_to_a_reboot(pod, status, run, limits, context):
        return None
    fault = _cannot_stay_up(pod, status, limits, context)
    is_tight_loop = fault and run and (run.duration or timedelta()) < GOOD_RUN
    return fault if run is None or is_tight_loop else _recurring(pod, status, run, limits, context) or fault


def _is_down_to_a_reboot(
    pod: Pod, status: ContainerStatus, run: Terminated, limits: ContainerFailingThresholds, context: Context
) -> bool:
    """The reboot ended the run, or the run failed as the node came up and the next one is ready."""
    reboot = last_reboot(pod.node, context)
    ended = server_time(pod, run.finished_at, context) if reboot else None
    if reboot is None or ended is None or run.reason == "OOMKilled":
        return False
    earlier = earlier_on(limits.rule, pod, context)
    if earlier and earlier.severity.is_alarm and not (run.looks_cut_off and status.state.running):
        return False
    if run.looks_cut_off and reboot.is_near(ended) and (run.reason in LOST or ended <= reboot.at):
        return status.state.waiting is None or context.now - reboot.at <= limits.recent
    if ended <= reboot.at:
        return status.state.running is not None
    began = server_time(pod, run.started_at, context) or ended
    return status.ready and (reboot.is_near(ended) or (reboot.is_near(began) and ended - began < COMING_UP))


def is_coming_up(pod: Pod, fault: Fault, context: Context) -> bool:
    """Whether it began to crash after its node restarted, and so lately that this may still pass."""
    reboot = last_reboot(pod.node, context) if fault.cause == "crash-loop" else None
    return bool(reboot and fault.since and reboot.at < fault.since and context.now - reboot.at <= COMING_UP)


def _recurring(
    pod: Pod, status: ContainerStatus, run: Terminated, limits: ContainerFailingThresholds, context: Context
) -> Fault | None:
    if not run.has_failed or run.reason in START_ERRORS or pod.is_finished or pod.is_run_by("Job"):
        return None
    earlier = earlier_on(limits.rule, pod, context)
    is_known = earlier is not None and (earlier.cause, earlier.facts.container) == ("recurring", status.name)
    rhythm = rhythm_of(pod, status, limits.recurrences, limits.recurring_within, context, is_known=is_known)
    if rhythm is None or context.now - rhythm.ends[-1] > quiet_for(rhythm, limits):
        return None
    if (kills := probe_kills(pod, status, context)) and kills.exit_code is not None:
        return None
    is_for_memory = run.reason == "OOMKilled" or node_ran_out_at(pod, status, context) is not None
    return Fault("recurring", status, rhythm.ends[0], rhythm=rhythm, is_for_memory=is_for_memory)


def longest_quiet(limits: ContainerFailingThresholds) -> timedelta:
    return max(limits.quiet, limits.recurring_within)


def quiet_for(rhythm: Rhythm, limits: ContainerFailingThresholds) -> timedelta:
    return max(limits.quiet, min(2 * rhythm.every, limits.recurring_within))


def _cannot_stay_up(
    pod: Pod, status: ContainerStatus, limits: ContainerFailingThresholds, context: Context
) -> Fault | None:
    run = status.last_run
    backing_off = status.state.waiting is not None and status.state.waiting.reason == "CrashLoopBackOff"
    ended = server_time(pod, run.finished_at, context) if run else None
    is_recent = ended is not None and context.now - ended <= limits.recent
    if not ((backing_off and not pod.is_finished) or is_recent) or (run and _has_completed(pod, status, run)):
        return None
    if run and (run.reason == "OOMKilled" or node_ran_out_at(pod, status, context)):
        return Fault("oom-killed", status, ended, is_for_memory=True)
    if run and run.reason in START_ERRORS:
        is_mended = status.state.running is not None
        return None if is_mended else Fault("start-error", status, ended, run.message or run.reason)
    kills = probe_kills(pod, status, context)
    if kills and (run is None or kills.exit_code is not None):
        return None
    if backing_off or (run and run.reason not in LOST and _is_looping(pod, status, run, limits, context)):
        if run and _hook_failed(pod, status, run, context):
            return Fault("start-error", status, ended, by_hook=True)
        return Fault("crash-loop", status, ended)
    return None


def _has_completed(pod: Pod, status: ContainerStatus, run: Terminated) -> bool:
    """It exited with 0 and is not meant to run again."""
    if run.exit_code:
        return False
    is_init = status in pod.status.init_container_statuses
    policy = pod.container(status.name).restart_policy or ("OnFailure" if is_init else pod.spec.restart_policy)
    return policy != "Always"


def _is_looping(
    pod: Pod, status: ContainerStatus, run: Terminated, limits: ContainerFailingThresholds, context: Context
) -> bool:
    if pod.is_finished:
        # A Job retries with a new pod. Its sidecars are stopped at the end, whatever the outcome.
        return pod.is_run_by("Job") and pod.container(status.name).restart_policy != "Always"
    reboot = last_reboot(pod.node, context)
    if reboot and (ended := server_time(pod, run.finished_at, context)) and ended <= reboot.at:
        return False
    earlier = earlier_on(limits.rule, pod, context)
    # The restart count covers the pod's whole life. If the last run was long, the restarts before it are not part of a
    # loop.
    was_brief = run.duration is None or run.duration <= limits.recent
    was_failing = earlier is not None and earlier.facts.container == status.name
    # The restart count goes up only at the next start, so add the exit that the status shows during the back-off.
    before = status.last_state.terminated if status.state.terminated else None
    exits = status.restart_count + (before is not None and before.exit_code == run.exit_code)
    return was_brief and (exits >= limits.crashes or was_failing)


def _failed_at_start(fault: Fault) -> bool:
    """Whether it failed while starting. If the program ran for a while, its memory limit was enough to start it."""
    run = fault.status.last_run
    # Runtimes don't always notice that a SIGKILL was for want of memory.
    if run and (fault.cause == "oom-killed" or (fault.cause == "crash-loop" and run.exit_code == 137)):
        return run.duration is None or run.duration <= STARTING
    return fault.cause == "start-error" and not fault.by_hook


def _hook_failed(pod: Pod, status: ContainerStatus, run: Terminated, context: Context) -> bool:
    """Whether the postStart hook failed.

    The kubelet then kills the container, and its status shows an ordinary exit.
    """
    if not context.snapshot.events_with_reason("FailedPostStartHook"):
        return False
    began = server_time(pod, run.started_at, context)
    return began is not None and any(
        event.reason == "FailedPostStartHook"
        and event.container == status.name
        and (context.snapshot.last_seen(event) or began) >= began
        for event in context.snapshot.events_about(pod)
    )


def _is_too_small(pod: Pod, fault: Fault, limits: ContainerFailingThresholds) -> bool:
    if _TOO_LITTLE_MEMORY.search(fault.message):
        return True
    waiting = fault.status.state.waiting
    is_misconfigured = (
        (waiting and waiting.reason == "CreateContainerConfigError")
        or _NOT_ABOUT_MEMORY.search(fault.message)
        or start_detail(fault.message)
    )
    limit = memory_limit(pod, fault.status.name)
    return not is_misconfigured and limit is not None and limit < limits.least_memory_mib * MIB


def _has_sandbox(pod: Pod) -> bool:
    return any(status.state.running or status.state.terminated for status in pod.all_statuses)


def _is_telling(event: Event) -> bool:
    """Whether the event gives a reason.

    The kubelet follows each failed pull with bare `Error: ErrImagePull` and `Error: ImagePullBackOff` events.
    """
    return event.message.removeprefix("Error: ") not in PULL_ERRORS
