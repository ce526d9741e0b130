"""Container restarts, counted as they are seen. A pod's own count is lost with the pod."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from health.objects.container import ContainerStatus, Terminated
from health.objects.pod import Pod
from health.state.snapshot import Snapshot

# Restarts that may lie further apart than this are not all dated by the last of them.
_ONE_RECORD = timedelta(minutes=15)
_UNKNOWN = "Unknown"


class Restart(Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    uid: str
    node: str
    container: str
    # Since the state before. `reason` is that of the last, such as `OOMKilled`.
    count: int
    reason: str
    at: datetime
    workload_kind: str
    workload_name: str


def with_true_restarts(pod: Pod) -> Pod:
    """A kubelet that removes a running container, as in an eviction, counts a restart that a finished pod never has."""
    if not (pod.is_finished and any(map(_was_counted_as_lost, pod.all_statuses))):
        return pod

    def corrected(statuses: tuple[ContainerStatus, ...]) -> tuple[ContainerStatus, ...]:
        return tuple(replace(each, restart_count=each.restart_count - _was_counted_as_lost(each)) for each in statuses)

    main, init = corrected(pod.status.container_statuses), corrected(pod.status.init_container_statuses)
    return replace(pod, status=replace(pod.status, container_statuses=main, init_container_statuses=init))


def _was_counted_as_lost(status: ContainerStatus) -> bool:
    before, ended = status.last_state.terminated, status.state.terminated
    has_run_since = status.state.running or (ended and ended.started_at)
    return bool(status.restart_count and before and before.reason == "ContainerStatusUnknown" and not has_run_since)


def restarts_between(
    old: Pod | None, new: Pod, snapshot: Snapshot, last_look: datetime | None, now: datetime
) -> Iterator[Restart]:
    """`old` is how the pod was at `last_look`, or None if it has been made since."""
    if not new.restarts:
        return
    before = {status.name: status.restart_count for status in old.all_statuses} if old else {}
    for status in new.all_statuses:
        if (count := status.restart_count - before.get(status.name, 0)) <= 0:
            continue
        ended, workload = status.last_state.terminated or Terminated(), snapshot.top_owner(new)
        # The kubelet may already have removed the run that ended.
        at = ended.finished_at or status.running_since or (status.state.terminated or ended).started_at
        last = Restart(
            namespace=new.namespace,
            name=new.name,
            uid=new.uid,
            node=new.node,
            container=status.name,
            count=count,
            reason=ended.reason or _UNKNOWN,
            at=min(snapshot.server_time(new.node, at), now) if at else now,
            workload_kind=workload.kind if workload else "",
            workload_name=workload.name if workload else "",
        )
        earliest = max(filter(None, (last_look, new.metadata.creation_timestamp)), default=now)
        if count > 1 and last.at - earliest > _ONE_RECORD:
            # A status tells only of the last. Days of restarts must not pass for a burst at the end of a gap.
            yield replace(last, count=count - 1, reason=_UNKNOWN, at=earliest)
            last = replace(last, count=1)
        yield last
