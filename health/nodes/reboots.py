"""When a node last stopped all its containers at once. Dumps rarely keep the event, but the containers show it."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from health.engine.context import Context
from health.objects.container import ContainerStatus
from health.objects.index import Computed
from health.objects.pod import UNSETTLED_PODS, Pod
from health.pods.memo import once_per

# A runtime dates the ends as it comes across them, which takes a while on a full node.
_ONE_INSTANT = timedelta(seconds=30)
# A shutdown gives each container its grace period.
_ONE_SHUTDOWN = timedelta(seconds=90)
# A program that can't run at all exits with 255 too, but at once.
_HAD_STARTED = timedelta(seconds=10)
# For this long after a reboot, containers fail only because the network, DNS or a database is not up yet.
COMING_UP = timedelta(minutes=3)


class Reboot(NamedTuple):
    # When it went down, as far as is known, and when it came back.
    down_at: datetime
    at: datetime
    # How many pods show it. 0 if the kubelet reported it; otherwise it may have been only the runtime that restarted.
    pods: int = 0

    def is_near(self, moment: datetime) -> bool:
        return self.down_at - moment <= COMING_UP and moment - self.at <= COMING_UP


class _End(NamedTuple):
    at: datetime
    pod: Pod
    status: ContainerStatus


def _last_sign(pod: Pod) -> datetime | None:
    """When a run was cut off, or a node's agent was started again."""
    runs = [status.last_run for status in pod.all_statuses]
    moments = [run.finished_at for run in runs if run and run.looks_cut_off]
    if pod.is_daemon:
        moments += [status.running_since for status in pod.status.container_statuses if status.last_run]
    return max(filter(None, moments), default=None)


_LAST_SIGNS = Computed(Pod, value=_last_sign, within=UNSETTLED_PODS)


@once_per()
def last_reboot(node: str, context: Context) -> Reboot | None:
    reported, shown = context.snapshot.history.of_node(node).rebooted_at, _shown_by_containers(node, context)
    if reported and not (shown and shown.at - reported > COMING_UP):
        return Reboot(shown.down_at if shown and shown.is_near(reported) else reported, reported)
    return shown


def nodes_that_may_have_rebooted(since: datetime, context: Context) -> set[str]:
    snapshot = context.snapshot
    return {snapshot.pods[key].node for key, at in snapshot.indexed(_LAST_SIGNS).items() if at >= since}


def _shown_by_containers(node: str, context: Context) -> Reboot | None:
    snapshot = context.snapshot
    signs, pods = snapshot.indexed(_LAST_SIGNS), snapshot.pods_on(node)
    if not (signs and any(pod.key in signs for pod in pods)):
        return None
    ends = [
        _End(run.finished_at, pod, status)
        for pod in pods
        for status in pod.all_statuses
        if (run := status.last_run) and run.finished_at
    ]
    found = max(filter(None, (_cut_off(ends, pods), _shut_down(ends, pods))), key=lambda each: each.at, default=None)
    return found and Reboot(snapshot.server_time(node, found.down_at), snapshot.server_time(node, found.at), found.pods)


def _cut_off(ends: list[_End], pods: Collection[Pod]) -> Reboot | None:
    """After a crash or a power cut, the runtime gives each run that it finds gone the same code."""
    ends = [end for end in ends if end.status.last_run and end.status.last_run.looks_cut_off]
    for last in sorted({end.at for end in ends}, reverse=True):
        together = [end for end in ends if timedelta() <= last - end.at <= _ONE_INSTANT]
        count = len({end.pod.key for end in together})
        # The kubelet may not have reported on every pod yet, so a few can still seem to run.
        if _programs(together) >= 2 and 2 * _running_through(pods, min(end.at for end in together)) < count:
            return Reboot(last, last, count)
    return None


def _shut_down(ends: list[_End], pods: Collection[Pod]) -> Reboot | None:
    """In a shutdown each program exits with a code of its own, so that takes more to show.

    Most pods that have ever restarted, an agent among them, ended before the oldest of the present runs began.
    """
    starts = [status.running_since for pod in pods if not pod.is_finished for status in pod.all_statuses]
    back_at = min(filter(None, starts), default=None)
    before = [end for end in ends if back_at and end.status.state.running and end.at <= back_at]
    if not (back_at and before):
        return None
    last = max(end.at for end in before)
    together = [end for end in before if last - end.at <= _ONE_SHUTDOWN]
    restarted = {end.pod.key for end in ends if end.status.restart_count and not end.pod.is_finished}
    backing_off = {end.pod.key for end in ends if end.status.state.waiting}
    count = len({end.pod.key for end in together})
    is_most = 2 * count > len(restarted) and count > 2 * len(backing_off) and _programs(together) >= 3
    return Reboot(last, back_at, count) if is_most and any(end.pod.is_daemon for end in together) else None


def _programs(ends: Iterable[_End]) -> int:
    """Replicas may all exit for one reason of their own, so they count once."""
    return len(
        {
            pod.ref if pod.is_mirror else pod.controller or pod.ref
            for _, pod, status in ends
            if (run := status.last_run) and (run.duration is None or run.duration >= _HAD_STARTED)
        }
    )


def _running_through(pods: Iterable[Pod], first: datetime) -> int:
    """Only a run that goes on counts: a finished one may have got its end from a late report."""
    return sum(
        any(status.running_since and first - status.running_since > _ONE_INSTANT for status in pod.all_statuses)
        for pod in pods
        if not pod.is_finished
    )
