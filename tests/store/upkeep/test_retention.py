from datetime import timedelta

import pytest

from store.config import Retention
from store.models import Cluster, EvictionRecord, FindingVersion, PodVersion, Sample
from store.polls.cluster_sync import remove_clusters
from store.upkeep import retention
from store.upkeep.retention import delete_expired
from tests.support.builders import NOW, ago, condition, lease, node, pod
from tests.support.stored import store_poll

pytestmark = pytest.mark.django_db

EVICTED = {"phase": "Failed", "reason": "Evicted", "startTime": ago(5), "conditions": [], "containerStatuses": []}
DOWN = node("down", status={"conditions": [condition("Ready", "Unknown", since=600)]})


def days(number):
    return NOW + timedelta(days=number)


@pytest.fixture
def history():
    store_poll(node(), lease(), DOWN, pod("staying"), pod("evicted", status=EVICTED), at=NOW)
    soon = NOW + timedelta(hours=2)
    store_poll(node(), lease(now=soon), DOWN, pod("staying"), at=soon, server_time=soon)


@pytest.mark.parametrize(
    ("age", "pods", "evictions", "rules"),
    [
        pytest.param(7, ["evicted", "staying"], 1, {"node-down", "pod-evicted"}, id="nothing-has-expired"),
        pytest.param(8, ["staying"], 1, {"node-down", "pod-evicted"}, id="old-versions-go"),
        pytest.param(91, ["staying"], 0, {"node-down"}, id="only-what-is-current-stays"),
    ],
)
def test_what_is_kept(history, age, pods, evictions, rules):
    assert delete_expired(Retention(), days(age))

    assert sorted(PodVersion.objects.values_list("name", flat=True)) == pods
    assert EvictionRecord.objects.count() == evictions
    assert set(FindingVersion.objects.exclude(severity="info").values_list("rule", flat=True)) == rules


def test_old_samples_become_hourly_peaks():
    cluster = Cluster.objects.create(name="prod")
    for minute, terminating in ((0, 1), (30, 9), (59, None), (60, 2)):
        Sample.objects.create(
            cluster=cluster, at=NOW + timedelta(minutes=minute), seconds=60, pods_terminating=terminating
        )
    Sample.objects.create(cluster=cluster, at=days(2), seconds=60, pods_terminating=4)

    delete_expired(Retention(), days(3))

    samples = Sample.objects.order_by("at").values_list("seconds", "pods_terminating", "nodes")
    assert list(samples) == [(3600, 9, None), (3600, 2, None), (60, 4, None)]


def test_a_run_that_is_out_of_time_leaves_the_rest_to_the_next(history, monkeypatch):
    monkeypatch.setattr(retention, "SECONDS_A_RUN", -1)

    runs = [delete_expired(Retention(), days(91)) for _ in range(12)]

    assert (runs[0], runs[-1]) == (False, True)
    assert not EvictionRecord.objects.exists()


def test_a_removed_cluster_goes_when_its_history_has_expired(history):
    remove_clusters(["prod"])
    removed_at = Cluster.objects.get().removed_at

    delete_expired(Retention(), removed_at + timedelta(days=89))
    assert EvictionRecord.objects.exists()
    delete_expired(Retention(), removed_at + timedelta(days=91))
    assert not Cluster.objects.exists()
    assert not PodVersion.objects.exists()
