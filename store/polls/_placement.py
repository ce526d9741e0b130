"""Which worker polls which cluster. This only saves memory and time: the claims keep polls apart, whoever runs them."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from itertools import count

from django.db.models import OuterRef, Q, Subquery
from django.db.models.functions import Now

from store.models import Cluster, Sample
from store.models.clusters import WorkerSlot

GONE_AFTER = timedelta(seconds=8)
# Long enough that a worker which was only cut off rarely finds its slot taken.
_FREE_AFTER = timedelta(minutes=5)
# What a cluster costs whatever its size, in pods.
_OVERHEAD = 300
# Loads that differ by less than this share of the largest are not worth a move.
_EVEN_ENOUGH = 0.1


def take_slot() -> int:
    for number in count(1):
        WorkerSlot.objects.get_or_create(number=number)
        if WorkerSlot.objects.filter(number=number).exclude(_seen_within(_FREE_AFTER)).update(seen_at=Now()):
            break
    return number


def note_working(slot: int) -> None:
    WorkerSlot.objects.filter(number=slot).update(seen_at=Now())


def give_up_slot(slot: int) -> None:
    WorkerSlot.objects.filter(number=slot).update(seen_at=None)


def place_clusters() -> dict[int, int]:
    """The slot of each watched cluster, by its id. Empty if no worker has one."""
    working = list(WorkerSlot.objects.filter(_seen_within(GONE_AFTER)).values_list("number", flat=True))
    if not working:
        return {}
    pods = Subquery(Sample.objects.filter(cluster=OuterRef("pk")).order_by("-at").values("pods")[:1])
    clusters = list(Cluster.objects.filter(demo=False, removed_at=None).values_list("pk", "worker", pods))
    before = {pk: slot for pk, slot, _ in clusters}
    after = balanced({pk: _OVERHEAD + (size or 0) for pk, _, size in clusters}, before, working)
    for pk, slot in after.items() - before.items():
        Cluster.objects.filter(pk=pk).update(worker=slot)
    return after


def balanced(sizes: Mapping[int, int], before: Mapping[int, int | None], workers: Collection[int]) -> dict[int, int]:
    """Clusters stay where they are, unless their worker has gone or has clearly more than its share."""
    placed = {cluster: slot for cluster, slot in before.items() if slot is not None and slot in workers}
    loads = dict.fromkeys(sorted(workers), 0)
    for cluster, slot in placed.items():
        loads[slot] += sizes[cluster]
    largest_first = sorted(sizes, key=lambda cluster: (-sizes[cluster], cluster))
    for cluster in largest_first:
        least = min(loads, key=loads.__getitem__)
        if cluster in placed:
            load = loads[placed[cluster]]
            if load - loads[least] < max(2 * sizes[cluster], _EVEN_ENOUGH * load):
                continue
            loads[placed[cluster]] -= sizes[cluster]
        placed[cluster] = least
        loads[least] += sizes[cluster]
    return placed


def _seen_within(span: timedelta) -> Q:
    """A time in the future is from before the clock was put back."""
    return Q(seen_at__gt=Now() - span, seen_at__lt=Now() + span)
