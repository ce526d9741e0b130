"""Pods that are meant to keep running are judged as a whole, under whatever owns them."""

from datetime import timedelta

import pytest

from health.engine.diagnosis import diagnose
from health.engine.endings import Ending
from health.engine.finding_index import FindingIndex
from health.policy import Policy
from tests.support.builders import NOW, ago, findings_in, manifest, owned_by, snapshot_of
from tests.support.custom_builders import DATABASE, ROLLOUT, custom, instance, of, replica_set_of
from tests.support.pod_builders import LIVE_NODE, cases, finding_of, outcome

OF_DB, OF_ROLLOUT = of(DATABASE, "db"), of(ROLLOUT, "db")


def instances(owner=OF_DB, up=0, down=3, down_for=900, **fields):
    return [instance(f"db-{n}", owner, down_for=None if n < up else down_for, **fields) for n in range(up + down)]


def database(**fields):
    return custom(DATABASE, "db", **fields)


CONTROLLER = ("ReplicationController", "v1")
DOWN = "no-replicas critical"
OUTAGES = {
    "all down, and the owner not read": (instances(), DOWN),
    "all down, and the owner read": ([*instances(), database(spec={"instances": 3})], DOWN),
    "down for two minutes": (instances(down_for=120), "no-replicas warning"),
    "two of three down": (instances(up=1, down=2), "degraded warning"),
    "one of three down": (instances(up=2, down=1), None),
    "one down and one missing": ([*instances(up=1, down=1), database(spec={"instances": 3})], "degraded warning"),
    "just created": (instances(down_for=100, metadata={"creationTimestamp": ago(100)}), None),
    "scaled to zero": ([*instances(), database(spec={"instances": 0})], None),
    "suspended": ([*instances(), database(spec={"suspend": True})], None),
    "hibernated": ([*instances(), database(metadata={"annotations": {"cnpg.io/hibernation": "on"}})], None),
    "woken again": ([*instances(), database(metadata={"annotations": {"cnpg.io/hibernation": "off"}})], DOWN),
    "being deleted": ([*instances(), database(metadata={"deletionTimestamp": ago(5)})], None),
    "ignored": ([*instances(), database(metadata={"annotations": {"kubevitals/ignore": "*"}})], None),
    "a paused namesake of another group": (
        [*instances(), custom(("Cluster", "cluster.x-k8s.io/v1"), "db", spec={"paused": True})],
        DOWN,
    ),
    "pods that run once": (instances(of(("Workflow", "argoproj.io/v1"), "db"), spec={"restartPolicy": "Never"}), None),
    "a training job": (instances(of(("PyTorchJob", "kubeflow.org/v1"), "db")), None),
    "static pods": (instances(owned_by("Node", "db")), None),
    "a helper beside its StatefulSet": ([*instances(), manifest("StatefulSet", "x", "shop", metadata=OF_DB)], None),
    "a ReplicationController": (instances(of(CONTROLLER, "db")), DOWN),
    "a lone ReplicaSet": (replica_set_of({}, "db", 1, down=2), DOWN),
    "a Rollout": (replica_set_of(OF_ROLLOUT, "db-a", 1, down=2), DOWN),
    "a Rollout whose preview is down": (
        [*replica_set_of(OF_ROLLOUT, "db-a", 1, up=2), *replica_set_of(OF_ROLLOUT, "db-b", 2, down=2, age=900)],
        None,
    ),
}


@pytest.mark.parametrize(("items", "expected"), **cases(OUTAGES))
def test_an_owner_is_down_or_short(items, expected):
    assert outcome(finding_of("workload-unavailable", *items, name="db")) == expected


@pytest.mark.parametrize(("old_down_for", "expected"), [(None, None), (900, DOWN)])
def test_a_numbered_controller_is_not_down_while_the_one_before_serves(old_down_for, expected):
    old = instance("old", of(CONTROLLER, "db-7"), down_for=old_down_for)
    assert outcome(finding_of("workload-unavailable", old, *instances(of(CONTROLLER, "db-8")), name="db-8")) == expected


def test_the_outage_keeps_the_plain_kind_joins_its_pods_and_quotes_the_owner():
    found = findings_in(snapshot_of(*LIVE_NODE, *instances(), database(status={"phase": "Not enough disk space"})))
    outage, crash = found["workload-unavailable", "db"], found["container-failing", "db-0"]
    assert (outage.kind, crash.workload_kind, crash.group) == ("Cluster", "Cluster", outage.group)
    assert "Not enough disk space" in " ".join(outage.evidence)


@pytest.mark.parametrize(
    ("after", "ending"),
    [
        (instances(up=3, down=0), Ending.RECOVERED),
        ([*instances(), database(spec={"instances": 0})], Ending.SCALED_TO_ZERO),
        ([*instances(), database(spec={"suspend": True})], Ending.SUSPENDED),
        ([database(spec={"instances": 0})], Ending.SCALED_TO_ZERO),
        ([database(spec={"suspend": True})], Ending.SUSPENDED),
        ([custom(DATABASE, "another")], Ending.DELETED),
        ([database()], Ending.UNCONFIRMED),
        ([*instances(), database(metadata={"deletionTimestamp": ago(5)})], Ending.DELETED),
        ([], Ending.UNCONFIRMED),
    ],
)
def test_how_an_owners_outage_ends(after, ending):
    outage = finding_of("workload-unavailable", *instances(), name="db")
    snapshot = snapshot_of(*LIVE_NODE, *after)
    snapshot.findings = FindingIndex([outage])
    diagnosis = diagnose(snapshot, NOW, Policy())
    assert outage.id not in {each.id for each in diagnosis.findings}
    assert diagnosis.endings.get(outage.id, Ending.RECOVERED) is ending


@pytest.mark.parametrize(
    ("left", "seconds", "ending"),
    [([], 119, None), ([], 120, Ending.DELETED), ([manifest("Service", "db", "shop", metadata=OF_DB)], 120, None)],
)
def test_an_owner_that_is_not_read_is_deleted_once_nothing_of_it_has_come_back(left, seconds, ending):
    outage = finding_of("workload-unavailable", *instances(), name="db")
    snapshot = snapshot_of(*LIVE_NODE, *left)
    snapshot.unconfirmed = {outage.id: (outage, NOW - timedelta(seconds=seconds))}
    assert diagnose(snapshot, NOW, Policy()).settled.get(outage.id) is ending


def canary(**pods):
    stable = replica_set_of(OF_ROLLOUT, "db-a", 1, up=3)
    return *stable, *replica_set_of(OF_ROLLOUT, "db-b", 2, image="app:2", age=600, **pods)


def test_a_bad_canary_names_what_changed_and_offers_no_kubectl_rollout():
    found = findings_in(snapshot_of(*LIVE_NODE, *canary(down=1)))
    rollout = found["rollout-failing", "db"]
    assert found["container-failing", "db-b-0"].caused_by == rollout.id
    assert rollout.summary.endswith("changed: image")
    assert "describe rollout.argoproj.io db" in rollout.remedy
    assert "rollout undo" not in rollout.remedy


def test_a_paused_canary_is_silent():
    paused = custom(ROLLOUT, "db", spec={"replicas": 4}, status={"phase": "Paused"})
    assert not [f for f in findings_in(snapshot_of(*LIVE_NODE, *canary(up=1), paused)).values() if f.severity.is_alarm]
