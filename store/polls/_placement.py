"""Which worker polls which cluster. This only saves memory and time: the claims keep polls apart, whoever runs them."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from itertools import count
from statistics import median_low

from django.db.models import Case, OuterRef, Q, Subquery, When
from django.db.models.functions import Now

from store.models import Cluster, Sample
from store.models.clusters import WorkerSlot

GONE_AFTER = timedelta(seconds=8)
# Long enough that a worker which was only cut off rarely finds its slot taken.
_FREE_AFTER = timedelta(minutes=5)
# Only a new worker relieves others, or one that can reach no cluster would be given some again and again.
_NEW_FOR = timedelta(minutes=5)
_FAILURES_TO_LEAVE = 2
# What a cluster costs whatever its size, in pods.
_OVERHEAD = 300
# Loads that differ by less than this share of the largest are not worth a move.
_EVEN_ENOUGH = 0.1


def take_slot() -> int:
    for number in count(1):
        WorkerSlot.objects.get_or_create(number=number)
        free = WorkerSlot.objects.filter(number=number).exclude(_within("seen_at", _FREE_AFTER))
        if free.update(seen_at=Now(), joined_at=Now()):
            break
    return number


def note_working(slot: int) -> None:
    joined_at = Case(When(_within("seen_at", GONE_AFTER), then="joined_at"), default=Now())
    WorkerSlot.objects.filter(number=slot).update(seen_at=Now(), joined_at=joined_at)


def adopt(cluster_id: int, slot: int) -> None:
    """For a worker that has polled it. If nobody else could, it stays there."""
    Cluster.objects.filter(pk=cluster_id, worker=None).update(worker=slot)


def give_up_slot(slot: int) -> None:
    WorkerSlot.objects.filter(number=slot).update(seen_at=None)


def place_clusters() -> dict[int, int]:
    """The slot of each cluster that has one, by its id. Any worker may try the others.

    Those include the clusters whose polls keep failing, since the fault may be their worker's network or credentials.
    """
    slots = WorkerSlot.objects.filter(_within("seen_at", GONE_AFTER)).annotate(is_new=_within("joined_at", _NEW_FOR))
    working = dict(slots.values_list("number", "is_new"))
    if not working:
        return {}
    watched = Cluster.objects.filter(demo=False, removed_at=None)
    pods = Subquery(Sample.objects.filter(cluster=OuterRef("pk")).order_by("-at").values("pods")[:1])
    clusters = list(watched.values_list("pk", "worker", "failures", pods))
    before = {pk: slot for pk, slot, _, _ in clusters}
    # Counting the clusters that are yet to be polled as empty would move the others while a fleet starts.
    usual = median_low([size for *_, size in clusters if size is not None] or [0])
    sizes = {
        pk: _OVERHEAD + (usual if size is None else size)
        for pk, _, failures, size in clusters
        if failures < _FAILURES_TO_LEAVE
    }
    after = balanced(sizes, before, working, [slot for slot, is_new in working.items() if is_new])
    for pk, slot in before.items():
        if after.get(pk) != slot:
            Cluster.objects.filter(pk=pk).update(worker=after.get(pk))
    return after


def balanced(
    sizes: Mapping[int, int], before: Mapping[int, int | None], workers: Collection[int], newcomers: Collection[int]
) -> dict[int, int]:
    """Clusters stay where they are, unless their worker has gone, or has clearly more to do than a newcomer."""
    placed = {cluster: slot for cluster in sizes if (slot := before.get(cluster)) and slot in workers}
    loads = dict.fromkeys(sorted(workers), 0)
    for cluster, slot in placed.items():
        loads[slot] += sizes[cluster]
    largest_first = sorted(sizes, key=lambda cluster: (-sizes[cluster], cluster))
    for cluster in largest_first:
        least = min(loads, key=loads.__getitem__)
        if cluster in placed:
            load = loads[placed[cluster]]
            least = min(newcomers, key=loads.__getitem__, default=placed[cluster])
            if load - loads[least] < max(2 * sizes[cluster], _EVEN_ENOUGH * load):
                continue
            loads[placed[cluster]] -= sizes[cluster]
        placed[cluster] = least
        loads[least] += sizes[cluster]
    return placed


def _within(column: str, span: timedelta) -> Q:
    """A time in the future is from before the clock was put back."""
    return Q((f"{column}__gt", Now() - span), (f"{column}__lt", Now() + span))
