"""Users' checks, on a real API server."""

from datetime import timedelta

import pytest
import yaml
from django.test import Client

from alerts.deciding.matching import Matchers
from alerts.silences import check_matchers
from dashboard.alerting.silences import SilenceForm
from health.objects.other_kinds import OTHER_SPECS
from kubevitals.doctor.clusters import Stored, check_cluster
from store.accounts.tokens import create_token
from store.accounts.viewer import Viewer
from store.config.file import current_config, current_refusals
from store.models import FindingVersion, PodVersion, Role
from store.models.versions import CURRENT
from tests.support.operators import Operator
from tests.support.polling import Watcher, grant_reader, open_alarms
from tests.support.processes import eventually
from workers.reading.live import read_cluster

pytestmark = pytest.mark.one_database
POD = "/api/v1/namespaces/default/pods/web-1"
DEBUG = {"id": "debug-on", "kind": "pods", "when": "object.metadata.annotations.debug == 'on'"}
OPEN = {("debug-on", "web-1"): "matched"}


@pytest.fixture
def configure(lab, db, tmp_path, monkeypatch):
    path = tmp_path / "kubevitals.yaml"
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(path))
    lab.add_node("worker-1")
    lab.add_pod("web-1", "worker-1", metadata={"annotations": {"debug": "on", "key": "hunter2"}})

    def configure(*checks):
        path.write_text(yaml.safe_dump({"checks": list(checks)}))
        return current_config()

    return configure


def poll_with(watcher, config):
    watcher.config = config
    assert watcher.poll()
    return open_alarms()


def ending():
    return FindingVersion.objects.get(CURRENT, rule="debug-on").ending


def test_an_object_that_does_not_change_is_judged_afresh_at_each_edit(lab, configure):
    watcher = Watcher(lab.api.kubeconfig)
    assert poll_with(watcher, configure()) == {}
    assert poll_with(watcher, configure(DEBUG)) == OPEN
    assert not any("hunter2" in each.body for each in PodVersion.objects.all())

    assert poll_with(watcher, configure(DEBUG | {"when": "object.("})) == OPEN
    [refusal] = current_refusals()
    assert "checks[0]: the check debug-on does not run" in str(refusal)
    assert any("the check debug-on does not run" in line for line in watcher.cluster.not_checked)

    assert (poll_with(watcher, configure(DEBUG | {"when": "false"})), ending()) == ({}, "reconfigured")
    assert poll_with(watcher, configure(DEBUG)) == OPEN
    assert (poll_with(watcher, configure()), ending()) == ({}, "turned-off")


def test_a_finding_ends_as_its_object_is_mended_or_deleted(lab, configure):
    watcher = Watcher(lab.api.kubeconfig, configure(DEBUG))
    for value, alarms in (("on", OPEN), ("off", {}), ("on", OPEN)):
        pod = lab.api.patch(POD, {"metadata": {"annotations": {"debug": value}}})
        eventually(lambda alarms=alarms: watcher.poll() and open_alarms() == alarms)
        assert ending() == ""
    lab.remove_pod(pod)
    eventually(lambda: watcher.poll() and ending() == "deleted")


def test_for_is_counted_across_restarts_and_other_changes(lab, configure):
    config = configure(DEBUG | {"for": "4s"})
    assert poll_with(Watcher(lab.api.kubeconfig), config) == {}
    [first_seen] = PodVersion.objects.get(CURRENT).object.metadata.checks
    lab.api.patch(POD, {"metadata": {"labels": {"other": "change"}}})
    eventually(lambda: poll_with(Watcher(lab.api.kubeconfig), config) == OPEN)
    finding = FindingVersion.objects.get(CURRENT, rule="debug-on")
    assert finding.since == first_seen.since
    assert finding.opened_at - finding.since >= timedelta(seconds=4)


def test_a_custom_kind_is_read_for_its_check(lab, configure):
    operator = Operator(lab.api)
    config = configure({"id": "weak-key", "kind": operator.name, "when": "object.spec.key == 'hunter2'"}, DEBUG)
    watcher = Watcher(lab.api.kubeconfig)
    assert poll_with(watcher, config) == OPEN
    assert f"the check weak-key does not run: the cluster does not serve {operator.name}" in watcher.cluster.not_checked
    try:
        operator.install()
        eventually(lambda: ("weak-key", "db") in poll_with(watcher, config))
        snapshot, _ = read_cluster(str(lab.api.kubeconfig), None, config)
        assert snapshot.of_kind(f"Cluster.{operator.group}")["default/db"].metadata.checks

        limited = Watcher(grant_reader(lab.api, "nodes", "pods", "namespaces"))
        forbidden = f"the check weak-key does not run: reading {operator.name} is forbidden"
        eventually(lambda: limited.poll() and poll_with(limited, config) and forbidden in limited.cluster.not_checked)
    finally:
        operator.remove()


def test_each_built_in_kind_that_no_rule_needs_is_served(lab, configure):
    when = "object.kind == 'ClusterRole' && object.metadata.name == 'view'"
    checks = [{"id": spec.resource, "kind": spec.full_name, "when": when} for spec in OTHER_SPECS.values()]
    config = configure(*checks)
    for watcher in (Watcher(lab.api.kubeconfig), Watcher(lab.api.kubeconfig)):
        assert poll_with(watcher, config) == {("clusterroles", "view"): "matched"}
        assert not any("the check" in line for line in watcher.cluster.not_checked)

    limited = Watcher(grant_reader(lab.api, "nodes", "pods", "namespaces"), config)
    eventually(lambda: limited.poll() and "the check clusterroles does not run" in str(limited.cluster.not_checked))
    assert open_alarms() == {("clusterroles", "view"): "matched"}
    assert poll_with(Watcher(lab.api.kubeconfig), configure()) == {}


def test_doctor_tries_each_check(lab, configure):
    failing = DEBUG | {"id": "failing", "when": "object.metadata.annotations.key > 1"}
    config = configure(DEBUG, failing, DEBUG | {"id": "unserved", "kind": "widgets.example.com"})
    results = check_cluster(Watcher(lab.api.kubeconfig).target, Stored(), config.policy_for("lab"))
    said = [each.text for each in results if each.text.startswith("The check")]
    assert said[0] == "The check debug-on was tried on 1 object, and is true of 1."
    assert said[1].startswith("The check failing fails on 1 object, such as Pod/default/web-1")
    assert said[2] == "The check unserved does not run: the cluster does not serve widgets.example.com."


def test_its_id_works_in_rest_metrics_and_silences(lab, configure):
    assert poll_with(Watcher(lab.api.kubeconfig), configure(DEBUG)) == OPEN
    api, admin = Client(headers={"Authorization": f"Bearer {create_token('t', 'tester')}"}), Viewer("a", Role.ADMIN)
    assert api.get("/api/v1/rules/debug-on/").json()["applies_to"] == "pods"
    assert len(api.get("/api/v1/findings/?rule=debug-on").json()["results"]) == 1
    assert 'rule="debug-on"' in api.get("/metrics").text
    assert SilenceForm(admin, {"rule": "debug-on", "duration": "1h"}).is_valid()
    check_matchers(admin, Matchers(rule="debug-on"))
