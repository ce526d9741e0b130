"""When the kubelet killed a container for failing a probe. The container's status alone never says so."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from health.engine.context import Context, once_per_poll
from health.engine.troubles import Trouble
from health.facts import Facts
from health.objects.container import ContainerStatus, Terminated
from health.objects.event import Event
from health.objects.pod import Pod
from health.pods.candidates import earlier_on
from health.pods.events import latest_event
from health.pods.probe_failures import failed_probe
from health.pods.status import server_time
from health.text.parts import NOTHING, Text
from health.util import lazy_re as re
from health.wordings.probe_errors import read_probe_error

# The kubelet writes this many events about a pod, and then one in five minutes.
EVENT_BURST = 25
# A clean exit on SIGTERM, death by SIGKILL, death by SIGTERM.
STOPPED_ON_REQUEST = (0, 137, 143)
_SIGTERM = 143
NEVER_A_PROBE = ("OOMKilled", "StartError", "ContainerCannotRun", "Unknown", "ContainerStatusUnknown")
# A `Killing` event and the exit that follows get their timestamps separately, so they can be slightly out of order.
STAMP_SLACK = timedelta(seconds=2)
_KILL = re.compile(r"[Cc]ontainer (\S+) failed (liveness|startup) probe")


class ProbeFacts(Facts, frozen=True):
    # The fields of `ProbeKills`.
    probe: str = ""
    killed_at: datetime | None = None
    killed_before_at: datetime | None = None
    exit_code: int | None = None
    # The explanation that went with its detail.
    why: Text = NOTHING
    step: Text = NOTHING


@dataclass(frozen=True, slots=True)
class ProbeKills:
    """Times are on the API server's clock."""

    container: str
    probe: str
    latest: datetime
    previous: datetime | None = None
    # Whether the container's last exit was one of these kills, and if so with which code.
    exit_code: int | None = None


@once_per_poll
def killed_pod_keys(context: Context) -> list[str]:
    return [event.about.key for event in context.snapshot.events_with_reason("Killing") if " probe" in event.message]


def announced_kills(pod: Pod, status: ContainerStatus, context: Context) -> ProbeKills | None:
    """The kills that `Killing` events report."""
    if not (events := context.snapshot.events_about(pod)):
        return None
    kills = {
        event.name: (event, match[2])
        for event in events
        if event.reason == "Killing" and (match := _KILL.search(event.message)) and match[1] == status.name
    }
    event = latest_event([event for event, _ in kills.values()], context)
    latest = context.snapshot.last_seen(event) if event else None
    if event is None or latest is None:
        return None
    before = [context.snapshot.last_seen(other) for other, _ in kills.values() if other is not event]
    before.append(_kill_before(event, latest, pod, status, context))
    return ProbeKills(status.name, kills[event.name][1], latest, max(filter(None, before), default=None))


def probe_kills(pod: Pod, status: ContainerStatus, context: Context) -> ProbeKills | None:
    """The kills that events report, that the last poll knew of, or that the container's exits suggest.

    Exits are needed because the kubelet limits how many events it writes about a pod.
    """
    kills, remembered = announced_kills(pod, status, context), _remembered_kills(pod, status, context)
    if remembered and (kills is None or kills.latest <= remembered.latest + STAMP_SLACK):
        kills = remembered
    run = status.last_run
    if kills is None and not (run and run.exit_code in STOPPED_ON_REQUEST):
        return None
    ended = server_time(pod, run.finished_at, context) if run else None
    if run is None or ended is None or run.reason in NEVER_A_PROBE:
        return kills
    began = server_time(pod, run.started_at, context) or ended
    if kills and began < kills.latest:
        # The status lags, so the exit it shows may be from the kill before.
        explained = kills.previous is not None or ended >= kills.latest - STAMP_SLACK
        return replace(kills, exit_code=run.exit_code if explained else None)
    probe = _unannounced_killer(pod, status, run, began, kills, remembered, context)
    if probe:
        # No event dates the kills before, but this run began soon after the last of them.
        previous = began if status.restart_count > 1 else kills.latest if kills else None
        return ProbeKills(status.name, probe, ended, previous, run.exit_code)
    return kills and replace(kills, exit_code=None)


def may_hide_a_kill(pod: Pod, status: ContainerStatus, context: Context) -> bool:
    """Whether a probe could have ended its last run with no event to show for it."""
    run = status.last_run
    if not (run and run.exit_code in STOPPED_ON_REQUEST):
        return False
    container = pod.container(status.name)
    if not (container.liveness_probe or container.startup_probe):
        return False
    return not context.snapshot.knows("Event") or _is_throttled(pod, context.snapshot.events_about(pod))


def _is_throttled(pod: Pod, events: list[Event]) -> bool:
    """Each start also has a `Created` and a `Started` event, which polls don't keep."""
    return sum(event.occurrences for event in events) + 2 * pod.restarts >= EVENT_BURST


def _kill_before(
    event: Event, latest: datetime, pod: Pod, status: ContainerStatus, context: Context
) -> datetime | None:
    """Estimate when the second-to-last kill happened.

    A repeated event keeps only its first and last time. But each kill is followed by a restart, so the start of the run
    that was killed last is a good estimate.
    """
    first = context.snapshot.first_seen(event)
    if event.occurrences < 2 or first is None:
        return None
    if event.occurrences == 2:
        return first
    starts = (status.running_since, status.last_run.started_at if status.last_run else None)
    for start in starts:
        if (began := server_time(pod, start, context)) and first <= began < latest:
            return began
    return latest - (latest - first) / (event.occurrences - 1)


def _remembered_kills(pod: Pod, status: ContainerStatus, context: Context) -> ProbeKills | None:
    if (earlier := earlier_on(Trouble.PROBE_FAILS, pod, context)) is None:
        return None
    facts = earlier.facts_as(ProbeFacts)
    if facts.container != status.name or facts.killed_at is None:
        return None
    return ProbeKills(status.name, facts.probe, facts.killed_at, facts.killed_before_at, facts.exit_code)


def _fits_the_series(pod: Pod, run: Terminated, kills: ProbeKills | None) -> bool:
    """Whether to count this exit as another kill, whatever its code.

    Many programs exit with an error on SIGTERM. So after two kills, a run that lasted long enough for the probe to fail
    counts as a third.
    """
    return kills is not None and kills.previous is not None and _outlasted(pod, kills.container, kills.probe, run)


def _outlasted(pod: Pod, container: str, probe_type: str, run: Terminated) -> bool:
    """Whether the run lasted as long as it takes that probe to fail."""
    probe = pod.container(container).probes.get(probe_type)
    if probe is None or run.started_at is None or run.finished_at is None:
        return False
    soonest = probe.initial_delay_seconds + probe.period_seconds * (probe.failure_threshold - 1)
    return (run.finished_at - run.started_at).total_seconds() >= soonest


def _ended_as_it_gave_up(pod: Pod, status: ContainerStatus, probe_type: str, run: Terminated) -> bool:
    """Whether the run ended about when that probe gives up if it never passes."""
    probe = pod.container(status.name).probes.get(probe_type)
    if not (probe and run.started_at and run.finished_at and _outlasted(pod, status.name, probe_type, run)):
        return False
    grace = probe.termination_grace_period_seconds or pod.spec.termination_grace_period_seconds
    attempts = max(probe.period_seconds, probe.timeout_seconds) * (probe.failure_threshold + 1)
    return (run.finished_at - run.started_at).total_seconds() <= probe.initial_delay_seconds + attempts + grace


def _unannounced_killer(
    pod: Pod,
    status: ContainerStatus,
    run: Terminated,
    began: datetime,
    kills: ProbeKills | None,
    remembered: ProbeKills | None,
    context: Context,
) -> str | None:
    """The probe that most likely ended a run for which there is no `Killing` event."""
    known_code = remembered.exit_code if remembered else None
    if run.exit_code not in (*STOPPED_ON_REQUEST, known_code) and not (
        known_code is None and _fits_the_series(pod, run, kills)
    ):
        return None
    events = context.snapshot.events_about(pod)
    throttled = _is_throttled(pod, events)
    if kills and (throttled or (remembered and remembered.previous)):
        is_known = kills.probe in pod.container(status.name).probes
        return kills.probe if not is_known or _outlasted(pod, status.name, kills.probe, run) else None
    for event in events if throttled else ():
        probe = failed_probe(event) if event.container in ("", status.name) else None
        if probe is None or read_probe_error(event.message).is_ignored:
            continue
        if probe == "liveness":
            # The event may be far older than the failures, since the kubelet has stopped writing it.
            is_fresh = (context.snapshot.last_seen(event) or began) > began
            if is_fresh or (_could_have_killed(pod, status, event) and _outlasted(pod, status.name, probe, run)):
                return probe
        # A startup probe fails for a while at every start, so its failures count only if it ran out of time.
        elif probe == "startup" and _ended_as_it_gave_up(pod, status, probe, run):
            return probe
    if (
        kills
        and kills.previous
        and run.exit_code in STOPPED_ON_REQUEST
        and _ended_as_it_gave_up(pod, status, kills.probe, run)
    ):
        return kills.probe
    # With every trace expired, only SIGTERM at the very moment is evidence enough.
    suspects = ("startup", "liveness") if throttled and run.exit_code == _SIGTERM else ()
    return next((probe for probe in suspects if _ended_as_it_gave_up(pod, status, probe, run)), None)


def _could_have_killed(pod: Pod, status: ContainerStatus, failure: Event) -> bool:
    probe = pod.container(status.name).liveness_probe
    return probe is not None and failure.occurrences >= probe.failure_threshold
