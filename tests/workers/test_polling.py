import pkgutil
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from health.util.durations import Duration
from store.config import Config
from store.models import (
    Cluster,
    EvictionRecord,
    Gap,
    NodeVersion,
    PodVersion,
    ProbeFailureRecord,
    Sample,
    TerminationRecord,
)
from store.polls.claims import Claim
from tests.support.lab import NODES, pods_path, stamp
from tests.support.polling import Watcher, open_alarms, served_state, stored_state
from tests.support.proxy import answer
from workers.reading import collector, kind_reader

EVENTS = "/api/v1/namespaces/default/events"


def test_later_polls_only_watch_and_every_request_is_a_get(db, lab, proxy):
    lab.add_node("worker-1")
    leaving = lab.add_pod("leaving", "worker-1")
    watcher = Watcher(proxy.kubeconfig)
    assert watcher.poll()
    proxy.requests.clear()

    lab.add_pod("arriving", "worker-1")
    lab.remove_pod(leaving)
    assert watcher.poll()

    assert stored_state() == served_state(lab.api)
    assert {method for method, _ in proxy.requests} == {"GET"}
    listed = {path.partition("?")[0].rpartition("/")[2] for _, path in proxy.requests if "limit=5" in path}
    assert listed == {"leases"}
    assert not Gap.objects.exists()


def test_a_pod_evicted_and_removed_between_polls_is_in_the_ledger_once(db, lab, control_plane):
    lab.add_node("worker-1")
    watcher = Watcher(control_plane.kubeconfig)
    watcher.poll()

    pod = lab.add_pod("brief", "worker-1")
    lab.evict(pod)
    lab.remove_pod(pod)
    watcher.poll()
    Watcher(control_plane.kubeconfig).poll()

    assert list(EvictionRecord.objects.values_list("name", "node", "cause")) == [("brief", "worker-1", "api")]
    assert TerminationRecord.objects.get().kubelet_version == "v1.34.3"
    last_state = PodVersion.objects.get(name="brief")
    assert last_state.valid_from == last_state.valid_to


def test_heartbeats_make_no_new_version(db, lab, control_plane):
    node = lab.add_node("worker-1")
    watcher = Watcher(control_plane.kubeconfig)
    watcher.poll()

    posted_again = [node["status"]["conditions"][0] | {"lastHeartbeatTime": stamp(5)}]
    lab.api.patch(f"{NODES}/worker-1/status", {"status": {"conditions": posted_again}})
    lab.api.patch(f"{NODES}/worker-1", {"metadata": {"annotations": {"example.com/seen": "now"}}})
    watcher.poll()

    assert NodeVersion.objects.count() == 1
    assert Sample.objects.get().nodes == 1


def test_probe_failures_are_counted_by_what_each_event_adds(db, lab, control_plane):
    lab.add_node("worker-1")
    pod = lab.add_pod("web", "worker-1")
    involved = {"kind": "Pod", "namespace": "default", "name": "web", "uid": pod["metadata"]["uid"]}
    event = {"involvedObject": involved, "reason": "Unhealthy", "message": "Readiness probe failed: 500", "count": 3}
    lab.api.create(EVENTS, {"metadata": {"name": "web.1"}, "lastTimestamp": stamp(), **event})
    watcher = Watcher(control_plane.kubeconfig)
    watcher.poll()

    lab.api.patch(f"{EVENTS}/web.1", {"count": 5})
    watcher.poll()
    relisting = Watcher(control_plane.kubeconfig)
    type(watcher.cluster).objects.update(cursors={})
    relisting.poll()

    assert list(ProbeFailureRecord.objects.order_by("pk").values_list("probe", "count")) == [
        ("readiness", 3),
        ("readiness", 2),
    ]


def test_env_values_commands_and_annotations_are_nowhere_in_the_database(db, lab, control_plane):
    lab.add_node("worker-1")
    container = {
        "name": "app",
        "image": "registry.example/telltale:1",
        "command": ["serve", "--password=hunter2"],
        "env": [{"name": "PASSWORD", "value": "hunter2"}],
        "livenessProbe": {"exec": {"command": ["check", "hunter2"]}},
    }
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    lab.add_pod("web", "worker-1", metadata={"annotations": annotations}, spec={"containers": [container]})

    Watcher(control_plane.kubeconfig).poll()

    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        everything = repr([(cursor.execute(f'SELECT * FROM "{table}"'), cursor.fetchall())[1] for table in tables])
    assert "telltale" in everything
    assert "hunter2" not in everything


def test_two_workers_taking_turns_each_catch_up_from_the_database(db, lab, control_plane):
    lab.add_node("worker-1")
    workers = [Watcher(control_plane.kubeconfig), Watcher(control_plane.kubeconfig)]
    pod = lab.add_pod("pg-0", "worker-1")
    workers[0].poll()

    lab.remove_pod(pod)
    lab.add_pod("pg-0", "worker-1", metadata={"labels": {"round": "2"}})
    lab.taint("worker-1", {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute", "timeAdded": stamp(-600)})
    workers[1].poll()
    lab.api.patch(pods_path("default", "pg-0"), {"metadata": {"labels": {"round": "3"}}})
    lab.taint("worker-1")
    workers[0].poll()

    assert stored_state() == served_state(lab.api)
    assert PodVersion.objects.filter(valid_to=None).get().labels == {"round": "3"}
    assert open_alarms() == {}


def test_an_unreadable_object_is_counted_and_the_rest_is_stored(db, lab, proxy):
    lab.add_node("worker-1")
    lab.add_pod("fine", "worker-1")
    pods = lab.api.get("/api/v1/pods")
    pods["items"].append({"metadata": {"name": "odd", "namespace": "default"}, "spec": {"containers": "none"}})
    proxy.inject(answer(200, pods), "/pods?limit")
    watcher = Watcher(proxy.kubeconfig)

    watcher.poll()
    watcher.poll()

    assert list(PodVersion.objects.values_list("name", flat=True)) == ["fine"]
    assert "1 Pod could not be read and was skipped" in watcher.cluster.not_checked


@pytest.mark.one_database
def test_a_full_database_stores_nothing_and_loses_nothing(transactional_db, lab, control_plane):
    lab.add_node("worker-1")
    watcher = Watcher(control_plane.kubeconfig)
    watcher.poll()
    for number in range(30):
        lab.evict(lab.add_pod(f"web-{number}", "worker-1"))

    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA max_page_count = 1")
    assert not watcher.poll()
    assert "disk is full" in watcher.cluster.error
    assert not PodVersion.objects.exists()
    connection.close()

    assert watcher.poll()
    assert stored_state() == served_state(lab.api)
    assert EvictionRecord.objects.count() == 30


@pytest.mark.parametrize(
    ("step", "restarted"),
    [
        pytest.param("store.polls.mirror.decode_object", True, id="loading"),
        pytest.param("health.state.absorb.is_same_state", False, id="absorbing"),
        pytest.param("health.engine.judging.finding_from", False, id="diagnosing"),
    ],
)
def test_slow_work_keeps_its_claim_from_a_second_worker(db, lab, control_plane, monkeypatch, step, restarted):
    names = ("worker-1", "worker-2", "worker-3")
    for name in names:
        lab.add_node(name, status={"nodeInfo": {"containerRuntimeVersion": "docker://24.0.0"}})
    watcher = Watcher(control_plane.kubeconfig)
    assert watcher.poll()
    for name in names:
        lab.taint(name, {"key": "changed", "effect": "NoSchedule"})
    clock, rivals, real_step = [timezone.now()], [], pkgutil.resolve_name(step)

    def taking_ten_seconds(*arguments):
        clock[0] += timedelta(seconds=10)
        rivals.append(Claim.take(watcher.cluster_id))
        return real_step(*arguments)

    monkeypatch.setattr(step, taking_ten_seconds)
    monkeypatch.setattr(timezone, "now", lambda: clock[0])
    monkeypatch.setattr("store.polls.claims.RENEW_EVERY_SECONDS", 0)
    monkeypatch.setattr("health.util.progress.ITEMS_PER_REPORT", 1)
    monkeypatch.setattr("store.polls.mirror.batches", lambda items: ([item] for item in items))

    assert (Watcher(control_plane.kubeconfig) if restarted else watcher).poll()
    assert len(rivals) >= 3
    assert not any(rivals)


def test_a_long_poll_interval_is_no_gap_and_excuses_no_node(db, lab, control_plane):
    lab.add_node("worker-1")
    watcher = Watcher(control_plane.kubeconfig, Config(poll_interval=Duration(minutes=2)))
    watcher.poll()

    Cluster.objects.update(polled_at=watcher.cluster.polled_at - timedelta(minutes=2))
    assert watcher.poll()

    assert (Gap.objects.count(), watcher.cluster.api_back_at) == (0, None)


def test_busy_events_in_an_etcd_of_their_own_are_caught_up_by_their_own_version(db, lab, proxy, monkeypatch):
    monkeypatch.setattr(kind_reader, "QUIET_SECONDS", float("inf"))
    monkeypatch.setattr(collector, "STALE_AFTER_SECONDS", float("inf"))
    bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2"}}}
    proxy.inject(answer(200, {"metadata": {"resourceVersion": "2"}}), "/events?limit")
    proxy.inject(answer(200, bookmark), "/events", "watch")
    watcher = Watcher(proxy.kubeconfig)

    assert [watcher.poll(), watcher.poll()] == [True, True]

    assert len([path for _, path in proxy.requests if "/events" in path and "watch" in path]) == 1
