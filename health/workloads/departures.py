"""How a revision's pods were doing when they were replaced. Once they are gone, no object says whether it served."""

from datetime import datetime, timedelta

from msgspec import Struct

from health.objects.pod import Pod

# Pods that leave further apart than this are not of one rollout.
_ONE_ROLLOUT = timedelta(minutes=10)
# A crashing container is Ready between its crashes, so one that has restarted must have stayed up this long.
_PROVEN_AFTER = timedelta(hours=1)


class Departures(Struct, frozen=True, array_like=True):
    """The pods of one revision that left last."""

    at: datetime
    serving: int
    failing: int

    @property
    def served(self) -> bool:
        return self.serving > self.failing


def with_departure(earlier: Departures | None, pod: Pod, now: datetime) -> Departures:
    serving, failing = (earlier.serving, earlier.failing) if earlier and now - earlier.at <= _ONE_ROLLOUT else (0, 0)
    return Departures(now, serving + 1, failing) if _is_serving(pod, now) else Departures(now, serving, failing + 1)


def _is_serving(pod: Pod, now: datetime) -> bool:
    ends = [status.last_run.finished_at for status in pod.status.container_statuses if status.last_run]
    return pod.is_ready and all(end and now - end > _PROVEN_AFTER for end in ends)


def revision_name(pod: Pod) -> str:
    """That of its ReplicaSet or ControllerRevision. Empty if it has none."""
    owner = pod.controller
    if owner and owner.kind == "ReplicaSet":
        return owner.name
    # A StatefulSet's pods carry the whole name, a DaemonSet's only its end.
    mark = pod.metadata.labels.get("controller-revision-hash", "")
    return f"{owner.name}-{mark}" if mark and owner and owner.kind == "DaemonSet" else mark
