"""Failures that recur with good runs between them, which never bring on CrashLoopBackOff."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from health.engine.context import Context
from health.nodes.reboots import last_reboot
from health.objects.container import GOOD_RUN, ContainerStatus
from health.objects.index import Computed
from health.objects.pod import UNSETTLED_PODS, Pod
from health.pods.status import server_time
from health.state.recent_past import run_key

# The kubelet writes each of these once for each start.
_STARTS = ("Pulled", "Created", "Started")
_LONGEST_BACK_OFF = timedelta(minutes=5, seconds=30)


def _last_repeat(pod: Pod) -> datetime | None:
    runs = [status.last_run for status in pod.all_statuses if status.restart_count > 1]
    return max([run.finished_at for run in runs if run and run.finished_at and run.has_failed], default=None)


# When a container that had been restarted before last failed.
LAST_REPEATS = Computed(Pod, value=_last_repeat, within=UNSETTLED_PODS)


class Rhythm(NamedTuple):
    # The ends of the failed runs that are known, oldest first.
    ends: list[datetime]
    every: timedelta


def rhythm_of(
    pod: Pod, status: ContainerStatus, failures: int, window: timedelta, context: Context, *, is_known: bool
) -> Rhythm | None:
    """If so many runs failed within the window, up to its last. `is_known`: the poll before found that they recur."""
    run = status.last_run
    ended = server_time(pod, run.finished_at, context) if run else None
    if run is None or ended is None:
        return None
    reboot, snapshot = last_reboot(pod.node, context), context.snapshot
    seen = snapshot.history.failed_runs.get(run_key(pod, status), ())
    ends = {ended, *(snapshot.server_time(pod.node, at) for at in seen)}
    exits = status.restart_count + (status.state.running is None)
    began = server_time(pod, run.started_at, context)
    # The run before the last one ended about when the last one began.
    before = began if began and exits > 1 and ended - began >= GOOD_RUN else None
    if before and not any(before - _LONGEST_BACK_OFF <= at <= before for at in ends):
        ends.add(before)
    known = sorted(at for at in ends if ended - at <= window and not (reboot and reboot.is_near(at)))
    if len(known) < 2:
        return None
    rhythm = Rhythm(known, (known[-1] - known[0]) / (len(known) - 1))
    if len(known) >= failures or is_known:
        return rhythm if rhythm.every >= GOOD_RUN else None
    if before is None or exits < failures or (reboot and reboot.is_near(before)):
        return None
    spacings = _spacings_until(before, exits - 1, pod, status, context)
    fits = any(each >= GOOD_RUN and ended - before + each * (failures - 2) <= window for each in spacings)
    return rhythm if fits else None


def _spacings_until(
    moment: datetime, runs: int, pod: Pod, status: ContainerStatus, context: Context
) -> Iterator[timedelta]:
    """Estimates of how far apart the earlier runs ended, of which the status keeps only the number."""
    if born := server_time(pod, pod.status.start_time, context) or pod.metadata.creation_timestamp:
        yield (moment - born) / max(runs, 1)
    # An old pod may have begun to fail only lately. Its events then count the starts since.
    for event in context.snapshot.events_about(pod):
        earlier_starts = event.occurrences - 1 - (status.state.running is not None)
        first = context.snapshot.first_seen(event)
        if event.reason in _STARTS and event.container == status.name and first and earlier_starts > 0:
            yield (moment - first) / earlier_starts
