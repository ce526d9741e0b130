"""Why a probe fails: because of how it is set up, or because of the program."""

import re
from dataclasses import dataclass, replace

from health.engine.context import Context
from health.objects.container import Container, ContainerStatus, PortAction, Probe
from health.objects.event import Event
from health.objects.pod import Pod
from health.pods.events import latest_event
from health.pods.explanation import Explanation
from health.pods.probe_failures import failed_probe
from health.pods.probe_kills import ProbeKills, has_errored
from health.pods.siblings import has_steady_sibling, steady_pod_of_workload
from health.pods.status import readiness_changed_at, server_time
from health.text.words import some_of
from health.util.quantity import amounts_of, format_amount

PROBE_DETAILS = {
    "wrong-port": "It has never passed, and nothing answers on its port, which is not one that the pod declares.",
    "wrong-protocol": "The port answers in another protocol, such as HTTPS or gRPC where the probe speaks HTTP.",
    "too-early": "It gives up within a minute of the start, before the program listens.",
    "timeout": "The answer does not come in time.",
    "refused": "Nothing listens on its port.",
    "unhealthy": "The program answers that it is not well, or the probe's command fails.",
    "errored": "The kubelet can't run the probe, so it restarts nothing.",
}
TIMED_OUT = re.compile(r"timed out|timeout|deadline exceeded", re.IGNORECASE)
# A gRPC probe reports a closed port as a timeout.
_NOT_CONNECTED = re.compile(r"connection refused|failed to connect service|actively refused")
_NO_COMMAND = re.compile(r"OCI runtime exec failed|executable file .{0,200}not found|exec failed: ")
_STATUS = re.compile(r"statuscode: (\d+)")
# What was heard, what the port therefore speaks, and the cure.
_OTHER_PROTOCOLS = (
    (r"HTTP response to HTTPS client", "plain HTTP", "Set the probe's scheme to HTTP."),
    (
        r"does not look like a TLS handshake",
        "no TLS",
        "Set the probe's scheme to HTTP, or use a grpc or tcpSocket probe.",
    ),
    (r'malformed HTTP \w+( code)? "\\x15\\x03|HTTP request to an HTTPS', "HTTPS", "Set the probe's scheme to HTTPS."),
    (r'malformed HTTP \w+( code)? "\\x00\\x00', "gRPC or HTTP/2", "Use a grpc probe, or a tcpSocket probe."),
    (r"malformed HTTP (response|status|version)", "no HTTP", "Use a tcpSocket probe, or the program's HTTP port."),
    (r"frame too large|looked like an HTTP/1", "HTTP/1, not gRPC", "Use an httpGet probe."),
)
_HUNG_UP = re.compile(r"statuscode: 400|\bEOF\b|connection reset by peer")
# Istio sends every probe to its own sidecar.
_MESH_PORTS = (15020, 15021)
# A container that declares only such ports may well check its health on one more.
_SIDE_PORT = re.compile("metric|prom|webhook|debug|pprof|jmx")
_SHORT_BUDGET = 60
# The seconds by which the kubelet may be late with a first probe.
_LAG = 4


@dataclass(frozen=True, slots=True)
class _Case:
    pod: Pod
    status: ContainerStatus
    container: Container
    # Liveness, readiness or startup.
    kind: str
    probe: Probe
    message: str
    kills: ProbeKills | None
    context: Context

    @property
    def port(self) -> int | None:
        return _port_of(self.probe, self.container)


def failures_of(pod: Pod, container: str, probe: str, context: Context) -> list[Event]:
    events = context.snapshot.events_about(pod)
    return [event for event in events if failed_probe(event) == probe and event.container in ("", container)]


def telling_failure(failures: list[Event], context: Context) -> Event | None:
    """The latest, unless it is a stray. Any probe meets a closed port, or no container, while a container restarts."""
    latest = latest_event(failures, context)
    if latest is None or not (has_errored(latest) or _NOT_CONNECTED.search(latest.message)):
        return latest
    began = context.snapshot.first_seen(latest) or context.now
    rivals = [event for event in failures if (context.snapshot.last_seen(event) or began) >= began]
    return max(rivals, key=lambda event: (event.occurrences, event is latest), default=latest)


def describe_probe(probe: Probe) -> str:
    action = _action_of(probe)
    if action is None:
        return probe.mechanism
    if probe.http_get:
        return f"{action.scheme} GET {action.path or '/'} on port {action.port}"
    return f"{'gRPC' if probe.grpc else 'TCP'} on port {action.port}"


def explain_probe(
    pod: Pod, status: ContainerStatus, kind: str, kills: ProbeKills | None, context: Context
) -> Explanation:
    container = pod.container(status.name)
    failure = telling_failure(failures_of(pod, status.name, kind, context), context)
    probe = container.probes.get(kind) or Probe()
    case = _Case(pod, status, container, kind, probe, failure.message if failure else "", kills, context)
    if (action := _action_of(probe)) and case.port is None:
        step = f"Give one of the container's ports the name {action.port}, or give the probe a port's number."
        return Explanation("errored", f"no port is named {action.port}", [step], [_declared_ports(container)])
    if failure is None:
        return Explanation()
    if has_errored(failure) or _NO_COMMAND.search(case.message):
        return _not_run(case, is_ignored=has_errored(failure))
    if probe.exec:
        return _timeout(case) if "command timed out" in case.message or '" timed out' in case.message else _unwell(case)
    if wrong := _wrong_protocol(case):
        return wrong
    if _NOT_CONNECTED.search(case.message):
        return _wrong_port(case) or _too_early(case) or _refused(case)
    if TIMED_OUT.search(case.message):
        return _timeout(case)
    return _unwell(case) if re.search("statuscode|service unhealthy", case.message) else Explanation()


def is_surely_misconfigured(pod: Pod, status: ContainerStatus, kind: str, known: Explanation, context: Context) -> bool:
    """Whether waiting can't help. A port that is merely undeclared may belong to a program that is still starting."""
    if known.detail == "wrong-port":
        before = _port_before(pod, pod.container(status.name), kind, context)
        return bool(before or _passing_probes(pod, status, kind, context))
    return known.detail in ("wrong-protocol", "errored")


def may_be_starting(pod: Pod, status: ContainerStatus, context: Context) -> bool:
    """It is in its first run and has yet to be ready, and its readiness probe asks at a port that it declares."""
    container = pod.container(status.name)
    port = _port_of(container.readiness_probe or Probe(), container)
    is_declared = any(each.container_port == port for each in container.ports)
    return is_declared and not status.restart_count and _has_never_been_ready(pod, status, context)


def _has_never_been_ready(pod: Pod, status: ContainerStatus, context: Context) -> bool:
    """In the run that it is in."""
    changed, started = readiness_changed_at(pod, context), server_time(pod, status.running_since, context)
    return not status.ready and changed is not None and (started is None or changed <= started)


def _action_of(probe: Probe) -> PortAction | None:
    return probe.http_get or probe.tcp_socket or probe.grpc


def _port_of(probe: Probe, container: Container) -> int | None:
    action = _action_of(probe)
    if action is None:
        return None
    if isinstance(action.port, int) or action.port.isdecimal():
        return int(action.port)
    return next((port.container_port for port in container.ports if port.name == action.port), None)


def _declared_ports(container: Container) -> str:
    ports = [f"{port.container_port}" + (f" ({port.name})" if port.name else "") for port in container.ports]
    return f"The ports that the container declares: {some_of(ports) or 'none'}."


def _passing_probes(pod: Pod, status: ContainerStatus, kind: str, context: Context) -> dict[str, Probe]:
    """The container's other probes that are known to pass, or to have passed."""
    started = server_time(pod, status.running_since, context)
    passing = {}
    for other, probe in pod.container(status.name).probes.items():
        if other == "liveness":
            has_had_time = started and (context.now - started).total_seconds() > _budget(probe)
            passes = has_had_time and status.started is not False and not failures_of(pod, status.name, other, context)
        else:
            passes = status.ready if other == "readiness" else status.started
        if passes and other != kind and _action_of(probe):
            passing[other] = probe
    return passing


def _budget(probe: Probe) -> int:
    """The seconds from a container's start until the probe gives up, if it never passes."""
    return probe.initial_delay_seconds + probe.period_seconds * probe.failure_threshold


def _has_never_passed(case: _Case, *, surely: bool = False) -> bool:
    """A liveness probe that passes even once kills a period later, so only `surely` tells those two apart."""
    if case.kind == "readiness":
        return _has_never_been_ready(case.pod, case.status, case.context)
    if case.kind == "startup":
        return True
    status, probe, run = case.status, case.probe, case.status.last_run
    moment = case.kills.latest if case.kills else case.context.now
    times = (status.running_since, run.started_at if run else None)
    starts = [server_time(case.pod, at, case.context) for at in times]
    began = next((start for start in starts if start and start < moment), None)
    if began is None:
        return False
    allowed = _budget(probe) + probe.timeout_seconds * probe.failure_threshold
    if surely:
        allowed = _budget(probe) + max(_LAG - probe.period_seconds, -1) + (probe.timeout_seconds if probe.grpc else 0)
    if case.container.startup_probe:
        allowed += _budget(case.container.startup_probe)
    ended = server_time(case.pod, run.finished_at, case.context) if run else None
    if run and run.exit_code == 137 and moment == ended:
        # The kill is known only from the exit, which came a grace period later.
        allowed += probe.termination_grace_period_seconds or case.pod.spec.termination_grace_period_seconds
    return (moment - began).total_seconds() <= allowed


def _not_run(case: _Case, *, is_ignored: bool) -> Explanation:
    if _NO_COMMAND.search(case.message) and re.search("not found|no such file|permission denied", case.message):
        why = "its command can't be run in the image"
        step = "Correct the probe's command, or add it to the image. The first entry must be the program alone."
    else:
        why = "the runtime can't run it"
        step = f"If this goes on while the container runs, check the container runtime on {case.pod.node}."
    return Explanation("errored" if is_ignored else "unhealthy", why, [step])


def _wrong_protocol(case: _Case) -> Explanation | None:
    heard = next(((what, step) for said, what, step in _OTHER_PROTOCOLS if re.search(said, case.message)), None)
    if heard:
        why = f"wrong protocol: port {case.port} speaks {heard[0]}"
        return Explanation("wrong-protocol", why, [heard[1]])
    is_rejected = _NOT_CONNECTED.search(case.message) if case.probe.grpc else _HUNG_UP.search(case.message)
    if not is_rejected or not _has_never_passed(case) or has_steady_sibling(case.pod, case.context):
        return None
    ours = _protocol_of(case.probe)
    others = {
        kind: probe for kind, probe in case.container.probes.items() if _port_of(probe, case.container) == case.port
    }
    if ours in (_protocol_of(p) for kind, p in _passing(case).items() if kind in others):
        return None
    # A kill keeps the other probes from being seen to pass, so their protocol counts either way.
    clues = [(_protocol_of(probe), f"Its {kind} probe uses {describe_probe(probe)}.") for kind, probe in others.items()]
    for port in case.container.ports:
        named = next((name for name in ("gRPC", "HTTPS") if name.lower() in port.name), "")
        if port.container_port == case.port and not case.probe.grpc:
            clues.append((named, f"Port {case.port} is named {port.name}."))
    for theirs, clue in clues:
        if theirs and ours and theirs != ours:
            why = f"probably the wrong protocol: it speaks {ours} to port {case.port}, which seems to speak {theirs}"
            return Explanation("wrong-protocol", why, [f"Make the probe speak {theirs}, or use tcpSocket."], [clue])
    return None


def _passing(case: _Case) -> dict[str, Probe]:
    return _passing_probes(case.pod, case.status, case.kind, case.context)


def _protocol_of(probe: Probe) -> str:
    """Empty for a probe that works with any."""
    return probe.http_get.scheme if probe.http_get else "gRPC" if probe.grpc else ""


def _port_before(pod: Pod, container: Container, kind: str, context: Context) -> int | None:
    """Where a healthy pod of the same workload and image is probed."""
    healthy = steady_pod_of_workload(pod, context)
    same = healthy.container(container.name) if healthy else None
    probe = same.probes.get(kind) if same and same.image == container.image else None
    return _port_of(probe, same) if same and probe else None


def _wrong_port(case: _Case) -> Explanation | None:
    declared = {port.container_port for container in case.pod.all_containers for port in container.ports}
    passing = {_port_of(probe, case.container) for probe in _passing(case).values()}
    others = [f"Its {kind} probe passes: {describe_probe(probe)}." for kind, probe in _passing(case).items()]
    if before := _port_before(case.pod, case.container, case.kind, case.context):
        passing.add(before)
        others.append(f"In an earlier revision with the same image, the probe passes on port {before}.")
    if case.port in (None, *declared, *passing, *_MESH_PORTS):
        return None
    if not _has_never_passed(case) or has_steady_sibling(case.pod, case.context):
        return None
    own = {p.container_port for p in case.container.ports if p.protocol == "TCP" and not _SIDE_PORT.search(p.name)}
    probed = {_port_of(probe, case.container) for probe in case.container.probes.values()}
    likely = some_of(str(port) for port in passing or own or probed - {None, case.port})
    if not likely:
        return None
    why = f"probably the wrong port: nothing answers on {case.port}, and the container uses {likely}"
    step = f"Point the probe at port {likely}, or make the program listen on {case.port}."
    return Explanation("wrong-port", why, [step], [_declared_ports(case.container), *others])


def _too_early(case: _Case) -> Explanation | None:
    probe, budget = case.probe, _budget(case.probe)
    if case.kills is None or budget > _SHORT_BUDGET or not _has_never_passed(case, surely=True):
        return None
    if case.kind == "startup":
        # The same is seen of a program that never listens, so it takes a start that succeeded.
        if not (case.status.ready or has_steady_sibling(case.pod, case.context)):
            return None
        step = "Raise the probe's failureThreshold, so that it covers the program's slowest start."
    elif case.container.startup_probe:
        return None
    else:
        step = "Add a startupProbe that covers the program's slowest start, or raise initialDelaySeconds."
    why = f"probably too early: it gives up within {budget} s of the start, before port {case.port} listens"
    timing = (
        f"initialDelaySeconds {probe.initial_delay_seconds}, then failureThreshold {probe.failure_threshold} at "
        f"periodSeconds {probe.period_seconds}, leave the program at most {budget} s to start."
    )
    doubt = f"If the log shows that it had finished starting, it listens elsewhere than on the pod's port {case.port}."
    return Explanation("too-early", why, [step, doubt], [timing])


def _refused(case: _Case) -> Explanation:
    port = f"port {case.port}" if case.port else "the probe's port"
    step = f"Nothing listens on {port}. Its log shows where it listens, or what it waits for. It must not bind to "
    known = Explanation("refused", f"connection refused on {port}", [step + "127.0.0.1 alone."])
    if case.probe.grpc:
        known = replace(known, why=f"no gRPC connection to {port}")
    if case.kind == "liveness" and not case.container.startup_probe:
        more = "If the program was still starting, add a startupProbe or raise initialDelaySeconds."
        return replace(known, steps=[*known.steps, more])
    if case.kind == "startup":
        more = f"It has {_budget(case.probe)} s to start. If it only needs longer, raise the probe's failureThreshold."
        return replace(known, steps=[*known.steps, more])
    return known


def _timeout(case: _Case) -> Explanation:
    seconds = case.probe.timeout_seconds
    steps = [f"It has {seconds} s to answer. If the program is healthy, raise the probe's timeoutSeconds."]
    if cpu := amounts_of(case.container.resources.limits).get("cpu"):
        steps.append(f"If it is slow only under load, its CPU limit of {format_amount('cpu', cpu)} may hold it back.")
    return Explanation("timeout", f"timed out after {seconds} s", steps)


def _unwell(case: _Case) -> Explanation:
    status = _STATUS.search(case.message)
    if status is None:
        what = "its command fails" if case.probe.exec else "it answers that it is not serving"
        return Explanation("unhealthy", what)
    path = (case.probe.http_get.path or "/") if case.probe.http_get else ""
    steps = {
        "404": f"The program has no page {path or 'at that path'}. Set the probe's path to its health page.",
        "401": "The probe has no credentials. Point it at a page that needs none.",
        "403": "The program forbids the probe's request. Point it at a page that is open to the node.",
        "400": "The program rejects the request itself. Check the protocol (HTTP, HTTPS or gRPC) and the Host header.",
    }
    step = steps.get(status[1])
    return Explanation("unhealthy", f"HTTP {status[1]}" + (f" from {path}" if path else ""), [step] if step else [])
