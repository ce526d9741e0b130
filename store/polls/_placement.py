"""Which worker polls which cluster, of those in its configuration. The claims keep polls apart, whoever runs them."""

import random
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
    _ask_all_for_their_clusters()
    return number


def note_working(slot: int) -> None:
    joined_at = Case(When(_within("seen_at", GONE_AFTER), then="joined_at"), default=Now())
    WorkerSlot.objects.filter(number=slot).update(seen_at=Now(), joined_at=joined_at)


def note_clusters(slot: int, names: Collection[str]) -> None:
    own = WorkerSlot.objects.filter(number=slot)
    if (earlier := own.values_list("clusters", flat=True).first()) != sorted(names):
        if earlier is not None:
            _ask_all_for_their_clusters()
        own.update(clusters=sorted(names))


def _ask_all_for_their_clusters() -> None:
    """A worker that has gone keeps its clusters on the list, so that they are missed and not just dropped.

    That ends when any worker starts or is reconfigured, as that may be meant to drop them. The living answer again.
    """
    WorkerSlot.objects.update(clusters=None)


def clusters_of_other_workers(slot: int | None) -> set[str] | None:
    """None while one has yet to say."""
    others = WorkerSlot.objects.exclude(number=slot or 0)
    that_count = others.filter(_within("seen_at", GONE_AFTER) | Q(clusters__isnull=False))
    lists = list(that_count.values_list("clusters", flat=True))
    return None if None in lists else set().union(*filter(None, lists))


def workers_lacking(names: Collection[str]) -> tuple[dict[str, set[int]], set[int]]:
    """For each name, the working slots whose configuration lacks it. Then all the working slots."""
    working = dict(WorkerSlot.objects.filter(_within("seen_at", GONE_AFTER)).values_list("number", "clusters"))
    told = {slot: set(clusters) for slot, clusters in working.items() if clusters is not None}
    return {name: {slot for slot in told if name not in told[slot]} for name in names}, set(working)


def adopt(cluster_id: int, slot: int) -> None:
    """For a worker that has polled it. If nobody else could, it stays there."""
    Cluster.objects.filter(pk=cluster_id, worker=None).update(worker=slot)


def give_up_slot(slot: int) -> None:
    # In a rolling update the new workers start first, and it is their configuration that counts.
    is_replaced = WorkerSlot.objects.exclude(number=slot).filter(_within("joined_at", _NEW_FOR)).exists()
    WorkerSlot.objects.filter(number=slot).update(seen_at=None, **({"clusters": None} if is_replaced else {}))


def place_clusters() -> dict[int, int]:
    """The slot of each cluster that has one, by its id. Any worker may try the others.

    Those include the clusters whose polls keep failing, since the fault may be their worker's network or credentials.
    """
    watched = Cluster.objects.filter(demo=False, removed_at=None)
    pods = Subquery(Sample.objects.filter(cluster=OuterRef("pk")).order_by("-at").values("pods")[:1])
    clusters = list(watched.values_list("pk", "name", "worker", "failures", pods))
    lacking, working = workers_lacking([name for _, name, *_ in clusters])
    if not working:
        return {}
    barred = {pk: lacking[name] for pk, name, *_ in clusters if lacking[name]}
    before = {pk: slot for pk, _, slot, _, _ in clusters}
    # Counting the clusters that are yet to be polled as empty would move the others while a fleet starts.
    usual = median_low([size for *_, size in clusters if size is not None] or [0])
    sizes = {
        pk: _OVERHEAD + (usual if size is None else size)
        for pk, name, _, failures, size in clusters
        if failures < _FAILURES_TO_LEAVE and lacking[name] != working
    }
    new = WorkerSlot.objects.filter(_within("joined_at", _NEW_FOR), number__in=working)
    after = balanced(sizes, before, working, list(new.values_list("number", flat=True)), barred)
    for pk, slot in before.items():
        if after.get(pk) != slot:
            Cluster.objects.filter(pk=pk).update(worker=after.get(pk))
    # "Any worker" must be one that has the cluster.
    able = {pk: list(working - slots) for pk, slots in barred.items() if slots != working}
    return {pk: random.choice(slots) for pk, slots in able.items()} | after


def balanced(
    sizes: Mapping[int, int],
    before: Mapping[int, int | None],
    workers: Collection[int],
    newcomers: Collection[int],
    barred: Mapping[int, Collection[int]],
) -> dict[int, int]:
    """Clusters stay where they are, unless their worker has gone, or has clearly more to do than a newcomer.

    `barred` has the workers that can't take a cluster.
    """

    def able(cluster: int, slots: Collection[int]) -> list[int]:
        return [slot for slot in slots if slot not in barred.get(cluster, ())]

    placed = {cluster: slot for cluster in sizes if (slot := before.get(cluster)) and slot in able(cluster, workers)}
    loads = dict.fromkeys(sorted(workers), 0)
    for cluster, slot in placed.items():
        loads[slot] += sizes[cluster]
    largest_first = sorted(sizes, key=lambda cluster: (-sizes[cluster], cluster))
    for cluster in largest_first:
        least = min(able(cluster, loads), key=loads.__getitem__)
        if cluster in placed:
            load = loads[placed[cluster]]
            least = min(able(cluster, newcomers), key=loads.__getitem__, default=placed[cluster])
            if load - loads[least] < max(2 * sizes[cluster], _EVEN_ENOUGH * load):
                continue
            loads[placed[cluster]] -= sizes[cluster]
        placed[cluster] = least
        loads[least] += sizes[cluster]
    return placed


def _within(column: str, span: timedelta) -> Q:
    """A time in the future is from before the clock was put back."""
    return Q((f"{column}__gt", Now() - span), (f"{column}__lt", Now() + span))
