"""A new release meets what an older one stored, and the role that it was given."""

from dataclasses import replace
from datetime import timedelta

import pytest

from health.objects.kinds import SPECS
from health.objects.spec import Need
from health.state.absence import Absence
from kubevitals.doctor.clusters import Stored, check_cluster
from store.accounts.viewer import Viewer
from store.models import ClusterMemory, EvictionRecord, FindingVersion, Gap, PodVersion, ProbeFailureRecord, Role
from store.models.versions import CURRENT
from store.polls.memory import Refusal
from store.queries.clusters import cluster_statuses
from store.queries.viewpoint import Viewpoint
from tests.support.builders import NOW
from tests.support.command_line import kubevitals
from tests.support.lab import stamp
from tests.support.polling import Watcher, grant_reader
from tests.support.processes import eventually

pytestmark = [pytest.mark.django_db, pytest.mark.one_database]

EVERYTHING = {"namespaces", *(spec.resource for spec in SPECS.values())}
NEW_KINDS = ("PodDisruptionBudget", "VolumeAttachment")


def listed_since(proxy):
    paths = {path.partition("?")[0].rpartition("/")[2] for _, path in proxy.requests if "limit=5" in path}
    proxy.requests.clear()
    return paths - {"leases"}


@pytest.mark.parametrize("change", ["no shapes are stored", "the shape of pods"])
def test_objects_are_read_again_once_and_nothing_is_lost_or_counted_twice(lab, proxy, monkeypatch, change):
    lab.add_node("worker-1")
    lab.add_pod("old", "worker-1", status={"phase": "Failed", "reason": "Evicted", "startTime": stamp()})
    web = lab.add_pod("web", "worker-1")
    involved = {"kind": "Pod", "namespace": "default", "name": "web", "uid": web["metadata"]["uid"]}
    event = {"involvedObject": involved, "reason": "Unhealthy", "message": "Readiness probe failed: 500", "count": 3}
    lab.api.create("/api/v1/namespaces/default/events", {"metadata": {"name": "web.1"}, **event})
    assert Watcher(proxy.kubeconfig).poll()
    findings = set(FindingVersion.objects.values_list("finding_id", "opened_at"))
    for version in PodVersion.objects.all():
        PodVersion.objects.filter(pk=version.pk).update(body=version.body.replace('"qosClass"', '"notKept"'))
    if change == "the shape of pods":
        monkeypatch.setitem(SPECS, "Pod", replace(SPECS["Pod"], revision=-1))
    else:
        ClusterMemory.objects.update(history="{}")
    brief = lab.add_pod("during-the-upgrade", "worker-1")
    lab.evict(brief)
    lab.remove_pod(brief)
    upgraded = Watcher(proxy.kubeconfig)
    proxy.requests.clear()

    assert upgraded.poll()

    watched = {spec.resource for spec in SPECS.values() if spec.watched}
    assert listed_since(proxy) == ({"pods"} if change == "the shape of pods" else watched)
    assert [version.object.status.qos_class for version in PodVersion.objects.filter(CURRENT)] == ["BestEffort"] * 2
    assert not Gap.objects.exists()
    assert sorted(EvictionRecord.objects.values_list("name", flat=True)) == ["during-the-upgrade", "old"]
    assert ProbeFailureRecord.objects.get().count == 3
    assert (
        set(FindingVersion.objects.exclude(name="during-the-upgrade").values_list("finding_id", "opened_at"))
        == findings
    )
    assert Watcher(proxy.kubeconfig).poll()
    assert listed_since(proxy) == set()


def test_an_older_role_gets_one_note_and_is_seldom_asked(lab, monkeypatch):
    for kind in NEW_KINDS:
        monkeypatch.setitem(SPECS, kind, replace(SPECS[kind], need=Need.OPTIONAL))
    lab.add_node("worker-1")
    kubeconfig = grant_reader(lab.api, *EVERYTHING - {SPECS[kind].resource for kind in NEW_KINDS})
    watcher = Watcher(kubeconfig)
    eventually(lambda: watcher.poll() and watcher.cluster.missing.keys() == set(NEW_KINDS))

    [status] = cluster_statuses(Viewpoint(Viewer("admin", Role.ADMIN)))
    [note] = [line for line in watcher.cluster.not_checked if "is forbidden" in line]
    [advice] = [result for result in check_cluster(watcher.target, Stored()) if result.outcome != "ok"]

    assert (status.sight, status.health, status.lacking, watcher.cluster.failures) == ("live", "healthy", {}, 0)
    assert note in kubevitals("check", "--kubeconfig", kubeconfig, "-o", "json").report["not_checked"]
    assert advice.outcome == "warning"
    for text in (note, advice.text + advice.mend):
        for expected in ("PodDisruptionBudgets", "VolumeAttachments", "drain-blocked did not run", "-k deploy/rbac"):
            assert expected in text

    # Once the refusal has lasted, no worker asks at every poll, so none notices the new role at once.
    def refused(*, asked_ago):
        memory = watcher.poller.mirror.memory
        for kind, refusal in memory.refusals.items():
            asked_at = refusal.asked_at - timedelta(seconds=asked_ago)
            memory.refusals[kind] = Refusal(refusal.absence, asked_at - timedelta(hours=1), asked_at)

    refused(asked_ago=0)
    assert watcher.poll()
    grant_reader(lab.api, *EVERYTHING)
    eventually(lambda: all(result.outcome == "ok" for result in check_cluster(watcher.target, Stored())))
    assert Watcher(kubeconfig).poll()
    assert watcher.poll()
    assert note in watcher.cluster.not_checked

    refused(asked_ago=300)
    assert watcher.poll()
    assert watcher.cluster.missing == {}


@pytest.mark.parametrize(
    ("lasted", "asked_ago", "holds"),
    [(0, 1, False), (20, 19, True), (20, 20, False), (3600, 299, True), (3600, 300, False), (3600, -1, False)],
)
def test_a_refused_kind_is_left_for_as_long_as_it_has_been_refused_up_to_five_minutes(lasted, asked_ago, holds):
    refusal = Refusal(Absence.FORBIDDEN, NOW - timedelta(seconds=lasted), NOW)

    assert refusal.still_holds(NOW + timedelta(seconds=asked_ago)) is holds
