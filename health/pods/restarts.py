"""Container restarts, counted as they are seen. A pod's own count is lost with the pod."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from health.objects.container import Terminated
from health.objects.pod import Pod
from health.state.snapshot import Snapshot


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


def restarts_between(old: Pod, new: Pod, snapshot: Snapshot, now: datetime) -> Iterator[Restart]:
    before = {status.name: status.restart_count for status in old.all_statuses}
    for status in new.all_statuses:
        if (count := status.restart_count - before.get(status.name, 0)) > 0:
            ended, workload = status.last_state.terminated or Terminated(), snapshot.top_owner(new)
            yield Restart(
                namespace=new.namespace,
                name=new.name,
                uid=new.uid,
                node=new.node,
                container=status.name,
                count=count,
                reason=ended.reason or "Unknown",
                at=min(snapshot.server_time(new.node, ended.finished_at), now) if ended.finished_at else now,
                workload_kind=workload.kind if workload else "",
                workload_name=workload.name if workload else "",
            )
