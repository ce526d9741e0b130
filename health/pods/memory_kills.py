"""Whether a container was killed for its own memory limit or the node's memory. Its status is the same for both."""

from datetime import datetime, timedelta

from health.engine.context import Context, once_per_poll
from health.objects.container import ContainerStatus
from health.objects.meta import Ref
from health.objects.pod import LAST_EXITS, Pod
from health.pods.status import server_time
from health.util.quantity import amounts_of

_SAME_KILL = timedelta(seconds=10)


def node_ran_out_at(pod: Pod, status: ContainerStatus, context: Context) -> datetime | None:
    """The time of the node's `SystemOOM` event that goes with the container's last exit, if there is one."""
    run, snapshot = status.last_run, context.snapshot
    if run is None or not (run.reason == "OOMKilled" or (run.reason == "Error" and run.exit_code == 137)):
        return None
    node, ended = snapshot.nodes.get(pod.node), server_time(pod, run.finished_at, context)
    if node is None or ended is None or _is_spared(pod, status):
        return None
    events = [event for event in snapshot.events_about(node) if event.reason == "SystemOOM"]
    times = [at for event in events for at in (snapshot.first_seen(event), snapshot.last_seen(event)) if at]
    return min((at for at in times if abs(ended - at) <= _SAME_KILL), default=None)


def _is_spared(pod: Pod, status: ContainerStatus) -> bool:
    """The kernel takes Guaranteed pods last, so such a one more likely met its own limit at the same moment."""
    limits = amounts_of(pod.container(status.name).resources.limits)
    return pod.status.qos_class == "Guaranteed" and "memory" in limits


def killed_at_its_limit(pod: Pod, container: str, context: Context) -> Pod | None:
    """This pod, or else one of its workload, in which that container's last run was killed at the same memory limit."""
    killed = _killed_at_limits(context).get(_limit_key(pod, container, context), {})
    return pod if pod.name in killed else killed[min(killed)] if killed else None


@once_per_poll
def _killed_at_limits(context: Context) -> dict[tuple[Ref, str, int], dict[str, Pod]]:
    killed: dict[tuple[Ref, str, int], dict[str, Pod]] = {}
    for pod in (context.snapshot.pods[key] for key in context.snapshot.indexed(LAST_EXITS)):
        # A pod that was edited may have been resized since, and then its old limit is not known.
        for status in pod.all_statuses if pod.metadata.generation <= 1 else ():
            if status.last_run and status.last_run.reason == "OOMKilled" and not node_ran_out_at(pod, status, context):
                killed.setdefault(_limit_key(pod, status.name, context), {})[pod.name] = pod
    return killed


def _limit_key(pod: Pod, container: str, context: Context) -> tuple[Ref, str, int]:
    limit = amounts_of(pod.container(container).resources.limits).get("memory", 0)
    return context.snapshot.top_owner(pod) or pod.ref, container, limit
