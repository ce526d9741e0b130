"""How far a node has come on the way from heartbeating to out of service, and what Kubernetes does next."""

from collections.abc import Collection
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct

from health.nodes.leases import SKEW_NOISE, Heartbeat
from health.objects.node import CLOUD_SHUTDOWN_TAINT, OUT_OF_SERVICE_TAINT, Node, minor_version
from health.objects.placement import Taint
from health.objects.pod import Pod
from health.text.parts import Text
from health.text.saying import listed, say
from health.text.words import count_of

LEASE_SILENT = timedelta(seconds=30)
EVICTING_TAINTS = {"Unknown": "node.kubernetes.io/unreachable", "False": "node.kubernetes.io/not-ready"}
# A toleration may be any 64-bit number of seconds, which no date can hold.
LONGEST_TOLERATION = 10 * 365 * 86400


class Stage(StrEnum):
    HEARTBEATING = "heartbeating"
    SILENT = "silent Lease"
    UNREACHABLE = "unreachable"
    POWERED_OFF = "powered off"
    OUT_OF_SERVICE = "out of service"


class Outage(Struct, frozen=True):
    stage: Stage
    # Each stage that holds, in order, with its start if the cluster says. Stages can be skipped.
    reached: dict[Stage, datetime | None]
    # Soonest first.
    next_steps: list[Text]


def last_sign_of_life(node: Node, heartbeat: Heartbeat, now: datetime) -> datetime:
    """The Lease's renewal, or a later status report: the node controller accepts either."""
    ready = node.condition("Ready")
    if ready is None or ready.last_heartbeat_time is None:
        return heartbeat.at
    reported = ready.last_heartbeat_time - timedelta(seconds=heartbeat.skew_seconds)
    return reported if heartbeat.at < reported <= now + SKEW_NOISE else heartbeat.at


def controller_grace(version: str) -> timedelta:
    """The default of `--node-monitor-grace-period`."""
    minor = minor_version(version)
    return timedelta(seconds=40 if minor is not None and minor < 32 else 50)


def outage_of(
    node: Node,
    heartbeat: Heartbeat | None,
    pods: Collection[Pod],
    now: datetime,
    *,
    lease_silent: timedelta = LEASE_SILENT,
    server_version: str = "",
) -> Outage:
    ready = node.condition("Ready")
    last_sign = last_sign_of_life(node, heartbeat, now) if heartbeat else None
    reached: dict[Stage, datetime | None] = {Stage.HEARTBEATING: None}
    if last_sign and now - last_sign > lease_silent:
        reached[Stage.SILENT] = last_sign
    if ready and ready.status == "Unknown":
        reached[Stage.UNREACHABLE] = ready.last_transition_time
    # A taint on a node that still reports is a mistake, not a stage.
    if len(reached) > 1 or node.is_shutting_down:
        for stage, key in ((Stage.POWERED_OFF, CLOUD_SHUTDOWN_TAINT), (Stage.OUT_OF_SERVICE, OUT_OF_SERVICE_TAINT)):
            if taint := node.taint(key):
                reached[stage] = taint.time_added

    steps = []
    if last_sign and Stage.SILENT in reached and Stage.UNREACHABLE not in reached:
        due = last_sign + controller_grace(server_version or node.status.node_info.kubelet_version)
        steps.append(say("With default settings, Kubernetes marks it unreachable at about {due}.", due=due))
    live_pods = [pod for pod in pods if not pod.is_finished and not pod.is_mirror]
    if Stage.OUT_OF_SERVICE in reached:
        steps += _after_out_of_service(node, live_pods)
    elif node.ready_status in EVICTING_TAINTS:
        steps += _evictions_to_come(node, live_pods)
        steps += _held_pods(live_pods) if Stage.UNREACHABLE in reached else []
    return Outage(list(reached)[-1], reached, steps)


def _after_out_of_service(node: Node, pods: list[Pod]) -> list[Text]:
    if not pods:
        return [say("Nothing is scheduled here until the out-of-service taint is removed by hand.")]
    if not any(taint.key == OUT_OF_SERVICE_TAINT and taint.effect == "NoExecute" for taint in node.spec.taints):
        return [say("The taint's effect is not NoExecute, so it only releases pods that are terminating already.")]
    return [
        say("While it is not Ready, Kubernetes force-deletes its pods within about 20 s and detaches their volumes.")
    ]


def _evictions_to_come(node: Node, pods: list[Pod]) -> list[Text]:
    waiting = [pod for pod in pods if not pod.is_terminating and not pod.is_daemon]
    if not waiting:
        return []
    key = EVICTING_TAINTS[node.ready_status]
    taint = next((taint for taint in node.spec.taints if taint.key == key and taint.effect == "NoExecute"), None)
    if taint is None or taint.time_added is None:
        return [
            say(
                "No eviction is timed yet for its {pods}: that starts with the NoExecute taint, "
                "which Kubernetes holds back while many nodes are down.",
                pods=count_of(len(waiting), "pod"),
            )
        ]
    # Replicas share one tuple of tolerations.
    waits = {id(pod.spec.tolerations): pod for pod in waiting}
    seconds = {shared: _tolerated_seconds(pod, taint) for shared, pod in waits.items()}
    timed = sorted([wait for pod in waiting if (wait := seconds[id(pod.spec.tolerations)]) is not None])
    steps = []
    if timed:
        first, last = (taint.time_added + timedelta(seconds=wait) for wait in (timed[0], timed[-1]))
        when = say("at {at}", at=first) if first == last else say("between {first} and {last}", first=first, last=last)
        steps.append(say("Kubernetes evicts {pods} from it {when}.", pods=count_of(len(timed), "pod"), when=when))
    if staying := len(waiting) - len(timed):
        pods_kept = count_of(staying, "pod")
        steps.append(say("Kubernetes never evicts {pods} whose toleration has no time limit.", pods=pods_kept))
    return steps


def _tolerated_seconds(pod: Pod, taint: Taint) -> int | None:
    """None is for ever. Like the taint manager, it goes by the first toleration that matches."""
    for toleration in pod.spec.tolerations:
        if toleration.tolerates(taint):
            seconds = toleration.toleration_seconds
            return None if seconds is None or seconds > LONGEST_TOLERATION else max(seconds, 0)
    return 0


def _held_pods(pods: list[Pod]) -> list[Text]:
    steps = []
    until = "until the node returns, is deleted or is marked out of service"
    if terminating := sum([pod.is_terminating for pod in pods]):
        steps.append(say("{pods} will stay Terminating {until}.", pods=count_of(terminating, "pod"), until=until))
    if stateful := [pod for pod in pods if pod.is_stateful]:
        steps.append(say("No StatefulSet replaces {pods} {until}.", pods=listed(stateful), until=until))
    return steps
