"""The detail of a container's fault, and the next step for it."""

from dataclasses import replace
from datetime import timedelta

from health.engine.commands import kubectl
from health.engine.context import Context
from health.nodes.remedies import list_pods, read_log
from health.objects.container import Terminated
from health.objects.pod import Pod
from health.pods.events import event_line, latest_event
from health.pods.explanation import Explanation
from health.pods.memory_kills import node_ran_out_at
from health.pods.siblings import has_steady_sibling, where_its_kind_fails
from health.rules.pods.container_failing.faults import HOOK_FAILED, Fault, memory_limit
from health.text.words import format_time, some_of
from health.util.quantity import format_amount
from health.wordings.crash_texts import explain_crash
from health.wordings.pull_errors import read_pull_error, registry_of
from health.wordings.start_errors import explain_start_error

# How a program ends that the CPU can't run: by the runtime's hand, or on an illegal instruction.
_CANNOT_EXECUTE = (255, 132)
_AT_ONCE = timedelta(seconds=2)


def explain_fault(pod: Pod, fault: Fault, context: Context, log: str) -> Explanation:
    match fault.cause:
        case "image-pull":
            return _failed_pull(pod, fault, context)
        case "start-error":
            return _failed_start(pod, fault, context)
        case "oom-killed":
            return _memory_kill(pod, fault, context)
        case "crash-loop" if run := fault.status.last_run:
            return _crash(pod, fault, run, log, context)
    return Explanation()


def _failed_pull(pod: Pod, fault: Fault, context: Context) -> Explanation:
    image = pod.container(fault.status.name).image
    reading = read_pull_error(fault.message, image)
    if reading is None:
        return Explanation()
    registry, node = registry_of(image), context.snapshot.nodes.get(pod.node)
    platform = (node and node.status.node_info.architecture) or "this node's architecture"
    secrets = some_of(secret.name for secret in pod.spec.image_pull_secrets)
    credentials = (
        f"Check that the pull secret {secrets} exists and holds valid credentials for {registry}"
        if secrets
        else f"Give the pod imagePullSecrets with credentials for {registry}, or give its node the right to pull"
    )
    known = reading.explained(image=image, registry=registry, node=pod.node, platform=platform, credentials=credentials)
    if known.detail != "denied":
        return known
    events = context.snapshot.events_about(pod)
    lost = latest_event([event for event in events if event.reason == "FailedToRetrieveImagePullSecret"], context)
    return replace(known, evidence=[event_line(lost, context) if lost else f"Its pull secrets: {secrets or 'none'}."])


def _failed_start(pod: Pod, fault: Fault, context: Context) -> Explanation:
    if fault.message == HOOK_FAILED:
        failures = [event for event in context.snapshot.events_about(pod) if event.reason == "FailedPostStartHook"]
        step = "Correct or remove lifecycle.postStart. It runs as the container starts, before the program listens."
        return Explanation(steps=[step], evidence=[event_line(event, context) for event in failures[:1]])
    known, node = explain_start_error(fault.message), context.snapshot.nodes.get(pod.node)
    if known.steps or node is None:
        return known
    if "network" in fault.message:
        step = f"Its network can't be set up. Check the network plugin's pod on {node.name}, and read that pod's log."
        return Explanation(steps=[step, list_pods(node, context)])
    step = f"If other pods start on {node.name}, suspect this one's settings. The runtime's log there has the detail:"
    return Explanation(steps=[step, *read_log(node, "runtime")])


def _memory_kill(pod: Pod, fault: Fault, context: Context) -> Explanation:
    limit, at = memory_limit(pod, fault.status.name), node_ran_out_at(pod, fault.status, context)
    if limit and not at:
        amount = format_amount("memory", limit)
        step = (
            f"Raise its memory limit above {amount}, and its request with it. If it grows until it meets any limit, it "
            "leaks, or its heap is sized for more than the container has."
        )
        return Explanation("own-limit", steps=[step])
    steps = [
        f"Find what filled node {pod.node}, and set each pod's memory request to its real use, so that the node is not "
        "given more than it can hold." + (" A higher limit for this container would not help." if limit else ""),
        kubectl(context, "describe", "node", pod.node),
    ]
    evidence = [f"The node reported SystemOOM at {format_time(at)}, just as the container ended."] if at else []
    return Explanation("node", f"node {pod.node} ran out of memory", steps, evidence)


def _crash(pod: Pod, fault: Fault, run: Terminated, log: str, context: Context) -> Explanation:
    # A program that was stopped by a signal was in the middle of something else.
    known = explain_crash(run.output) or _from_log(log) if run.exit_code not in (0, 137, 143) else None
    if known and known.detail == "port-in-use":
        return _port_conflict(pod, fault, known, context)
    if known and known.detail != "architecture":
        return known
    node = context.snapshot.nodes.get(pod.node)
    where = where_its_kind_fails(pod, context, 1 if known or run.exit_code in _CANNOT_EXECUTE else 2)
    is_at_once = bool(run.started_at and run.finished_at and run.finished_at - run.started_at <= _AT_ONCE)
    if "architecture" in where and (known or is_at_once):
        step = "Publish the image for this architecture too, or keep the pod off it with a kubernetes.io/arch selector."
        return Explanation("architecture", "it seems to be built for another CPU architecture", [step])
    if known and not has_steady_sibling(pod, context):
        architecture = node.status.node_info.architecture if node else ""
        return replace(known, evidence=[f"Node {pod.node} is {architecture}."] if architecture else [])
    return _by_exit_code(pod, fault, run)


def _from_log(log: str) -> Explanation | None:
    """It quotes no line: evidence goes into every message, and log lines only into some."""
    known = explain_crash(log) if log else None
    return known and replace(known, evidence=["The last lines of its log give that reason."])


def _port_conflict(pod: Pod, fault: Fault, known: Explanation, context: Context) -> Explanation:
    node = context.snapshot.nodes.get(pod.node)
    if pod.spec.host_network and node:
        step = (
            f"With hostNetwork it shares the ports of node {node.name}. Give it a free one, or stop what holds this "
            "one: a program of the node, or another pod that has the node's address."
        )
        return replace(known, steps=[step, list_pods(node, context)])
    return replace(known, evidence=_ports_declared_twice(pod, fault.status.name))


def _ports_declared_twice(pod: Pod, name: str) -> list[str]:
    """A running container of the same pod holds its ports first."""
    own = {(port.container_port, port.protocol) for port in pod.container(name).ports}
    return [
        f"Container {other.name} of the same pod is running, and also declares port {port.container_port}."
        for other in pod.all_statuses
        if other.name != name and other.state.running
        for port in pod.container(other.name).ports
        if (port.container_port, port.protocol) in own
    ]


def _by_exit_code(pod: Pod, fault: Fault, run: Terminated) -> Explanation:
    limit = memory_limit(pod, fault.status.name)
    if run.exit_code == 137 and limit:
        amount = format_amount("memory", limit)
        step = f"If its log ends with no error, it probably met its memory limit of {amount}: try a higher one."
        return Explanation(steps=[step])
    if run.exit_code in (126, 127):
        return Explanation(steps=["Correct its `command` or `args`, or the image. Its log names the failed command:"])
    if run.exit_code == 0:
        step = "Keep its program in the foreground. If it is meant to finish, run it as a Job or an init container."
        return Explanation(steps=[step])
    if clashes := _ports_declared_twice(pod, fault.status.name):
        step = "Containers of a pod share their ports, so give one of the two another. Its log should confirm that:"
        return Explanation("port-in-use", "its port is probably already in use", [step], clashes)
    return Explanation()
