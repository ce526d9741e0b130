"""Which worker polls which cluster, of those in its configuration. The claims keep polls apart, whoever runs them."""

import random
from collections.abc import Collection, Mapping
from datetime import timedelta
from itertools import count
from statistics import median_low

from django.db.models import Case, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.functions import Now

from store.models import Cluster, Sample
from store.models.clusters import WorkerSlot
from store.polls.cluster_sync import watched_clusters
from store.prepared import Prepared

GONE_AFTER = timedelta(seconds=8)
# How long a worker that has gone is expected back. Until then it keeps its slot, and its clusters are not removed.
AWAITED_FOR = timedelta(minutes=10)
# Only a new worker relieves others, or one that can reach no cluster would be given some again and again.
_NEW_FOR = timedelta(minutes=5)
_FAILURES_TO_LEAVE = 2
# What a cluster costs whatever its size, in pods.
_OVERHEAD = 300
# Loads that differ by less than this share of the largest are not worth a move.
_EVEN_ENOUGH = 0.1


def take_slot(*, is_of_run: bool = False) -> int:
    """The worker of `kubevitals run` takes over from the earlier run's, so other flags count as a reconfiguration."""
    joining = {"seen_at": Now(), "joined_at": Now(), "dropped": [], "is_of_run": is_of_run}
    clusters = None
    if is_of_run:
        of_earlier_runs = _gone().filter(is_of_run=True)
        for number in list(of_earlier_runs.order_by("-seen_at").values_list("number", flat=True)):
            if of_earlier_runs.filter(number=number).update(**joining):
                return number
        # An earlier release stored no lists, and all its workers had the same one.
        if not WorkerSlot.objects.filter(clusters__isnull=False).exists():
            clusters = sorted(watched_clusters().values_list("name", flat=True)) or None
    for number in count(1):
        WorkerSlot.objects.get_or_create(number=number)
        free = WorkerSlot.objects.filter(number=number).exclude(_within("seen_at", AWAITED_FOR))
        if free.update(**joining, clusters=clusters):
            break
    return number


def note_working(slot: int) -> None:
    joined_at = Case(When(_within("seen_at", GONE_AFTER), then="joined_at"), default=Now())
    WorkerSlot.objects.filter(number=slot).update(seen_at=Now(), joined_at=joined_at)


def note_clusters(slot: int, names: Collection[str]) -> None:
    own, listed = WorkerSlot.objects.filter(number=slot), sorted(names)
    earlier, dropped = own.values_list("clusters", "dropped").first() or (None, [])
    if earlier == listed:
        return
    if earlier:
        # Workers that have gone with the same list had the same configuration, and would have seen this edit too.
        _gone().filter(clusters=earlier).update(clusters=listed)
    own.update(clusters=listed, dropped=sorted({*dropped, *(earlier or ())}.difference(listed)))


def unwanted_clusters() -> set[str]:
    """Those on no worker's list: at once if one has dropped them, else once the workers that have gone are given up.

    Only time in which another worker ran counts towards that, so that it doesn't matter which starts first.
    """
    watched = set(watched_clusters().values_list("name", flat=True))
    if _working().exclude(_within("joined_at", AWAITED_FOR)).exists():
        given_up = WorkerSlot.objects.filter(clusters__isnull=False).exclude(_within("seen_at", AWAITED_FOR))
        if given_up.exists():
            given_up.update(clusters=None)
        candidates = watched
    else:
        candidates = watched & set().union(*_working().values_list("dropped", flat=True))
    return candidates.difference(*filter(None, WorkerSlot.objects.values_list("clusters", flat=True)))


def unlisted_clusters(names: Collection[str]) -> list[str]:
    """Those that every working worker lacks. None of them if no worker works, which is another fault."""
    lacking, working = workers_lacking(names)
    return [name for name, slots in lacking.items() if working and slots == working]


def workers_lacking(names: Collection[str]) -> tuple[dict[str, set[int]], set[int]]:
    """For each name, the working slots whose configuration lacks it. Then all the working slots."""
    working = dict(_working().values_list("number", "clusters"))
    told = {slot: set(clusters) for slot, clusters in working.items() if clusters is not None}
    return {name: {slot for slot in told if name not in told[slot]} for name in names}, set(working)


def adopt(cluster_id: int, slot: int) -> None:
    """For a worker that has polled it. If nobody else could, it stays there."""
    _unplaced.update(cluster_id, worker=slot)


@Prepared
def _unplaced(cluster_id: int) -> QuerySet[Cluster]:
    return Cluster.objects.filter(pk=cluster_id, worker=None)


def give_up_slot(slot: int) -> None:
    """Its clusters move at once. Its list stays, since it may only be restarting."""
    WorkerSlot.objects.filter(number=slot).update(seen_at=Now() - GONE_AFTER)


def place_clusters() -> dict[int, int]:
    """The slot of each cluster that has one, by its id. Any worker may try the others.

    Those include the clusters whose polls keep failing, since the fault may be their worker's network or credentials.
    """
    pods = Subquery(Sample.objects.filter(cluster=OuterRef("pk")).order_by("-at").values("pods")[:1])
    clusters = list(watched_clusters().values_list("pk", "name", "worker", "failures", pods))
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
    # The shared queue could hand a cluster to a worker that lacks it, so one that has it is picked here.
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


def _working() -> QuerySet[WorkerSlot]:
    return WorkerSlot.objects.filter(_within("seen_at", GONE_AFTER))


def _gone() -> QuerySet[WorkerSlot]:
    return WorkerSlot.objects.exclude(_within("seen_at", GONE_AFTER))


def _within(column: str, span: timedelta) -> Q:
    """A time in the future is from before the clock was put back."""
    return Q((f"{column}__gt", Now() - span), (f"{column}__lt", Now() + span))
