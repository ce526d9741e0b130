"""The step at which a pod that has a node waits, and what to do about it."""

from collections.abc import Iterable
from typing import Literal

from health.engine.context import Context
from health.nodes.remedies import list_pods, read_log
from health.objects.event import Event
from health.objects.pod import Pod
from health.pods.events import latest_event
from health.text.shortening import shortened

STALLS = {
    "FailedAttachVolume": "a volume can't be attached",
    "FailedMount": "a volume can't be mounted",
    "FailedMapVolume": "a volume can't be mapped",
    "FailedPrepareDynamicResources": "a device can't be prepared",
    "NetworkNotReady": "the node's network is not ready",
    "FailedCreatePodSandBox": "its sandbox can't be created",
    "FailedCreatePodContainer": "its cgroup can't be created",
}
NO_NETWORK = "its network can't be set up"
IMAGE_PULLING = "its image is still being pulled"
# Warnings that don't hold a pod up, or that date from before it had a node.
_BESIDE_THE_POINT = frozenset(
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
# These have a helper among the node's pods.
_ASK_AGENT = {
    NO_NETWORK: _NETWORK,
    STALLS["NetworkNotReady"]: _NETWORK,
    STALLS["FailedAttachVolume"]: "Check that no other node holds the disk, and that its driver runs on {node}:",
    STALLS["FailedMount"]: _VOLUME,
    STALLS["FailedMapVolume"]: _VOLUME,
    STALLS["FailedPrepareDynamicResources"]: "Check the device driver's pod on {node}:",
}
_READ_LOG: dict[str, tuple[str, Literal["kubelet", "runtime", "kernel"]]] = {
    STALLS["FailedCreatePodSandBox"]: (
        "Check the container runtime on {node}, and the pod's runtime class.",
        "runtime",
    ),
    STALLS["FailedCreatePodContainer"]: (
        "The fault is with {node}, not the pod. Cordon it and delete the pod, so that it starts elsewhere.",
        "kubelet",
    ),
    IMAGE_PULLING: (
        "A large image, or a queue of pulls, can take this long. See whether {node} makes progress.",
        "runtime",
    ),
}


def latest_stall(events: Iterable[Event], context: Context) -> Event | None:
    """A known kind of stall, or else any warning that could be one."""
    warnings = [e for e in events if e.reason in STALLS or (e.type == "Warning" and e.reason not in _BESIDE_THE_POINT)]
    return latest_event([event for event in warnings if event.reason in STALLS] or warnings, context)


def stall_in(event: Event) -> str:
    if event.reason == "FailedCreatePodSandBox" and "network" in event.message:
        return NO_NETWORK
    return STALLS.get(event.reason) or f"{event.reason}: {shortened(event.message, 160)}"


def next_steps(why: str, pod: Pod, context: Context) -> tuple[str, ...]:
    node = context.snapshot.nodes.get(pod.node)
    if why in _ASK_AGENT:
        return _ASK_AGENT[why].format(node=pod.node), *([list_pods(node, context)] if node else [])
    if node is None and context.snapshot.knows("Node"):
        return (f"There is no node {pod.node}. Correct or remove nodeName in its pod template, and delete the pod.",)
    step, log = _READ_LOG.get(why, ("Search the kubelet's log on {node} for the pod's name.", "kubelet"))
    return step.format(node=pod.node), *(read_log(node, log) if node else [])
