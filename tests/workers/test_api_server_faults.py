"""After each fault the store equals a fresh list, the ledger is whole, and no finding has opened or resolved."""

import gzip

import pytest

from health.objects.kinds import SPECS
from store.models import ChangeRecord, Cluster, EvictionRecord, FindingVersion, Gap
from tests.support import proxy as faults
from tests.support.lab import Lab
from tests.support.polling import Watcher, grant_reader, open_alarms, served_state, stored_state
from tests.support.processes import eventually
from workers.client import answers, connection
from workers.reading import kind_reader
from workers.reading.list_pages import list_pages

pytestmark = [pytest.mark.django_db, pytest.mark.one_database]

OVERCOMMITTED = {("node-overcommitted", "worker-1"): "requests"}
EVERYTHING = {"namespaces", *(spec.resource for spec in SPECS.values())}


def gzipped(body):
    return faults.answer(200, body, Content_Encoding="gzip")


def cause_trouble(lab):
    lab.add_node("worker-1")
    greedy = {"name": "app", "image": "registry.example/app:1", "resources": {"requests": {"cpu": "4"}}}
    lab.add_pod("greedy", "worker-1", spec={"containers": [greedy]})


def watching(kubeconfig):
    watcher = Watcher(kubeconfig)
    eventually(lambda: watcher.poll() and open_alarms() == OVERCOMMITTED)
    return watcher


def assert_whole(lab, evicted):
    assert stored_state() == served_state(lab.api)
    assert sorted(EvictionRecord.objects.values_list("name", flat=True)) == evicted
    assert open_alarms() == OVERCOMMITTED
    alarms = FindingVersion.objects.exclude(severity="info").exclude(rule="cluster-blind")
    assert set(alarms.values_list("rule", "resolved_at")) == {("node-overcommitted", None)}


@pytest.mark.parametrize(
    ("fault", "path", "reason"),
    [
        pytest.param(faults.answer(500), "/pods", "answered 500", id="500"),
        pytest.param(faults.answer(429, Retry_After="30"), "/pods", "answered 429", id="429-for-long"),
        pytest.param(faults.cut_short, "/pods", "cut short", id="watch-cut-short"),
        pytest.param(faults.cut_short, "/nodes?limit", "cut short", id="list-cut-short"),
        pytest.param(gzipped(gzip.compress(b"{}")[:-4]), "/nodes?limit", "cut short", id="gzip-cut-short"),
        pytest.param(gzipped(b"this is not gzip at all"), "/nodes?limit", "damaged", id="gzip-damaged"),
        pytest.param(faults.hang, "/pods", "did not answer in time", id="hang"),
        pytest.param(faults.trickle, "/pods", "took over", id="trickle"),
        pytest.param(
            faults.answer(200, b"<html>Sign in</html>"), "/", "not from a Kubernetes API", id="captive-portal"
        ),
    ],
)
def test_a_failed_poll_stores_nothing_and_the_next_loses_nothing(lab, proxy, monkeypatch, fault, path, reason):
    cause_trouble(lab)
    watcher = watching(proxy.kubeconfig)
    brief = lab.add_pod("brief", "worker-1")
    lab.evict(brief)
    lab.remove_pod(brief)
    lab.add_pod("staying", "worker-1")

    with monkeypatch.context() as shorter:
        shorter.setattr(connection, "SILENCE_SECONDS", 3)
        shorter.setattr(answers, "REQUEST_SECONDS", 3)
        proxy.inject(fault, path)
        assert not watcher.poll()
    assert (watcher.cluster.error_cause, reason in watcher.cluster.error) == ("unreachable", True)
    assert not EvictionRecord.objects.exists()
    proxy.mend()

    assert watcher.poll()
    assert_whole(lab, ["brief"])
    assert not Gap.objects.exists()


def test_a_short_retry_after_is_waited_out_and_a_long_one_delays_the_next_poll(lab, proxy):
    cause_trouble(lab)
    watcher = watching(proxy.kubeconfig)

    proxy.inject(faults.answer(429, Retry_After="1"), "/nodes", times=1)
    assert watcher.poll()
    proxy.inject(faults.answer(429, Retry_After="30"), "/nodes", times=1)
    assert not watcher.poll()

    assert not watcher.poller.poll(watcher.cluster_id, watcher.target, watcher.config)
    assert (watcher.cluster.retry_at - watcher.cluster.attempted_at).total_seconds() >= 30


def test_410_on_a_watch_relists_and_leaves_a_visible_gap(lab, proxy):
    cause_trouble(lab)
    leaving, evicted = lab.add_pod("leaving", "worker-1"), lab.add_pod("evicted", "worker-1")
    lab.evict(evicted)
    watcher = watching(proxy.kubeconfig)
    lab.remove_pod(leaving)
    lab.evict(lab.add_pod("evicted-unseen", "worker-1"))

    proxy.inject(faults.watch_expired, "/pods", "watch", times=1)
    assert watcher.poll()

    assert_whole(lab, ["evicted", "evicted-unseen"])
    assert Gap.objects.get().reason == "relisted"


def test_410_on_quiet_events_is_no_gap(lab, proxy):
    cause_trouble(lab)
    watcher = watching(proxy.kubeconfig)

    proxy.inject(faults.watch_expired, "/events", "watch", times=1)

    assert watcher.poll()
    assert not Gap.objects.exists()


def test_410_on_a_page_starts_the_list_again(lab, proxy, monkeypatch):
    monkeypatch.setattr(kind_reader, "list_pages", lambda *given, **named: list_pages(*given, size=2, **named))
    cause_trouble(lab)
    for number in range(4):
        lab.add_pod(f"web-{number}", "worker-1")
    proxy.inject(faults.answer(410), "/pods", "continue=", times=1)

    watching(proxy.kubeconfig)

    assert len([path for _, path in proxy.requests if path == "/api/v1/pods?limit=2"]) == 2
    assert_whole(lab, [])
    assert not Gap.objects.exists()


def test_changes_during_a_long_list_are_followed(lab, proxy, monkeypatch):
    monkeypatch.setattr(kind_reader, "list_pages", lambda *given, **named: list_pages(*given, size=1, **named))
    monkeypatch.setattr(kind_reader, "FOLLOW_EVERY_SECONDS", -1)
    lab.add_node("worker-1")
    _, second = lab.add_pod("first", "worker-1"), lab.add_pod("second", "worker-1")

    def evict_meanwhile(handler):
        lab.evict(second)
        lab.remove_pod(second)
        faults.relay(handler)

    proxy.inject(evict_meanwhile, "/pods", "continue=", times=1)
    assert Watcher(proxy.kubeconfig).poll()

    assert stored_state() == served_state(lab.api)
    assert EvictionRecord.objects.get().name == "second"


def test_a_withdrawn_optional_permission_turns_off_only_what_needs_it(lab):
    cause_trouble(lab)
    watcher = watching(grant_reader(lab.api, *EVERYTHING))

    grant_reader(lab.api, *EVERYTHING - {"poddisruptionbudgets"})
    eventually(lambda: watcher.poll() and watcher.cluster.missing)

    assert watcher.cluster.missing == {"PodDisruptionBudget": "reading PodDisruptionBudgets is forbidden"}
    assert any("forbidden" in line and "drain-blocked" in line for line in watcher.cluster.not_checked)
    assert_whole(lab, [])


def test_withdrawing_pods_makes_the_cluster_blind_and_resolves_nothing(lab):
    cause_trouble(lab)
    watcher = watching(grant_reader(lab.api, *EVERYTHING))

    grant_reader(lab.api, *EVERYTHING - {"pods"})
    eventually(lambda: watcher.poll() and ("cluster-blind", "lab") in open_alarms())
    assert open_alarms() == OVERCOMMITTED | {("cluster-blind", "lab"): "forbidden"}
    lab.evict(lab.add_pod("evicted-unseen", "worker-1"))

    grant_reader(lab.api, *EVERYTHING)
    eventually(lambda: watcher.poll() and not watcher.cluster.missing)
    assert_whole(lab, ["evicted-unseen"])


@pytest.mark.parametrize("refused", ["/pods", "/"])
def test_one_refusal_from_a_starting_api_server_is_not_blindness_and_two_are(lab, proxy, refused):
    cause_trouble(lab)
    watcher = watching(proxy.kubeconfig)
    proxy.inject(faults.answer(503), "/nodes", times=1)
    assert not watcher.poll()

    proxy.inject(faults.answer(403), refused)
    watcher.poll()
    assert open_alarms() == OVERCOMMITTED
    watcher.poll()
    assert open_alarms() == OVERCOMMITTED | {("cluster-blind", "lab"): "forbidden"}


def test_a_refusal_does_not_end_blindness(lab, proxy):
    proxy.inject(faults.answer(503), "/nodes", times=1)
    proxy.inject(faults.answer(403), "/pods")
    watcher = Watcher(proxy.kubeconfig)

    assert [watcher.poll(), watcher.poll()] == [False, True]

    assert open_alarms() == {("cluster-blind", "lab"): "forbidden"}


def test_an_api_server_restart_and_then_a_rebuilt_cluster(own_control_plane):
    lab = Lab(own_control_plane)
    try:
        cause_trouble(lab)
        lab.evict(lab.add_pod("evicted", "worker-1"))
        watcher = watching(own_control_plane.kubeconfig)

        own_control_plane.stop("kube-apiserver")
        assert not watcher.poll()
        assert "Connection refused" in watcher.cluster.error
        own_control_plane.start_api_server_again()
        lab.add_pod("after-restart", "worker-1")
        eventually(watcher.poll)
        assert_whole(lab, ["evicted"])

        lab.alive.clear()
        own_control_plane.rebuild()
        lab.add_node("worker-1")
        lab.add_pod("after-rebuild", "worker-1")
        changes = ChangeRecord.objects.count()
        eventually(watcher.poll)
        assert stored_state() == served_state(lab.api)
        assert Gap.objects.latest("end").reason == "rebuilt"
        assert open_alarms() == {}
        assert FindingVersion.objects.filter(rule="node-overcommitted").latest("pk").ending == "cluster-replaced"
        assert ChangeRecord.objects.count() == changes
    finally:
        lab.close()


def test_a_restored_cluster_is_listed_again_and_is_not_taken_for_another(lab):
    cause_trouble(lab)
    watcher = watching(lab.api.kubeconfig)
    Cluster.objects.update(cursors=dict.fromkeys(watcher.cluster.cursors, "999999999"))
    lab.api.delete("/api/v1/namespaces/default/pods/greedy", gracePeriodSeconds=0)

    assert watcher.poll()

    assert (stored_state(), Gap.objects.get().reason) == (served_state(lab.api), "rebuilt")
    assert not FindingVersion.objects.filter(ending="cluster-replaced").exists()


def test_a_refused_version_stops_no_poll(lab, proxy):
    cause_trouble(lab)
    proxy.inject(faults.answer(403), "/version")

    watcher = watching(proxy.kubeconfig)

    assert stored_state() == served_state(lab.api)
    assert (watcher.cluster.server_version, watcher.cluster.error) == ("", "")
