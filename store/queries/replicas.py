"""How many pods a workload had over time, worked out from their versions."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from health.objects.meta import Ref
from store.models import PodVersion, WorkloadVersion
from store.models.versions import CURRENT
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint

UNFINISHED = ~Q(phase__in=("Succeeded", "Failed"))
# Of `Viewpoint.pods`, those that count towards a node's load.
PLACED = UNFINISHED & Q(has_node=True)
MOST_POINTS = 400
MOST_POD_VERSIONS = 15_000
MOST_WORKLOAD_VERSIONS = 300

Interval = tuple[datetime, datetime | None]


@dataclass(frozen=True, slots=True)
class ReplicaHistory:
    times: list[datetime]
    present: list[int]
    terminating: list[int]
    # A Deployment's replicas plus maxSurge, where it is known.
    ceiling: list[int | None]
    # By the workload's own count.
    wanted: Sequence[int | None] = ()
    available: Sequence[int | None] = ()


def owned_by(workload: Ref) -> Q:
    return Q(namespace=workload.namespace, workload_kind=workload.kind, workload_name=workload.name)


def replica_history(viewpoint: Viewpoint, workload: Ref, span: TimeRange, data_at: datetime | None) -> ReplicaHistory:
    """Pod counts over `span`.

    The result starts later if there are too many versions to read, and never goes past `data_at`.
    """
    start, end = span.start, min(span.end, data_at or span.start)
    overlaps = (CURRENT | Q(valid_to__gt=start)) & Q(valid_from__lte=end)
    versions = viewpoint.rows(PodVersion).filter(overlaps, UNFINISHED, owned_by(workload))
    current = list(versions.filter(CURRENT).values_list("valid_from", "valid_to", "deletion_at"))
    ended = versions.exclude(CURRENT).order_by("-valid_to").values_list("valid_from", "valid_to", "deletion_at")
    pods = current + list(ended[:MOST_POD_VERSIONS])
    if len(pods) - len(current) == MOST_POD_VERSIONS:
        start = pods[-1][1] or start
    states = viewpoint.past_versions(WorkloadVersion).filter(overlaps, key=str(workload))
    known = list(states.reverse()[:MOST_WORKLOAD_VERSIONS])
    firsts = [*(pod[0] for pod in pods), *(row.valid_from for row in known)]
    start = max(start, min(firsts, default=end))
    if start > end or not firsts:
        return ReplicaHistory([], [], [], [])

    moments = {*firsts, *(pod[1] for pod in pods)}
    changes = sorted(moment for moment in moments if moment and start < moment < end)
    times = [start, *changes[:: len(changes) // MOST_POINTS + 1], end]
    rows = [next((row for row in known if row.valid_from <= at), None) for at in times]
    return ReplicaHistory(
        times=times,
        present=_counts([pod[:2] for pod in pods], times),
        terminating=_counts([pod[:2] for pod in pods if pod[2]], times),
        ceiling=[row.object.surge_ceiling if row and row.kind == "Deployment" else None for row in rows],
        wanted=[row.desired if row else None for row in rows],
        available=[row.available if row else None for row in rows],
    )


def _counts(intervals: Sequence[Interval], times: Iterable[datetime]) -> list[int]:
    starts, ends = sorted(start for start, _ in intervals), sorted(end for _, end in intervals if end)
    return [bisect_right(starts, moment) - bisect_right(ends, moment) for moment in times]
