"""The step at which a pod that has a node waits, and what to do about it."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Literal

from health.engine.context import Context
from health.nodes.remedies import list_pods, read_log
from health.objects.event import Event
from health.objects.pod import Pod
from health.pods.events import latest_event
from health.text.parts import Text
from health.text.saying import say
from health.wordings.node_errors import blames_network_plugin


class Stall(StrEnum):
    """Its values are stored in facts."""

    ATTACH = auto()
    MOUNT = auto()
    MAP = auto()
    DEVICE = auto()
    NODE_NETWORK = auto()
    POD_NETWORK = auto()
    SANDBOX = auto()
    CGROUP = auto()
    PULL = auto()


WHYS = {
    Stall.ATTACH: say("a volume can't be attached"),
    Stall.MOUNT: say("a volume can't be mounted"),
    Stall.MAP: say("a volume can't be mapped"),
    Stall.DEVICE: say("a device can't be prepared"),
    Stall.NODE_NETWORK: say("the node's network is not ready"),
    Stall.POD_NETWORK: say("its network can't be set up"),
    Stall.SANDBOX: say("its sandbox can't be created"),
    Stall.CGROUP: say("its cgroup can't be created"),
    Stall.PULL: say("its image is still being pulled"),
}
_BY_REASON = {
    "FailedAttachVolume": Stall.ATTACH,
    "FailedMount": Stall.MOUNT,
    "FailedMapVolume": Stall.MAP,
    "FailedPrepareDynamicResources": Stall.DEVICE,
    "NetworkNotReady": Stall.NODE_NETWORK,
    "FailedCreatePodSandBox": Stall.SANDBOX,
    "FailedCreatePodContainer": Stall.CGROUP,
    "Pulling": Stall.PULL,
}
# Warnings that don't hold a pod up, or that date from before it had a node.
_IRRELEVANT = frozenset(
    {
        "FailedScheduling",
        "FailedScaleUp",
        "DNSConfigForming",
        "MissingClusterDNS",
        "FailedToRetrieveImagePullSecret",
        "PolicyViolation",
        "Unhealthy",
    }
)
_NETWORK = "Check the network plugin's pod on {node}, and that the node has pod addresses left:"
_VOLUME = "Check that what the volume names exists, and that its storage driver's pod runs on {node}:"
_STEPS = {
    Stall.ATTACH: "Check that no other node holds the disk, and that its driver runs on {node}:",
    Stall.MOUNT: _VOLUME,
    Stall.MAP: _VOLUME,
    Stall.DEVICE: "Check the device driver's pod on {node}:",
    Stall.NODE_NETWORK: _NETWORK,
    Stall.POD_NETWORK: _NETWORK,
    Stall.SANDBOX: "Check the container runtime on {node}, and the pod's runtime class.",
    Stall.CGROUP: "The fault is with {node}, not the pod. Cordon it and delete the pod, so that it starts elsewhere.",
    Stall.PULL: "A large image, or a queue of pulls, can take this long. See whether {node} makes progress.",
    None: "Search the kubelet's log on {node} for the pod's name.",
}
# The log that may say more. The other stalls are the work of a driver or plugin, which is among the node's pods.
_LOGS: dict[Stall | None, Literal["kubelet", "runtime"]] = {
    Stall.SANDBOX: "runtime",
    Stall.CGROUP: "kubelet",
    Stall.PULL: "runtime",
    None: "kubelet",
}


def latest_warning(events: Sequence[Event], context: Context) -> Event | None:
    """The latest known kind of stall, or else any warning that could be one."""
    known = [e for e in events if e.reason in _BY_REASON and e.reason != "Pulling"]
    warnings = known or [e for e in events if e.type == "Warning" and e.reason not in _IRRELEVANT]
    return latest_event(warnings, context)


def pull_after(warning: Event | None, events: Sequence[Event], context: Context) -> Event | None:
    """The event of a pull that is still under way, unless the warning came later."""
    last = latest_event([e for e in events if e.reason in ("Pulling", "Pulled") or e is warning], context)
    return last if last and last.reason == "Pulling" else None


def stall_in(event: Event) -> Stall | None:
    stall = _BY_REASON.get(event.reason)
    return Stall.POD_NETWORK if stall is Stall.SANDBOX and blames_network_plugin(event.message) else stall


def next_steps(stall: Stall | None, pod: Pod, context: Context) -> list[Text]:
    ref, node, log = pod.node_ref, context.snapshot.nodes.get(pod.node), _LOGS.get(stall)
    step = say(_STEPS[stall], node=ref)
    if node:
        return [step, *read_log(node, log)] if log else [step, list_pods(node, context)]
    if log and context.snapshot.knows("Node"):
        step = say("There is no {it:node}. Correct or remove nodeName in its pod template, and delete the pod.", it=ref)
    return [step]
