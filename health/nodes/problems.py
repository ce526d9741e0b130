"""The faults that a node's conditions and events report, and what they suggest about an outage."""

from datetime import datetime, timedelta

from health.engine.context import Context
from health.nodes.reservations import expected_reservation, is_virtual, reserved_on
from health.nodes.status import changed_at, describe_condition
from health.objects.event import Event
from health.objects.meta import Condition
from health.objects.node import Node
from health.text.parts import Text
from health.text.saying import say
from health.util import lazy_re as re
from health.util.quantity import amounts_of, format_amount

# Only known faults: a vendor's other conditions may be harmless, or good when True.
PROBLEM_CONDITIONS = frozenset(
    {
        "ContainerRuntimeProblem",
        "ContainerRuntimeUnhealthy",
        "CorruptDockerOverlay2",
        "CperHardwareErrorFatal",
        "DiskBadBlock",
        "FilesystemCorruptionProblem",
        "FrequentContainerdRestart",
        "FrequentDockerRestart",
        "FrequentKubeletRestart",
        "FrequentUnregisterNetDevice",
        "GPUClockThrottling",
        "GPUMissing",
        "IBLinkFlapping",
        "KernelDeadlock",
        "KubeProxyUnhealthy",
        "KubeletProblem",
        "KubeletUnhealthy",
        "NTPProblem",
        "NVLinkStatusInactive",
        "NetworkUnavailable",
        "ReadOnlyRootFileSystem",
        "ReadonlyFilesystem",
        "UnhealthyNvidiaDevicePlugin",
        "XIDErrors",
        "XfsShutdown",
    }
)
# EKS's node monitoring agent reports a fault as False.
_FAULTS_WHEN_FALSE = (
    "AcceleratedHardwareReady",
    "ContainerRuntimeReady",
    "KernelReady",
    "NetworkingReady",
    "StorageReady",
)
_FAULTY_STATUS = dict.fromkeys(PROBLEM_CONDITIONS, "True") | dict.fromkeys(_FAULTS_WHEN_FALSE, "False")
# The kubelet's housekeeping calls the runtime every minute, so it may be the first to notice that it is gone.
RUNTIME_EVENTS = ("ContainerGCFailed", "ImageGCFailed")
_RUNTIME_GONE = re.compile(
    r"(containerd|crio|docker|dockershim|dockerd)\.sock.*(connection refused|no such file)"
    r"|Cannot connect to the Docker daemon|code = Unavailable"
)
# An event that keeps repeating is written only every five minutes.
_STILL_REPEATING = timedelta(minutes=6)
_SHORTLY_BEFORE = timedelta(minutes=15)
_LONG_AFTER = timedelta(minutes=1)
_FAR_OVER_PERCENT = 150


def faulty_statuses(context: Context) -> dict[str, str]:
    """For each problem condition, the status that means a fault."""
    return _FAULTY_STATUS | context.policy.problem_conditions


def problem_conditions(node: Node, context: Context) -> list[Condition]:
    faulty = faulty_statuses(context)
    return [condition for condition in node.status.conditions if faulty.get(condition.type) == condition.status]


def runtime_failure(node: Node, context: Context) -> Event | None:
    """An event that says that the kubelet keeps failing to reach the runtime. One failure is only a restart."""
    ready_at = changed_at(node, node.condition("Ready"), context) if node.ready_status == "True" else None
    oldest = max(filter(None, (ready_at, context.now - _STILL_REPEATING)))
    for event in context.snapshot.events_about(node):
        if event.reason in RUNTIME_EVENTS and event.occurrences > 1 and _RUNTIME_GONE.search(event.message):
            at = context.snapshot.last_seen(event)
            if at and at > oldest:
                return event
    return None


def has_stopped_kubelet(node: Node, since: datetime | None, context: Context) -> bool:
    """Of a silent node: whether an agent on the machine has said so, or has gone on reporting without the kubelet."""
    if any(c.type in ("KubeletProblem", "KubeletUnhealthy") for c in problem_conditions(node, context)):
        return True
    # The cloud's route controller writes NetworkUnavailable from elsewhere.
    reports = [
        context.snapshot.server_time(node.name, c.last_heartbeat_time)
        for c in node.status.conditions
        if c.last_heartbeat_time and c.type in _FAULTY_STATUS and c.type != "NetworkUnavailable"
    ]
    return since is not None and any(at - since > _LONG_AFTER and context.now - at < _STILL_REPEATING for at in reports)


def possible_causes(node: Node, since: datetime | None, context: Context) -> list[Text]:
    """What else is known of a node that is down."""
    reported = [describe_condition(node, condition, context) for condition in problem_conditions(node, context)]
    lines = [say("It also reports {condition}", condition=condition) for condition in reported]
    past = context.snapshot.history.of_node(node.name)
    for at, what in ((past.system_oom_at, "ran out of memory"), (past.memory_pressure_at, "was under memory pressure")):
        if at and since and since - at <= _SHORTLY_BEFORE:
            lines.append(say("It {what} at {at}, which may have starved its kubelet.", what=what, at=at))
    return lines


def starvation_risk(node: Node, context: Context) -> list[Text]:
    """Why its pods could have taken the memory that its kubelet needs."""
    memory = amounts_of(node.status.allocatable).get("memory", 0)
    limits = context.snapshot.load_on(node.name).limits.get("memory", 0)
    if not memory or 100 * limits <= _FAR_OVER_PERCENT * memory or is_virtual(node):
        return []
    overcommitted = say(
        "Its pods' memory limits add up to {limits}, {share:.0%} of the {memory} that it has for them, so they may "
        "have starved its kubelet of memory.",
        limits=format_amount("memory", limits),
        share=limits / memory,
        memory=format_amount("memory", memory),
    )
    reserved = reserved_on(node).get("memory")
    expected = expected_reservation(node, context.policy).amounts.get("memory", 0)
    if reserved is None or reserved >= expected:
        return [overcommitted]
    has, due = format_amount("memory", reserved), format_amount("memory", expected)
    too_little = say("It reserves only {has} of memory for the system, where {due} is expected.", has=has, due=due)
    return [overcommitted, too_little]
