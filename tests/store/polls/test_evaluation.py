"""A poll's two halves, and what it leaves for the next one."""

from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

import pytest

from health.policy import Policy
from health.rules.catalogue import RULES
from store.models import Cluster, EvictionRecord, FindingVersion, NodeVersion
from store.polls import evaluation, recording, writing
from store.polls.claims import Claim
from store.polls.evaluation import evaluate
from store.polls.memory import Refusal
from store.polls.merging import merge
from store.polls.mirror import caught_up
from store.polls.observation import Observation
from tests.support.builders import NOW, ago, event, lease, listed, node, pod
from tests.support.stored import store_poll

pytestmark = pytest.mark.django_db

LOW = "The node was low on resource: memory."
ASKING = {"containers": [{"name": "app", "resources": {"requests": {"cpu": "4"}}}]}


def poll_at(seconds, *items, **options):
    at = NOW + timedelta(seconds=seconds)
    return store_poll(node(), lease(now=at), *items, at=at, server_time=at, **options)


def wiped(started, **fields):
    """Evicted by an old kubelet, which leaves no time but the pod's start."""
    status = {"phase": "Failed", "reason": "Evicted", "message": LOW, "startTime": ago(started)}
    return pod(status=status | {"conditions": [], "containerStatuses": []}, **fields)


def test_evaluating_touches_no_database_and_writers_change_nothing(django_assert_num_queries, monkeypatch):
    mirror, cluster, at = poll_at(0), Cluster.objects.get(), NOW + timedelta(seconds=10)
    seen = Observation(server_time=at, our_time=at, updates=listed(node(), pod(spec=ASKING)), heartbeats={})
    with django_assert_num_queries(0):
        merged = merge(cluster, mirror, seen)
        evaluated = evaluate(cluster, mirror, merged, Policy())

    def inputs():
        return deepcopy((merged.delta, mirror.node_extras, mirror.opened_at, mirror.snapshot.open_findings))

    before, after = inputs(), []
    monkeypatch.setattr(recording, "merge", lambda *_: merged)
    monkeypatch.setattr(recording, "evaluate", lambda *_: evaluated)
    monkeypatch.setattr(writing, "write_readings", lambda *_: after.append(inputs()))
    recording.record_poll(Claim(cluster), mirror, seen, Policy())

    assert after == [before]
    assert list(NodeVersion.objects.order_by("pk").values_list("cpu_requests", flat=True)) == [0, 4000]
    assert FindingVersion.objects.filter(rule="node-overcommitted").exists()


@pytest.mark.parametrize("started", [1800, 86400], ids=["still in the ledger", "forgotten meanwhile"])
def test_a_corrected_eviction_time_is_stored(started):
    evicted = wiped(started)
    mirror = poll_at(0, evicted)

    poll_at(10, evicted, event(evicted, "Evicted", LOW, age=5), mirror=mirror)

    assert EvictionRecord.objects.get().at == NOW - timedelta(seconds=5)


def test_an_evictions_labels_outlast_its_pod_and_a_restart():
    poll_at(0, wiped(60, metadata={"labels": {"team": "shop"}}))
    FindingVersion.objects.all().delete()

    poll_at(10)

    assert FindingVersion.objects.get(rule="pod-evicted").labels == {"team": "shop"}


def test_a_new_worker_gets_all_that_the_last_poll_left():
    left = {"unreadable": {"Pod": 2}, "shapes": {"Pod": "abc"}, "refusals": {"Job": Refusal("forbidden", NOW, NOW)}}
    old = poll_at(0, **left)

    new = caught_up(None, Cluster.objects.get())

    assert new.memory == old.memory
    assert (new.snapshot.unreadable, new.snapshot.polled_at) == ({"Pod": 2}, NOW)


def test_a_costly_rules_note_holds_while_it_is_skipped_however_it_is_worded(monkeypatch):
    runs = []

    def candidates(context):
        runs.append(context.now)
        if len(runs) == 1:
            context.cannot_check("some probes are unknown")
        return []

    rules = [replace(RULES["probe-risk"], candidates=candidates)]
    monkeypatch.setattr("health.engine.diagnosis.rules_for", lambda policy: rules)
    monkeypatch.setattr(evaluation, "SMALL_CLUSTER", 0)
    notes = []
    for seconds in (0, 10, 20, 300):
        poll_at(seconds)
        notes.append(Cluster.objects.get().not_checked)

    assert len(runs) == 2
    assert notes == [["some probes are unknown"]] * 3 + [[]]
