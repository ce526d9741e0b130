"""When a node last stopped all its containers at once. Dumps rarely keep the event, but the containers show it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from health.engine.context import Context
from health.objects.pod import LAST_CUTS, Pod
from health.pods.memo import once_per

# A runtime dates the ends as it comes across them, which takes a while on a full node.
_ONE_INSTANT = timedelta(seconds=30)
# A program that can't run at all exits with 255 too, but at once.
_HAD_STARTED = timedelta(seconds=10)
# For this long after a reboot, containers fail only because the network, DNS or a database is not up yet.
COMING_UP = timedelta(minutes=3)


class Reboot(NamedTuple):
    at: datetime
    # How many pods show it. 0 if the kubelet reported it; otherwise it may have been only the runtime that restarted.
    pods: int = 0

    def is_near(self, moment: datetime) -> bool:
        return abs(moment - self.at) <= COMING_UP


@once_per()
def last_reboot(node: str, context: Context) -> Reboot | None:
    reported, shown = context.snapshot.history.of_node(node).rebooted_at, _shown_by_containers(node, context)
    if reported and not (shown and shown.at - reported > COMING_UP):
        return Reboot(reported)
    return shown


def nodes_with_cut_runs(since: datetime, context: Context) -> set[str]:
    snapshot = context.snapshot
    return {snapshot.pods[key].node for key, at in snapshot.indexed(LAST_CUTS).items() if at >= since}


def _shown_by_containers(node: str, context: Context) -> Reboot | None:
    snapshot = context.snapshot
    cuts, pods = snapshot.indexed(LAST_CUTS), snapshot.pods_on(node)
    ends = [(at, pod) for pod in pods if (at := cuts.get(pod.key))]
    for last in sorted({at for at, _ in ends}, reverse=True):
        together = [(at, pod) for at, pod in ends if last - _ONE_INSTANT <= at <= last]
        if len({_program(pod) for _, pod in together} - {None}) < 2:
            continue
        first = min(at for at, _ in together)
        # The kubelet may not have reported on every pod yet, so a few can still seem to run.
        if 2 * sum(_ran_through(pod, first) for pod in pods) < len(together):
            return Reboot(snapshot.server_time(node, last), len(together))
    return None


def _program(pod: Pod) -> object:
    """What was cut off. Replicas may all exit for one reason of their own, so they count once."""
    for status in pod.all_statuses:
        if (run := status.last_run) and run.looks_cut_off and (run.duration is None or run.duration >= _HAD_STARTED):
            return pod.ref if pod.is_mirror else pod.controller or pod.ref
    return None


def _ran_through(pod: Pod, first: datetime) -> bool:
    """Only a run that goes on counts: a finished one may have got its end from a late report."""
    began = [status.running_since for status in pod.all_statuses]
    return not pod.is_finished and any(at and at < first - _ONE_INSTANT for at in began)
