"""Why a probe fails: because of how it is set up, or because of the program."""

from dataclasses import dataclass

from health.engine.commands import kubectl
from health.engine.context import Context
from health.engine.troubles import Trouble
from health.objects.container import Container, ContainerStatus, PortAction, Probe
from health.objects.event import Event
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.events import latest_event
from health.pods.explanation import Explanation
from health.pods.probe_failures import budget_of, failed_probe
from health.pods.probe_kills import ProbeKills
from health.pods.siblings import siblings_of, steady_pod_of
from health.pods.status import readiness_changed_at, server_time
from health.rules.pods.probe_failing.cpu_use import share_of_cpu_limit
from health.text.parts import NOTHING, Text
from health.text.saying import our_words, quote, say
from health.text.words import some_of
from health.util import lazy_re as re
from health.util.quantity import amounts_of, format_amount
from health.wordings.probe_errors import ProbeError, read_probe_error

# By what the port speaks.
_PROTOCOL_STEPS = {
    "plain HTTP": "Set the probe's scheme to HTTP.",
    "no TLS": "Set the probe's scheme to HTTP, or use a grpc or tcpSocket probe.",
    "HTTPS": "Set the probe's scheme to HTTPS.",
    "gRPC or HTTP/2": "Use a grpc probe, or a tcpSocket probe.",
    "no HTTP": "Use a tcpSocket probe, or the program's HTTP port.",
    "HTTP/1, not gRPC": "Use an httpGet probe.",
}
_STATUS_STEPS = {
    "404": "The program has no page {path}. Set the probe's path to its health page.",
    "401": "The probe has no credentials. Point it at a page that needs none.",
    "403": "The program forbids the probe's request. Point it at a page that is open to the node.",
    "400": "The program rejects the request itself. Check the protocol (HTTP, HTTPS or gRPC) and the Host header.",
}
# Istio sends every probe to its own sidecar.
_MESH_PORTS = (15020, 15021)
# A container that declares only such ports may well check its health on one more.
_SIDE_PORT = re.compile("metric|prom|webhook|debug|pprof|jmx")
_SHORT_BUDGET = 60
# Shares of a CPU limit. Throttling keeps the average a little below it.
_AT_LIMIT = 0.9
_NEAR_LIMIT = 0.5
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
    error: ProbeError
    kills: ProbeKills | None
    context: Context

    @property
    def port(self) -> int | None:
        return _port_of(self.probe, self.container)

    @property
    def has_steady_sibling(self) -> bool:
        return siblings_of(self.pod, self.context).one_is_steady


def failures_of(pod: Pod, container: str, probe: str, context: Context) -> list[Event]:
    events = context.snapshot.events_about(pod)
    return [event for event in events if failed_probe(event) == probe and event.container in ("", container)]


def telling_failure(failures: list[Event], context: Context) -> Event | None:
    """The latest, unless it may only be due to a restart, when any probe meets a closed port or no container."""
    latest = latest_event(failures, context)
    if latest is None or not ((error := read_probe_error(latest.message)).is_ignored or error.not_connected):
        return latest
    began = context.snapshot.first_seen(latest) or context.now
    rivals = [event for event in failures if (context.snapshot.last_seen(event) or began) >= began]
    return max(rivals, key=lambda event: (event.occurrences, event is latest), default=latest)


def describe_probe(probe: Probe, pod: Pod) -> Text:
    action = _action_of(probe)
    if action is None:
        return our_words(probe.mechanism)
    port = quote(pod, str(action.port))
    if probe.http_get:
        path = quote(pod, action.path or "/")
        return say("{scheme} GET {path} on port {port}", scheme=action.scheme, path=path, port=port)
    return say("{protocol} on port {port}", protocol="gRPC" if probe.grpc else "TCP", port=port)


def explain_probe(
    pod: Pod, status: ContainerStatus, kind: str, kills: ProbeKills | None, context: Context
) -> Explanation:
    container = pod.container(status.name)
    failure = telling_failure(failures_of(pod, status.name, kind, context), context)
    probe = container.probes.get(kind) or Probe()
    error = read_probe_error(failure.message if failure else "")
    case = _Case(pod, status, container, kind, probe, error, kills, context)
    if (action := _action_of(probe)) and case.port is None:
        name = quote(pod, str(action.port))
        step = say("Give one of the container's ports the name {name}, or give the probe a port's number.", name=name)
        return Explanation("errored", say("no port is named {name}", name=name), [step], [_declared_ports(case)])
    if failure is None:
        return Explanation()
    if error.is_ignored or error.exec_failed:
        return _not_run(case)
    if probe.exec:
        return _timeout(case) if error.command_timed_out else _unwell(case)
    if wrong := _wrong_protocol(case):
        return wrong
    if error.not_connected:
        return _wrong_port(case) or _too_early(case) or (kills and _cpu_starved(case)) or _refused(case)
    if error.timed_out:
        return _timeout(case)
    return _unwell(case) if error.is_unwell else Explanation()


def is_surely_misconfigured(pod: Pod, status: ContainerStatus, known: Explanation, context: Context) -> bool:
    """Whether waiting can't help its readiness. A port that is merely undeclared may yet open."""
    if known.detail == "wrong-port":
        before = _port_before(pod, pod.container(status.name), "readiness", context)
        return bool(before or _passing_probes(pod, status, "readiness", context))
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


def _declared_ports(case: _Case) -> Text:
    ports = [f"{port.container_port}" + (f" ({port.name})" if port.name else "") for port in case.container.ports]
    return say("The ports that the container declares: {ports}.", ports=quote(case.pod, some_of(ports)) or "none")


def _passing_probes(pod: Pod, status: ContainerStatus, kind: str, context: Context) -> dict[str, Probe]:
    """The container's other probes that are known to pass, or to have passed."""
    started = server_time(pod, status.running_since, context)
    passing = {}
    for other, probe in pod.container(status.name).probes.items():
        if other == "liveness":
            has_had_time = started and (context.now - started).total_seconds() > budget_of(probe)
            passes = has_had_time and status.started is not False and not failures_of(pod, status.name, other, context)
        else:
            passes = status.ready if other == "readiness" else status.started
        if passes and other != kind and _action_of(probe):
            passing[other] = probe
    return passing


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
    allowed = budget_of(probe) + probe.timeout_seconds * probe.failure_threshold
    if surely:
        allowed = budget_of(probe) + max(_LAG - probe.period_seconds, -1) + (probe.timeout_seconds if probe.grpc else 0)
    if case.container.startup_probe:
        allowed += budget_of(case.container.startup_probe)
    ended = server_time(case.pod, run.finished_at, case.context) if run else None
    if run and run.exit_code == 137 and moment == ended:
        # The kill is known only from the exit, which came a grace period later.
        allowed += probe.termination_grace_period_seconds or case.pod.spec.termination_grace_period_seconds
    return (moment - began).total_seconds() <= allowed


def _not_run(case: _Case) -> Explanation:
    if case.error.is_bad_command:
        why = say("its command can't be run in the image")
        step = say("Correct the probe's command, or add it to the image. The first entry must be the program alone.")
    else:
        why, node = say("the runtime can't run it"), Ref("Node", "", case.pod.node)
        step = say("If this goes on while the container runs, check the container runtime on {node}.", node=node)
    return Explanation("errored" if case.error.is_ignored else "unhealthy", why, [step])


def _wrong_protocol(case: _Case) -> Explanation | None:
    pod, port = case.pod, str(case.port)
    if speaks := case.error.port_speaks:
        why = say("wrong protocol: port {port} speaks {speaks}", port=port, speaks=speaks)
        return Explanation("wrong-protocol", why, [our_words(_PROTOCOL_STEPS[speaks])])
    is_rejected = case.error.not_connected if case.probe.grpc else case.error.hung_up
    if not is_rejected or not _has_never_passed(case) or case.has_steady_sibling:
        return None
    ours = _protocol_of(case.probe)
    others = {
        kind: probe for kind, probe in case.container.probes.items() if _port_of(probe, case.container) == case.port
    }
    if ours in (_protocol_of(p) for kind, p in _passing(case).items() if kind in others):
        return None
    # A kill keeps the other probes from being seen to pass, so their protocol counts either way.
    clues = [
        (_protocol_of(probe), say("Its {kind} probe uses {probe}.", kind=kind, probe=describe_probe(probe, pod)))
        for kind, probe in others.items()
    ]
    for each in case.container.ports:
        named = next((name for name in ("gRPC", "HTTPS") if name.lower() in each.name), "")
        if each.container_port == case.port and not case.probe.grpc:
            clues.append((named, say("Port {port} is named {name}.", port=port, name=quote(pod, each.name))))
    for theirs, clue in clues:
        if theirs and ours and theirs != ours:
            why = say(
                "probably the wrong protocol: it speaks {ours} to port {port}, which seems to speak {theirs}",
                ours=ours,
                port=port,
                theirs=theirs,
            )
            step = say("Make the probe speak {theirs}, or use tcpSocket.", theirs=theirs)
            return Explanation("wrong-protocol", why, [step], [clue])
    return None


def _passing(case: _Case) -> dict[str, Probe]:
    return _passing_probes(case.pod, case.status, case.kind, case.context)


def _protocol_of(probe: Probe) -> str:
    """Empty for a probe that works with any."""
    return probe.http_get.scheme if probe.http_get else "gRPC" if probe.grpc else ""


def _port_before(pod: Pod, container: Container, kind: str, context: Context) -> int | None:
    """Where a healthy pod of the same workload and image is probed."""
    owner = context.snapshot.top_owner(pod)
    healthy = steady_pod_of(owner, context) if owner else None
    same = healthy.container(container.name) if healthy else None
    probe = same.probes.get(kind) if same and same.image == container.image else None
    return _port_of(probe, same) if same and probe else None


def _wrong_port(case: _Case) -> Explanation | None:
    declared = {port.container_port for container in case.pod.all_containers for port in container.ports}
    passing = {_port_of(probe, case.container) for probe in _passing(case).values()}
    others = [
        say("Its {kind} probe passes: {probe}.", kind=kind, probe=describe_probe(probe, case.pod))
        for kind, probe in _passing(case).items()
    ]
    if before := _port_before(case.pod, case.container, case.kind, case.context):
        passing.add(before)
        others.append(say("In an earlier revision with the same image, the probe passes on port {port}.", port=before))
    if case.port in (None, *declared, *passing, *_MESH_PORTS):
        return None
    if not _has_never_passed(case) or case.has_steady_sibling:
        return None
    own = {p.container_port for p in case.container.ports if p.protocol == "TCP" and not _SIDE_PORT.search(p.name)}
    probed = {_port_of(probe, case.container) for probe in case.container.probes.values()}
    likely = some_of(str(port) for port in passing or own or probed - {None, case.port})
    if not likely:
        return None
    port = str(case.port)
    why = say(
        "probably the wrong port: nothing answers on {port}, and the container uses {uses}", port=port, uses=likely
    )
    step = say(
        "See in its log which port it listens on. If the guess is right, point the probe at port {likely}.",
        likely=likely,
    )
    return Explanation("wrong-port", why, [step], [_declared_ports(case), *others])


def _too_early(case: _Case) -> Explanation | None:
    probe, budget, port = case.probe, budget_of(case.probe), str(case.port)
    if case.kills is None or budget > _SHORT_BUDGET or not _has_never_passed(case, surely=True):
        return None
    if case.kind == "startup":
        # A program that never listens looks the same, so some start must be known to have succeeded.
        if not (case.status.ready or case.has_steady_sibling):
            return None
        step = "Raise the probe's failureThreshold, so that it covers the program's slowest start."
    elif case.container.startup_probe:
        return None
    else:
        step = "Add a startupProbe that covers the program's slowest start, or raise initialDelaySeconds."
    why = say(
        "probably too early: it gives up within {n} s of the start, before port {port} listens", n=budget, port=port
    )
    timing = say(
        "initialDelaySeconds {delay}, then failureThreshold {failures} at periodSeconds {period}, leave the program at "
        "most {budget} s to start.",
        delay=probe.initial_delay_seconds,
        failures=probe.failure_threshold,
        period=probe.period_seconds,
        budget=budget,
    )
    doubt = say(
        "If the log shows that it had finished starting, it does not listen on the pod's port {port}.", port=port
    )
    return Explanation("too-early", why, [our_words(step), doubt], [timing])


def _refused(case: _Case) -> Explanation:
    port = f"port {case.port}" if case.port else "the probe's port"
    steps = [
        say(
            "Nothing listens on {port}. Its log shows where it listens, or what it waits for. It must not bind to "
            "127.0.0.1 alone.",
            port=port,
        )
    ]
    if case.kind == "liveness" and not case.container.startup_probe:
        steps.append(say("If the program was still starting, add a startupProbe or raise initialDelaySeconds."))
    if case.kind == "startup":
        n = budget_of(case.probe)
        steps.append(say("It has {n} s to start. If it only needs longer, raise the probe's failureThreshold.", n=n))
    what = "no gRPC connection to" if case.probe.grpc else "connection refused on"
    return Explanation("refused", say("{what} {port}", what=what, port=port), steps)


def _cpu_starved(case: _Case) -> Explanation | None:
    pod, earlier = case.pod, case.context.earlier.get(Trouble.PROBE_FAILS, case.pod.ref)
    # Use wobbles, and falls once the pod gets no traffic or is restarted, so the explanation outlasts that.
    was_starved = earlier is not None and earlier.detail == "cpu-starved" and earlier.facts.uid == pod.uid
    share = share_of_cpu_limit(pod, case.container, case.context)
    cpu = amounts_of(case.container.resources.limits).get("cpu")
    if not cpu or not (share is None or share >= _NEAR_LIMIT if was_starved else (share or 0) >= _AT_LIMIT):
        return None
    limit = format_amount("cpu", cpu)
    steps = [
        say("See that its use stays at the limit:"),
        kubectl(case.context, "top", "pod", pod.name, "--containers", namespace=pod.namespace),
        say("If the load is real, raise or remove the CPU limit, or add replicas. A restart won't help with that."),
    ]
    return Explanation(
        "cpu-starved", say("too slow, probably as it is at its CPU limit of {limit}", limit=limit), steps
    )


def _timeout(case: _Case) -> Explanation:
    if starved := _cpu_starved(case):
        return starved
    seconds = case.probe.timeout_seconds
    steps = [say("It has {n} s to answer. If the program is healthy, raise the probe's timeoutSeconds.", n=seconds)]
    if cpu := amounts_of(case.container.resources.limits).get("cpu"):
        limit = format_amount("cpu", cpu)
        steps.append(say("If it is slow only under load, its CPU limit of {limit} may hold it back.", limit=limit))
    return Explanation("timeout", say("timed out after {n} s", n=seconds), steps)


def _unwell(case: _Case) -> Explanation:
    status = case.error.status
    if not status:
        what = "its command fails" if case.probe.exec else "it answers that it is not serving"
        return Explanation("unhealthy", our_words(what))
    path = quote(case.pod, case.probe.http_get.path or "/") if case.probe.http_get else NOTHING
    steps = [say(_STATUS_STEPS[status], path=path or "at that path")] if status in _STATUS_STEPS else []
    why = say("HTTP {status}{page}", status=status, page=path and say(" from {path}", path=path))
    return Explanation("unhealthy", why, steps)
