"""When a pod began or ceased to serve, by the times in its own status."""

from collections.abc import Iterator
from datetime import datetime
from typing import cast

from health.downtime.spells import Turn
from health.objects.meta import KubeObject
from health.objects.pod import Pod
from health.objects.workloads import Workload
from health.pods.terminations import deletion_requested_at
from health.state.snapshot import Snapshot


def note_turns(old: KubeObject | None, new: KubeObject | None, snapshot: Snapshot) -> None:
    """For each change of an object, in order. A workload is noted even with no turn, as it may want more or fewer."""
    obj = new or old
    if isinstance(obj, Workload):
        snapshot.turns.setdefault(obj.ref, [])
    elif isinstance(obj, Pod) and obj.spec.restart_policy == "Always" and (workload := snapshot.top_owner(obj)):
        changes = _turns(cast(Pod | None, old), cast(Pod | None, new), snapshot)
        snapshot.turns.setdefault(workload, []).extend(Turn(at, obj.node, change) for at, change in changes)


def _turns(old: Pod | None, new: Pod | None, snapshot: Snapshot) -> Iterator[tuple[datetime | None, int]]:
    served = old is not None and old.is_serving
    if new is None:
        yield from [(None, -1)] if served else []
        return
    exit_at = _new_exit(old, new, snapshot) if old and served else None
    changed_at = _readiness_changed_at(new, snapshot)
    changed_before = _readiness_changed_at(old, snapshot) if old else None
    if changed_at and changed_before and changed_at < changed_before:
        # Its node's clock is behind, or was put back.
        changed_at = None
    if served and not new.is_serving:
        asked_at = deletion_requested_at(new) or new.metadata.deletion_timestamp
        yield min(filter(None, (exit_at, asked_at, None if new.is_ready else changed_at)), default=None), -1
    elif new.is_serving and not served:
        yield changed_at, 1
    elif exit_at:
        # It was back before its kubelet said that it wasn't Ready, or between two lists.
        starts = (status.running_since for status in new.status.container_statuses)
        back_at = (snapshot.server_time(new.node, start) for start in starts if start)
        yield from ((exit_at, -1), (max(exit_at, changed_at or exit_at, *back_at), 1))


def _readiness_changed_at(pod: Pod, snapshot: Snapshot) -> datetime | None:
    ready = pod.condition("Ready")
    return snapshot.server_time(pod.node, ready.last_transition_time) if ready and ready.last_transition_time else None


def _new_exit(old: Pod, new: Pod, snapshot: Snapshot) -> datetime | None:
    """The kubelet marks a pod as not Ready some seconds after its container has exited."""
    if not (ends := _exits(new)):
        return None
    ready_since = _readiness_changed_at(old, snapshot)
    unseen = (snapshot.server_time(new.node, end) for end in ends - _exits(old))
    return min((end for end in unseen if ready_since is None or end >= ready_since), default=None)


def _exits(pod: Pod) -> set[datetime]:
    runs = (status.last_run for status in pod.status.container_statuses)
    return {run.finished_at for run in runs if run and run.finished_at}
