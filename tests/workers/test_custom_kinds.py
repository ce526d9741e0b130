"""Custom kinds, and the metadata of ConfigMaps, from a real API server."""

import pytest

from health.objects.kinds import SPECS
from kubevitals.doctor.clusters import Stored, check_cluster
from store.accounts.viewer import Viewer
from store.config import Config
from store.models import EventVersion, FindingVersion, OtherVersion, Role
from store.models.versions import CURRENT
from store.queries.clusters import cluster_statuses
from store.queries.viewpoint import Viewpoint
from tests.support.operators import Operator
from tests.support.polling import Watcher, grant_reader, open_alarms
from tests.support.processes import eventually
from tests.support.proxy import answer
from workers.reading.live import read_cluster

pytestmark = pytest.mark.one_database
BUILT_IN = {spec.resource for spec in SPECS.values()}
FAILING = {("resource-unhealthy", "db"): "not-ready"}


@pytest.fixture
def operator(lab, db):
    operator = Operator(lab.api)
    yield operator
    operator.remove()


def notes_on(watcher, words):
    return [line for line in watcher.cluster.not_checked if words in line]


def sight():
    [status] = cluster_statuses(Viewpoint(Viewer("admin", Role.ADMIN)))
    return status.sight


def last_ending():
    return FindingVersion.objects.get(CURRENT, rule="resource-unhealthy").ending


def test_a_listed_kind_is_followed_as_it_is_added_moved_and_removed(lab, operator):
    watcher = Watcher(lab.api.kubeconfig, operator.config)
    assert watcher.poll()
    assert notes_on(watcher, f"does not serve {operator.name}")

    operator.install()
    about = {"apiVersion": f"{operator.group}/v1", "kind": "Cluster", "namespace": "default", "name": "db"}
    event = {"metadata": {"name": "db.1"}, "involvedObject": about, "type": "Warning", "message": "no quorum"}
    lab.api.create("/api/v1/namespaces/default/events", event)
    eventually(lambda: watcher.poll() and open_alarms() == FAILING)
    assert not notes_on(watcher, operator.name)
    assert "hunter2" not in OtherVersion.objects.get(kind=f"Cluster.{operator.group}").body
    assert EventVersion.objects.filter(about=f"Cluster.{operator.group}/default/db").exists()

    operator.move_to("v2")
    watcher = Watcher(lab.api.kubeconfig, operator.config)
    for _ in range(3):
        assert watcher.poll()
        assert open_alarms() == FAILING
    assert not notes_on(watcher, operator.name)

    operator.remove()
    eventually(lambda: watcher.poll() and notes_on(watcher, "which `custom_resources` lists"))
    assert (open_alarms(), last_ending(), sight()) == ({}, "deleted", "live")


def test_a_kind_that_is_taken_off_the_list_has_not_been_deleted(lab, operator):
    operator.install()
    assert Watcher(lab.api.kubeconfig, operator.config).poll()
    assert Watcher(lab.api.kubeconfig).poll()
    assert (open_alarms(), last_ending()) == ({}, "out-of-scope")


def test_an_owner_of_pods_is_read_without_being_listed(lab, operator):
    operator.add_pod(lab, operator.install())
    snapshot, _ = read_cluster(str(lab.api.kubeconfig), None, Config())
    assert snapshot.custom_kinds() == [f"Cluster.{operator.group}"]
    for _ in range(2):
        assert Watcher(lab.api.kubeconfig).poll()
        assert open_alarms() == FAILING


def test_a_forbidden_kind_is_noted_only_if_it_is_listed(lab, operator):
    operator.add_pod(lab, operator.install())
    kubeconfig = grant_reader(lab.api, *BUILT_IN)
    watcher = Watcher(kubeconfig)
    eventually(lambda: watcher.poll() and watcher.cluster.missing == {})
    assert not notes_on(watcher, operator.group)

    watcher.config = operator.config
    assert watcher.poll()
    [note] = notes_on(watcher, f"reading {operator.name} is forbidden")
    results = check_cluster(watcher.target, Stored(), operator.config.policy_for("lab"))
    [advice] = [each for each in results if each.outcome != "ok"]
    assert ("rbac.customResources" in note, operator.name in advice.text, sight()) == (True, True, "live")


@pytest.mark.parametrize("status", [403, 500])
def test_an_owner_kind_that_is_refused_is_asked_for_ever_more_seldom(lab, operator, proxy, status):
    operator.add_pod(lab, operator.install())
    proxy.inject(answer(status), f"{operator.group}/v1/clusters")
    watcher = Watcher(proxy.kubeconfig)

    def polls_without_asking():
        proxy.requests.clear()
        return watcher.poll() and not any(operator.group in path for _, path in proxy.requests)

    eventually(polls_without_asking)
    assert sight() == "live"


def test_a_misspelt_kind_gets_a_suggestion(lab, operator):
    operator.install()
    snapshot, _ = read_cluster(str(lab.api.kubeconfig), None, Config(custom_resources=(f"cluster.{operator.group}",)))
    assert f"did you mean {operator.name}?" in str(snapshot.notes)


def test_no_data_of_a_config_map_leaves_the_api_server(lab, proxy, db):
    received = []

    def recorded(handler):
        response = handler.upstream()
        handler.begin(response.status)
        for chunk in response.stream():
            received.append(chunk)
            handler.send_chunk(chunk)
        handler.send_chunk(b"")

    def add(name, **metadata):
        body = {"metadata": {"name": name, **metadata}, "data": {"key": "hunter2"}}
        lab.api.create("/api/v1/namespaces/default/configmaps", body)

    proxy.inject(recorded, "configmaps")
    add("listed", annotations={"kubectl.kubernetes.io/last-applied-configuration": "a-copy"})
    watcher = Watcher(proxy.kubeconfig)
    assert watcher.poll()
    add("watched")
    stored = OtherVersion.objects.filter(kind="ConfigMap", namespace="default")
    eventually(lambda: watcher.poll() and stored.filter(name="watched").exists())
    check_cluster(watcher.target, Stored())
    assert Watcher(proxy.kubeconfig, namespaces=("default",)).poll()
    lab.api.delete("/api/v1/namespaces/default/configmaps")

    assert (b'"listed"' in b"".join(received), b"hunter2" in b"".join(received)) == (True, False)
    assert "a-copy" not in stored.get(name="listed").body


def test_config_maps_that_are_not_granted_are_a_quiet_note(lab, db):
    lab.add_node("worker-1")
    watcher = Watcher(grant_reader(lab.api, *BUILT_IN - {"configmaps"}))
    eventually(lambda: watcher.poll() and watcher.cluster.missing.keys() == {"ConfigMap"})
    [note] = notes_on(watcher, "forbidden")
    results = check_cluster(watcher.target, Stored())
    assert ("rbac.configMaps" in note, "deploy/rbac" in note, sight()) == (True, False, "live")
    assert ({each.outcome for each in results}, "rbac.configMaps" in str(results)) == ({"ok"}, True)
