"""How far a pod's status can be trusted: its kubelet may be silent, and its node's clock may be off."""

from datetime import datetime

from health.engine.context import Context
from health.nodes.kubelet_liveness import silent_nodes
from health.objects.pod import Pod


def on_silent_node(pod: Pod, context: Context) -> bool:
    """Whether the pod's kubelet has stopped reporting. If so, the pod's status is out of date."""
    return pod.spec.node_name in silent_nodes(context)


def server_time(pod: Pod, moment: datetime | None, context: Context) -> datetime | None:
    """A time from the pod's status, on the API server's clock."""
    return moment and context.snapshot.server_time(pod.spec.node_name, moment)


def readiness_changed_at(pod: Pod, context: Context) -> datetime | None:
    ready = pod.condition("Ready")
    if ready is None:
        return None
    # When a kubelet stops reporting, the control plane marks its pods not ready, so the time needs no correcting.
    if not ready.is_true and on_silent_node(pod, context):
        return ready.last_transition_time
    return server_time(pod, ready.last_transition_time, context)
