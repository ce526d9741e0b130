"""How a revision's pods were doing when they were replaced. Once they are gone, no object says whether it served."""

from datetime import datetime, timedelta

from msgspec import Struct

from health.objects.container import ContainerStatus
from health.objects.pod import Pod

# Pods that leave further apart than this are not of one rollout.
_ONE_ROLLOUT = timedelta(minutes=10)
# A crashing container is Ready between its crashes, so one that has restarted must have had a run this long.
_PROVEN_AFTER = timedelta(hours=1)
# Fewer restarts are no loop, and a shorter run will do: the one after which the kubelet forgets its back-off.
_LOOP = 3
_SETTLED_AFTER = timedelta(minutes=10)


class Departures(Struct, frozen=True, array_like=True):
    """The pods of one revision that left last."""

    at: datetime
    serving: int
    failing: int

    @property
    def served(self) -> bool | None:
        return self.serving > self.failing if self.serving or self.failing else None


def with_departure(earlier: Departures | None, pod: Pod, now: datetime) -> Departures:
    serving, failing = (earlier.serving, earlier.failing) if earlier and now - earlier.at <= _ONE_ROLLOUT else (0, 0)
    verdicts = [pod.is_ready, *(_is_steady(status, now) for status in pod.status.container_statuses)]
    return Departures(now, serving + all(verdicts), failing + (False in verdicts))


def _is_steady(status: ContainerStatus, now: datetime) -> bool | None:
    """None if it is too early to tell."""
    run = status.last_run
    if run is None or run.finished_at is None:
        return run is None or None
    up_for = now - run.finished_at
    if max(up_for, run.finished_at - (run.started_at or run.finished_at)) > _PROVEN_AFTER:
        return True
    return False if status.restart_count >= _LOOP else up_for > _SETTLED_AFTER or None


def revision_name(pod: Pod) -> str:
    """That of its ReplicaSet or ControllerRevision. Empty if it has none."""
    owner = pod.controller
    if owner and owner.kind == "ReplicaSet":
        return owner.name
    # A StatefulSet's pods carry the whole name, a DaemonSet's only its end.
    mark = pod.metadata.labels.get("controller-revision-hash", "")
    return f"{owner.name}-{mark}" if mark and owner and owner.kind == "DaemonSet" else mark
