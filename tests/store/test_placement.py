"""Each cluster stays with one worker, and the workers share them evenly."""

import random
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from store.config import Config
from store.models import FindingVersion
from store.models.clusters import Cluster, Sample, WorkerSlot
from store.polls import placement
from store.polls.blindness import review_blindness
from store.polls.cluster_sync import sync_clusters
from store.polls.placement import (
    adopt,
    give_up_slot,
    note_clusters,
    note_working,
    place_clusters,
    take_slot,
    unwanted_clusters,
)

EQUAL = dict.fromkeys(range(100), 1800)


def balanced(sizes, before, workers):
    return placement.balanced(sizes, before, workers, newcomers=workers, barred={})


def test_four_workers_get_a_quarter_each():
    assert Counter(balanced(EQUAL, {}, [1, 2, 3, 4]).values()) == {1: 25, 2: 25, 3: 25, 4: 25}


def test_only_the_clusters_of_a_worker_that_has_gone_move():
    before = balanced(EQUAL, {}, [1, 2, 3, 4])
    after = balanced(EQUAL, before, [1, 2, 3])
    assert {before[cluster] for cluster in EQUAL if before[cluster] != after[cluster]} == {4}


def test_workers_that_come_later_get_their_share():
    assert max(Counter(balanced(EQUAL, dict.fromkeys(EQUAL, 1), [1, 2, 3, 4]).values()).values()) <= 27


def test_a_huge_cluster_gets_a_worker_to_itself():
    after = balanced({0: 150_000, 1: 2000, 2: 2000}, {0: 1, 1: 1, 2: 2}, [1, 2])
    assert after == {0: 1, 1: 2, 2: 2}


@pytest.mark.parametrize("seed", range(20))
def test_the_moves_come_to_an_end(seed):
    dice = random.Random(seed)
    sizes = {cluster: int(10 ** dice.uniform(2.5, 5)) for cluster in range(30)}
    placed = {cluster: dice.choice([None, 1, 2, 9]) for cluster in sizes}
    for _ in range(5):
        placed = balanced(sizes, placed, [1, 2, 3])
    assert balanced(sizes, placed, [1, 2, 3]) == placed


def test_a_slot_is_taken_again_only_after_its_worker_is_long_gone(db):
    assert [take_slot(), take_slot(), take_slot()] == [1, 2, 3]
    give_up_slot(3)
    WorkerSlot.objects.filter(number=1).update(seen_at=timezone.now() - timedelta(minutes=1))
    WorkerSlot.objects.filter(number=2).update(seen_at=timezone.now() - timedelta(hours=1))
    assert [take_slot(), take_slot(), take_slot()] == [2, 4, 5]


@pytest.mark.parametrize("last_seen", [timedelta(seconds=-10), timedelta(hours=1)], ids=["silent", "clock-put-back"])
def test_a_cluster_leaves_a_worker_that_is_not_heard_from(db, last_seen):
    cluster = sync_clusters({"prod": "prod"})["prod"]
    assert place_clusters() == {}
    first, second = take_slot(), take_slot()
    assert place_clusters() == {cluster: first}
    WorkerSlot.objects.filter(number=first).update(seen_at=timezone.now() + last_seen)
    assert place_clusters() == {cluster: second}


def test_no_cluster_moves_because_one_worker_is_ahead_with_its_first_polls(db):
    sync_clusters({name: name for name in "abcdefgh"})
    ahead, _ = take_slot(), take_slot()
    at_first = place_clusters()
    for cluster in Cluster.objects.filter(worker=ahead):
        Sample.objects.create(cluster=cluster, at=timezone.now(), seconds=60, pods=1500)
    assert place_clusters() == at_first


def test_clusters_that_one_worker_cannot_reach_stay_with_one_that_can(db):
    clusters = sync_clusters({name: name for name in "abcd"}).values()
    cut_off, connected = take_slot(), take_slot()
    WorkerSlot.objects.update(joined_at=timezone.now() - timedelta(hours=1))
    note_working(cut_off)
    failing = [cluster for cluster, slot in place_clusters().items() if slot == cut_off]
    Cluster.objects.filter(pk__in=failing).update(failures=2)
    assert len(failing) == 2
    assert place_clusters().keys().isdisjoint(failing)

    Cluster.objects.update(failures=0)
    for cluster in failing:
        adopt(cluster, connected)
    assert place_clusters() == dict.fromkeys(clusters, connected)

    WorkerSlot.objects.filter(number=cut_off).update(seen_at=timezone.now() - timedelta(minutes=1))
    note_working(cut_off)
    assert Counter(place_clusters().values()) == {cut_off: 2, connected: 2}


@pytest.fixture
def uneven(db):
    """Two workers that have long been running, of which only the second has `edge`."""
    slots = take_slot(), take_slot()
    sync_clusters({"edge": "edge", "prod": "prod"})
    note_clusters(slots[0], ["prod"])
    note_clusters(slots[1], ["edge", "prod"])
    WorkerSlot.objects.update(joined_at=timezone.now() - timedelta(hours=1))
    return slots


def die(slot, minutes=1):
    WorkerSlot.objects.filter(number=slot).update(seen_at=timezone.now() - timedelta(minutes=minutes))


@pytest.mark.parametrize("failures", [0, 5])
def test_a_cluster_goes_only_to_a_worker_that_has_it(uneven, failures):
    lacking, having = uneven
    edge = sync_clusters({"edge": "edge", "prod": "prod"})["edge"]
    Cluster.objects.filter(pk=edge).update(worker=lacking, failures=failures)

    assert {place_clusters()[edge] for _ in range(10)} == {having}
    die(having)
    assert (edge in place_clusters(), Cluster.objects.get(pk=edge).worker) == (False, None)


def start(*names, is_of_run=False):
    slot = take_slot(is_of_run=is_of_run)
    note_clusters(slot, names)
    sync_clusters({name: name for name in names})
    return slot


@pytest.mark.parametrize("leave", [die, give_up_slot])
def test_restarting_the_only_worker_that_has_a_cluster_does_not_remove_it(uneven, leave):
    lacking, having = uneven

    leave(having)
    start("prod")
    note_clusters(lacking, ["prod", "added"])
    assert unwanted_clusters() == set()
    take_slot()
    assert unwanted_clusters() == set()


@pytest.mark.parametrize(("minutes", "unwanted"), [(9, set()), (11, {"edge"})])
def test_a_cluster_whose_worker_stays_away_is_removed_after_ten_minutes(uneven, minutes, unwanted):
    die(uneven[1], minutes)

    assert unwanted_clusters() == unwanted


def test_time_in_which_no_worker_ran_does_not_count(uneven):
    for slot in uneven:
        die(slot, 60)

    note_working(uneven[0])
    start("prod")

    assert unwanted_clusters() == set()


def test_an_edit_removes_a_cluster_once_every_worker_with_that_list_has_seen_it_or_gone(db):
    first, second, gone = (start("edge", "prod") for _ in range(3))
    die(gone)

    note_clusters(first, ["prod"])
    assert unwanted_clusters() == set()
    note_clusters(second, ["prod"])
    assert unwanted_clusters() == {"edge"}


def test_a_restart_of_run_removes_only_what_no_other_worker_had(db):
    for slot in (start("a", "b", is_of_run=True), start("b", "c")):
        give_up_slot(slot)

    start("d", is_of_run=True)

    assert unwanted_clusters() == {"a"}


def test_the_first_run_after_an_upgrade_removes_what_it_lacks(db):
    sync_clusters({"earlier": "earlier"})

    start("prod", is_of_run=True)

    assert unwanted_clusters() == {"earlier"}


def test_while_a_cluster_waits_for_its_worker_the_alarm_says_so(uneven):
    die(uneven[1])

    review_blindness(Config(), timezone.now() + timedelta(minutes=2))

    assert dict(FindingVersion.objects.values_list("name", "detail")) == {"edge": "unlisted", "prod": ""}
