"""When a pod's present trouble began. Its finding may date only from its last exit, or from an earlier bout."""

from datetime import datetime, timedelta

from health.engine.context import Context
from health.nodes.kubelet_liveness import last_sign
from health.objects.container import ContainerStatus
from health.objects.pod import Pod
from health.pods.memo import once_per
from health.pods.status import on_silent_node, readiness_changed_at, server_time
from health.pods.terminations import deletion_requested_at
from health.workloads.outage_timing import lost_readiness_at, pod_down_since

# A run of this length was no part of a crash loop.
GOOD_RUN = timedelta(minutes=2)
_STARTED_WELL = timedelta(minutes=1)
# How much earlier than its back-off implies a loop can have begun, since its runs take time too.
_RUNS_ADD_UP_TO = timedelta(minutes=3)
_LONGEST_BACK_OFF = "back-off 5m"
_LONGEST_WAIT = timedelta(minutes=5)
_SHORTER_WAITS = 6
_START_TAKES = timedelta(seconds=15)
# As many restarts as it takes to reach the longest back-off, and as a pod may have had at its start or since.
_STRAY_RESTARTS = 16


@once_per(lambda pod: pod.key)
def onset_of(pod: Pod, context: Context) -> datetime | None:
    """For a pod that is failing, leaving, or on a silent node."""
    node = context.snapshot.nodes.get(pod.node)
    if node and on_silent_node(pod, context) and (heard := last_sign(node, context)):
        return min(heard, (not pod.is_ready and readiness_changed_at(pod, context)) or heard)
    if pod.is_terminating and (pod.is_ready or not pod.restarts):
        return deletion_requested_at(pod)
    ran = [status for status in pod.all_statuses if status.restart_count and status.last_run]
    if not ran:
        return pod_down_since(pod, context)
    status = max(ran, key=lambda each: (not each.ready, each.restart_count))
    run = status.last_run
    ended = server_time(pod, run.finished_at, context) if run else None
    since = min(filter(None, (None if pod.is_ready else pod_down_since(pod, context), ended)), default=None)
    if not (since and run and run.started_at and run.finished_at) or run.finished_at - run.started_at >= GOOD_RUN:
        return (lost_readiness_at(pod, context) if status.state.running else None) or since
    snapshot = context.snapshot
    back_offs = [snapshot.first_seen(event) for event in snapshot.events_about(pod) if event.reason == "BackOff"]
    if not (back_offs or _dates_its_loop(pod, status)) and _waits_longest(status):
        created = min(pod.metadata.creation_timestamp or since, since)
        if _fills(run.finished_at - created, status.restart_count, run.finished_at - run.started_at):
            return created
        return max(since - max(status.restart_count - _STRAY_RESTARTS, 0) * _LONGEST_WAIT, created)
    # One event counts all the back-offs of an hour or more, those at the pod's start too.
    earliest = since - _RUNS_ADD_UP_TO if _dates_its_loop(pod, status) else None
    return min([since, *(at for at in back_offs if at and (earliest is None or at >= earliest))])


def _fills(life: timedelta, restarts: int, run: timedelta) -> bool:
    """Whether a loop of that many restarts takes just that long. The shorter waits add up to one of the longest."""
    least = (restarts - _SHORTER_WAITS + 1) * _LONGEST_WAIT + restarts * run
    return least <= life <= least + run + (restarts + 1) * _START_TAKES


def _dates_its_loop(pod: Pod, status: ContainerStatus) -> bool:
    """Without a readiness probe it is Ready for a moment at each start, and the longest back-off could be any age."""
    wait = status.state.waiting
    is_growing = wait is not None and "back-off" in wait.message and not _waits_longest(status)
    return is_growing or (pod.container(status.name).readiness_probe is not None and not pod.is_ready)


def _waits_longest(status: ContainerStatus) -> bool:
    return status.state.waiting is not None and _LONGEST_BACK_OFF in status.state.waiting.message


def may_have_failed_earlier(pod: Pod) -> bool:
    return any(_waits_longest(status) and not _dates_its_loop(pod, status) for status in pod.all_statuses)


def steady_start(pod: Pod, context: Context) -> datetime | None:
    """When it last started, if it has been Ready for long enough to have started well."""
    ready_at = readiness_changed_at(pod, context)
    return last_start(pod, context) if pod.is_ready and ready_at and context.now - ready_at >= _STARTED_WELL else None


def last_start(pod: Pod, context: Context) -> datetime | None:
    starts = [status.running_since for status in pod.status.container_statuses]
    return server_time(pod, min(filter(None, starts), default=None), context)


def has_been_ready(pod: Pod, context: Context) -> bool:
    """Steadily, and not just for the moment before a crash."""
    created, onset = pod.metadata.creation_timestamp, onset_of(pod, context)
    has_run = any(status.state.running or status.last_run for status in pod.status.container_statuses)
    return has_run and created is not None and onset is not None and onset - created >= GOOD_RUN
