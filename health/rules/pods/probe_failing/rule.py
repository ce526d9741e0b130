"""`probe-failing`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, ClassVar

from msgspec.structs import replace

from health.dependencies.outside_causes import looking_outside
from health.engine.commands import describe, logs
from health.engine.context import Context
from health.engine.rule import UNDECIDED, Cause, Detail, Rule, Undecided, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble, on_node
from health.findings import Certainty, Finding, Severity
from health.nodes.status import changed_at
from health.objects.container import ContainerStatus, Probe
from health.objects.event import Event
from health.objects.pod import Pod
from health.pods.candidates import UNREADY_ON_NODES, earlier_on, exited_lately, pods_to_judge
from health.pods.events import event_line, latest_event
from health.pods.explanation import Explanation
from health.pods.probe_failures import budget_of
from health.pods.probe_kills import STOPPED_ON_REQUEST, ProbeFacts, ProbeKills, killed_pod_keys, probe_kills
from health.pods.recovery import up_since
from health.pods.siblings import contrast_line
from health.pods.status import on_silent_node, readiness_changed_at, server_time
from health.rules.pods.probe_failing.causes import (
    describe_probe,
    explain_probe,
    failures_of,
    is_surely_misconfigured,
    may_be_starting,
    telling_failure,
)
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say
from health.text.words import count_of
from health.wordings.probe_errors import read_probe_error


class ProbeFailingThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = "probe-failing"
    kill_window: Annotated[timedelta, "Two kills within this time make the finding a warning."] = timedelta(minutes=15)
    failure_window: Annotated[timedelta, "How long a failed liveness probe is shown if it led to no restart."] = (
        timedelta(minutes=2)
    )
    not_ready: Annotated[timedelta, "How long a container may be not ready before a warning."] = timedelta(minutes=2)
    recovered: Annotated[timedelta, "How long a pod must be Ready again before the finding resolves."] = timedelta(
        seconds=20
    )
    misconfigured: Annotated[timedelta, "In place of `not_ready`, for a probe that can never pass as it is."] = (
        timedelta(minutes=1)
    )
    starting: Annotated[timedelta, "In place of `not_ready`, while a new pod has yet to open its declared port."] = (
        timedelta(minutes=5)
    )


# A title here follows the name of the probe.
_DETAILS = {
    "wrong-port": Detail(
        "on an undeclared port",
        "It has never passed, and nothing answers on its port, which is not one that the pod declares.",
        Certainty.LIKELY,
    ),
    "wrong-protocol": Detail(
        "in the wrong protocol",
        "The port answers in another protocol, such as HTTPS or gRPC where the probe speaks HTTP.",
    ),
    "too-early": Detail(
        "giving up too early", "It gives up within a minute of the start, before the program listens.", Certainty.LIKELY
    ),
    "cpu-starved": Detail(
        "failing at the CPU limit",
        "It is too slow to answer, and uses all the CPU that its limit allows.",
        Certainty.LIKELY,
    ),
    "timeout": Detail("timing out", "The answer does not come in time.", Certainty.UNKNOWN),
    "refused": Detail("unable to connect", "Nothing listens on its port.", Certainty.UNKNOWN),
    "unhealthy": Detail(
        "failing", "The program answers that it is not well, or the probe's command fails.", Certainty.UNKNOWN
    ),
    "errored": Detail("unable to run", "The kubelet can't run the probe, so it restarts nothing."),
}


def _details_of(probe: str, but: str = "") -> dict[str, Detail]:
    kept = {key: each for key, each in _DETAILS.items() if key != but}
    return {key: each._replace(title=f"{probe} probe {each.title}") for key, each in kept.items()}


CAUSES = {
    "liveness": Cause(
        "The liveness probe fails, so the kubelet restarts the container. The pod can look Ready in between.",
        "Read the log of the run that was killed. If the program was only slow, or waiting for something else, "
        "loosen the probe: a restart mends neither.",
        _details_of("liveness"),
        title="liveness probe failing",
        certainty=Certainty.UNKNOWN,
    ),
    "startup": Cause(
        "The container did not pass its startup probe in the time allowed, and was restarted.",
        "Read the log of the run that was killed. If it just needs longer, raise the probe's failureThreshold.",
        _details_of("startup"),
        title="startup probe failing",
        certainty=Certainty.UNKNOWN,
    ),
    "readiness": Cause(
        "The readiness probe fails, so Services send the pod no traffic. Nothing restarts it.",
        "Read the container's log from when it stopped being ready. If it waits for another service, start there.",
        _details_of("readiness", but="too-early"),
        title="readiness probe failing",
        certainty=Certainty.UNKNOWN,
        severity="info; warning once it lasts",
    ),
}
# A probe that can't be run goes on failing, but its event is written only every five minutes.
_ERRORS_SHOWN_FOR = timedelta(minutes=10)
# Nothing that the program calls can cause these.
_OWN_FAULTS = ("wrong-port", "wrong-protocol", "errored", "cpu-starved")


@dataclass(frozen=True, slots=True)
class _Failing:
    probe: str
    status: ContainerStatus
    since: datetime | None
    alarming: bool = False
    kills: ProbeKills | None = None


def candidates(context: Context) -> list[Pod]:
    unhealthy = context.snapshot.events_with_reason("Unhealthy")
    return pods_to_judge(
        ProbeFailingThresholds.rule,
        context,
        context.snapshot.indexed(UNREADY_ON_NODES).keys(),
        killed_pod_keys(context),
        [event.about.key for event in unhealthy if "Liveness" in event.message],
        exited_lately(context, ProbeFailingThresholds, lambda limits: limits.kill_window),
    )


def judge(pod: Pod, context: Context) -> Verdict | Undecided | None:
    if pod.is_terminating or pod.is_finished:
        return None
    if on_silent_node(pod, context):
        return UNDECIDED
    limits = context.thresholds(ProbeFailingThresholds, pod.namespace)
    earlier = earlier_on(limits.rule, pod, context)
    has_traces = earlier or context.snapshot.events_about(pod)
    failings = [
        failing
        for status in pod.all_statuses
        if has_traces or _may_show_a_probe(status)
        for find in (_restarts, _stalled_start, _unreadiness)
        if (failing := find(pod, status, limits, context))
    ]
    if not failings:
        return UNDECIDED if earlier and _may_relapse(pod, earlier, limits, context) else None
    failing = min(failings, key=lambda failing: (list(CAUSES).index(failing.probe), not failing.alarming))
    still_alarming = earlier and earlier.severity.is_alarm and earlier.cause == failing.probe == "readiness"
    status, kills = failing.status, failing.kills
    failure = telling_failure(failures_of(pod, status.name, failing.probe, context), context)
    known = explain_probe(pod, status, failing.probe, kills, context)
    if not known.why and earlier and earlier.cause == failing.probe and failure is None:
        known = _remembered(earlier)
    # Only some answers show which protocol the port speaks.
    is_guess = known.detail == "wrong-protocol" and not (failure and read_probe_error(failure.message).port_speaks)
    unready = [other for other in failings if other.probe == "readiness"]
    back_at = None if unready else _up_again_since(pod, failing, context)
    return Verdict(
        cause=failing.probe,
        detail=known.detail,
        certainty=Certainty.LIKELY if is_guess else None,
        severity=Severity.WARNING if still_alarming or any(other.alarming for other in failings) else Severity.INFO,
        since=failing.since,
        summary=_summary(pod, failing, known, is_up=back_at is not None, is_unready=bool(unready)),
        evidence=[
            *(
                say("{name} has been not ready since {at}.", name=quote(pod, each.status.name), at=each.since)
                for each in unready
                if each.since
            ),
            *_evidence(pod, failing, failure, context),
            *known.evidence,
            contrast_line(pod, context),
        ],
        remedy=[
            *(known.steps or [CAUSES[failing.probe].step]),
            logs(pod, status.name, context, previous=kills is not None and status.restart_count > 0),
            describe(pod.ref, context),
        ],
        node=pod.node,
        explained_by=[(Trouble.HUNG, pod.ref), *on_node(pod.node, Trouble.KUBELET_AWAY)],
        facts=replace(_facts(pod, kills, known, back_at), program="" if known.detail in _OWN_FAULTS else status.name),
    )


def _may_show_a_probe(status: ContainerStatus) -> bool:
    """By its status alone: it runs and is not ready, or its last run may have been stopped."""
    is_held_back = status.state.running is not None and not (status.ready and status.started is not False)
    return is_held_back or (status.last_run is not None and status.last_run.exit_code in STOPPED_ON_REQUEST)


def _facts(pod: Pod, kills: ProbeKills | None, known: Explanation, back_at: datetime | None) -> ProbeFacts:
    facts = ProbeFacts(uid=pod.uid, up_since=back_at, why=known.why, step=known.steps[0] if known.steps else NOTHING)
    if kills is None:
        return facts
    times = {"killed_at": kills.latest, "killed_before_at": kills.previous}
    return replace(facts, container=kills.container, probe=kills.probe, exit_code=kills.exit_code, **times)


def _remembered(earlier: Finding) -> Explanation:
    """What its events said before they expired."""
    facts = earlier.facts_as(ProbeFacts)
    return Explanation(earlier.detail, facts.why, [facts.step] if facts.step else [])


def _up_again_since(pod: Pod, failing: _Failing, context: Context) -> datetime | None:
    """None until the run is older than its probe takes to give up. Before that, even a broken container is Ready."""
    back_at, kills = up_since(pod, failing.status, context), failing.kills
    started = server_time(pod, failing.status.running_since, context)
    if kills is None or started is None or started < kills.latest:
        return None
    failure = latest_event(failures_of(pod, failing.status.name, failing.probe, context), context)
    if failing.probe == "liveness":
        probe = pod.container(failing.status.name).liveness_probe or Probe()
        patience = budget_of(probe) + probe.period_seconds
        has_failed_since = failure is not None and (context.snapshot.last_seen(failure) or started) > started
        is_young = (context.now - started).total_seconds() <= patience
        if is_young or (has_failed_since and not _is_over(failure, probe, context)):
            return None
    return back_at


def _is_over(failure: Event | None, probe: Probe, context: Context) -> bool:
    """Had the probe gone on failing, the container would have been killed by now."""
    failed_at = (failure and context.snapshot.last_seen(failure)) or context.now
    return (context.now - failed_at).total_seconds() > probe.period_seconds * probe.failure_threshold


def _restarts(pod: Pod, status: ContainerStatus, limits: ProbeFailingThresholds, context: Context) -> _Failing | None:
    kills = probe_kills(pod, status, context)
    if kills and context.now - kills.latest <= limits.kill_window:
        # It stays a warning until a whole window passes with no kill.
        repeated = kills.previous is not None and kills.latest - kills.previous <= limits.kill_window
        return _Failing(kills.probe, status, kills.previous if repeated else kills.latest, repeated, kills)
    failure = latest_event(failures_of(pod, status.name, "liveness", context), context)
    failed_at = context.snapshot.last_seen(failure) if failure else None
    if failure is None or failed_at is None:
        return None
    if read_probe_error(failure.message).is_ignored and failure.occurrences > 2 and status.state.running:
        return _Failing("liveness", status, failed_at) if context.now - failed_at <= _ERRORS_SHOWN_FOR else None
    back_at = up_since(pod, status, context)
    # It has become Ready since, so it was only starting.
    if context.now - failed_at > limits.failure_window or (back_at and back_at >= failed_at):
        return None
    return _Failing("liveness", status, failed_at)


def _stalled_start(
    pod: Pod, status: ContainerStatus, limits: ProbeFailingThresholds, context: Context
) -> _Failing | None:
    """A startup probe that can't be run neither passes nor gives up."""
    started = server_time(pod, status.running_since, context)
    probe = pod.container(status.name).startup_probe
    if probe is None or started is None or status.started is not False:
        return None
    since = started + timedelta(seconds=probe.initial_delay_seconds)
    if since >= context.now or explain_probe(pod, status, "startup", None, context).detail != "errored":
        return None
    return _Failing("startup", status, since, context.now - since > limits.misconfigured)


def _unreadiness(
    pod: Pod, status: ContainerStatus, limits: ProbeFailingThresholds, context: Context
) -> _Failing | None:
    """Judged from the status, since the events stop long before the failures do."""
    started = server_time(pod, status.running_since, context)
    container = pod.container(status.name)
    if status.ready or started is None or (status.started is False and container.startup_probe):
        return None
    if container.readiness_probe is None and not failures_of(pod, status.name, "readiness", context):
        return None
    probe = container.readiness_probe or Probe()
    since = readiness_changed_at(pod, context) or started
    # The control plane marks a lost node's pods not ready, and a kubelet that returns has yet to probe them.
    node = context.snapshot.nodes.get(pod.node)
    back_at = changed_at(node, node.condition("Ready"), context) if node and node.ready_status == "True" else None
    fresh_starts = [_probed_from(pod, status, started, context)] if since <= started else []
    fresh_starts += [back_at] if back_at and since < back_at else []
    if fresh_starts:
        since = max(fresh_starts)
        if (context.now - since).total_seconds() <= probe.period_seconds * probe.failure_threshold:
            return None
    return _Failing("readiness", status, since, context.now - since > _patience(pod, status, limits, context))


def _patience(pod: Pod, status: ContainerStatus, limits: ProbeFailingThresholds, context: Context) -> timedelta:
    """How long it may be not ready before a warning."""
    known = explain_probe(pod, status, "readiness", None, context)
    if is_surely_misconfigured(pod, status, known, context):
        return min(limits.misconfigured, limits.not_ready)
    if known.detail == "refused" and may_be_starting(pod, status, context):
        return max(limits.starting, limits.not_ready)
    return limits.not_ready


def _probed_from(pod: Pod, status: ContainerStatus, started: datetime, context: Context) -> datetime:
    """Readiness is first probed after its delay, and after the startup probe has passed."""
    container = pod.container(status.name)
    delay = container.readiness_probe.initial_delay_seconds if container.readiness_probe else 0
    if startup := container.startup_probe:
        # No field says when it passed, so allow it its whole budget unless readiness is known to have failed.
        firsts = [context.snapshot.first_seen(event) for event in failures_of(pod, status.name, "readiness", context)]
        waits = [(first - started).total_seconds() for first in firsts if first and first >= started]
        delay = max(delay, int(min([budget_of(startup), *waits])))
    return started + timedelta(seconds=delay)


def _may_relapse(pod: Pod, earlier: Finding, limits: ProbeFailingThresholds, context: Context) -> bool:
    if earlier.cause != "readiness":
        return False
    if not pod.is_ready:
        return any(status.state.running and not status.ready for status in pod.all_statuses)
    ready_at = readiness_changed_at(pod, context)
    return ready_at is not None and context.now - ready_at < limits.recovered


def _summary(pod: Pod, failing: _Failing, known: Explanation, *, is_up: bool, is_unready: bool) -> Text:
    outcome = ""
    if failing.kills and is_up:
        what = f"is up now, but was killed{' repeatedly' if failing.alarming else ''} for failing"
    elif failing.kills:
        what = "keeps being killed for failing" if failing.alarming else "was killed for failing"
    elif failing.probe == "readiness":
        what, outcome = "is failing", ", so it gets no traffic"
    elif known.detail == "errored":
        what = "can't be checked by"
        outcome = ", so it never counts as started" if failing.probe == "startup" else ", so a hang would go unnoticed"
    else:
        what, outcome = "failed", ", and gets no traffic" if is_unready else ", but has not been killed for it"
    return say(
        "Container {name} of {pod:pod} {what} its {probe} probe{why}{outcome}",
        name=quote(pod, failing.status.name),
        pod=pod,
        what=what,
        probe=failing.probe,
        why=known.why and say(" ({why})", why=known.why),
        outcome=outcome,
    )


def _evidence(pod: Pod, failing: _Failing, failure: Event | None, context: Context) -> Iterator[Text]:
    status = failing.status
    if failing.kills:
        restarts = count_of(status.restart_count, "restart")
        yield say("Last killed at {at}; {restarts} so far.", at=failing.kills.latest, restarts=restarts)
    if failure:
        yield event_line(failure, context)
    readings = context.snapshot.readings.get(pod.node)
    for counter in readings.probe_counters if readings else ():
        is_this_probe = (counter.container, counter.probe.lower()) == (status.name, failing.probe)
        if is_this_probe and counter.pod_uid == pod.kubelet_uid:
            yield say("The kubelet has counted {count} (metrics/probes).", count=count_of(counter.failures, "failure"))
    if probe := pod.container(status.name).probes.get(failing.probe):
        yield say(
            "The probe: {probe}, every {period} s, timeout {timeout} s, failureThreshold {failures}.",
            probe=describe_probe(probe, pod),
            period=probe.period_seconds,
            timeout=probe.timeout_seconds,
            failures=probe.failure_threshold,
        )


PROBE_FAILING = Rule[Pod](
    id=ProbeFailingThresholds.rule,
    kinds=("Pod",),
    when="A container fails a probe. Terminating pods, and containers that are still within the time that their "
    "probe allows for starting, don't count.",
    severity="info; warning from the second kill",
    causes=CAUSES,
    thresholds=ProbeFailingThresholds,
    facts=ProbeFacts,
    needs=("Pod",),
    candidates=candidates,
    judge=looking_outside(judge, Trouble.PROBE_FAILS),
    reports=Trouble.PROBE_FAILS,
    after=(Trouble.KUBELET_AWAY,),
    explains=lambda finding, _: [(Trouble.CONTAINER_DOWN, finding.ref)],
)
