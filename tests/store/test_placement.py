"""Each cluster stays with one worker, and the workers share them evenly."""

import random
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from store.models.clusters import WorkerSlot
from store.polls._placement import balanced, give_up_slot, place_clusters, take_slot
from store.polls.cluster_sync import sync_clusters

EQUAL = dict.fromkeys(range(100), 1800)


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


def test_a_slot_is_taken_again_only_after_its_worker_has_stopped_or_is_long_gone(db):
    assert [take_slot(), take_slot(), take_slot()] == [1, 2, 3]
    give_up_slot(3)
    WorkerSlot.objects.filter(number=1).update(seen_at=timezone.now() - timedelta(minutes=1))
    WorkerSlot.objects.filter(number=2).update(seen_at=timezone.now() - timedelta(hours=1))
    assert [take_slot(), take_slot(), take_slot()] == [2, 3, 4]


@pytest.mark.parametrize("last_seen", [timedelta(seconds=-10), timedelta(hours=1)], ids=["silent", "clock-put-back"])
def test_a_cluster_leaves_a_worker_that_is_not_heard_from(db, last_seen):
    cluster = sync_clusters({"prod": "prod"})["prod"]
    assert place_clusters() == {}
    first, second = take_slot(), take_slot()
    assert place_clusters() == {cluster: first}
    WorkerSlot.objects.filter(number=first).update(seen_at=timezone.now() + last_seen)
    assert place_clusters() == {cluster: second}
