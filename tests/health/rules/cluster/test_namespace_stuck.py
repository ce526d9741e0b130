import pytest

from health.engine.diagnosis import diagnose
from health.policy import Policy
from tests.support.builders import NOW, condition, findings_in, manifest, pod, snapshot_of
from tests.support.cluster_part_builders import deleted_namespace, discovery_failure
from tests.support.pod_builders import LIVE_NODE, cases, finding_of, outcome, terminating

RULE = "namespace-stuck"


def left(age, what="pods."):
    said = f"Some resources are remaining: {what} has 2 resource instances"
    return condition("NamespaceContentRemaining", "True", age, message=said)


def held(age, name="db.example/backup"):
    said = f"Some content in the namespace has finalizers remaining: {name} in 1 resource instances"
    return condition("NamespaceFinalizersRemaining", "True", age, message=said)


def failure(age, said):
    return condition(
        "NamespaceDeletionContentFailure", "True", age, message=f"Failed to delete all resource types: {said}"
    )


OUTCOMES = {
    "in use": ([manifest("Namespace", "old")], None),
    "just deleted": ([deleted_namespace(30, discovery_failure(30))], None),
    "no discovery for 5 minutes": ([deleted_namespace(300, discovery_failure(300))], "discovery info"),
    "no discovery for longer": ([deleted_namespace(301, discovery_failure(301))], "discovery warning"),
    "a finalizer": ([deleted_namespace(301, held(301))], "finalizers warning"),
    "a finalizer, long before the API failed": (
        [deleted_namespace(9000, discovery_failure(400), held(9000))],
        "finalizers warning",
    ),
    "its own finalizer": ([deleted_namespace(301, finalizers=["example.com/auth"])], "finalizers warning"),
    "a refused delete": ([deleted_namespace(301, failure(301, "conversion webhook failed"))], "content warning"),
    "a wait worded as a failure": ([deleted_namespace(400, failure(400, "unexpected items still remain"))], None),
    "a failure beside that wait": (
        [deleted_namespace(400, failure(400, "2 remaining: conversion webhook failed, unexpected items still remain"))],
        "content warning",
    ),
    "deleted at no real time": ([deleted_namespace(0, deletionTimestamp="0001-01-01T00:00:00+14:00")], None),
    "claims that wait for pods": ([deleted_namespace(400, left(400), held(400, "kubernetes.io/pvc-protection"))], None),
    "slow for 15 minutes": ([deleted_namespace(900, left(900))], None),
    "slow for longer": ([deleted_namespace(901, left(901))], "content warning"),
    "a pod with an hour's grace": (
        [deleted_namespace(901, left(901)), terminating(pod(namespace="old"), -2700, grace=3600)],
        "content info",
    ),
}


@pytest.mark.parametrize(("items", "expected"), **cases(OUTCOMES))
def test_outcomes(items, expected):
    assert outcome(finding_of(RULE, *items, name="old")) == expected


@pytest.mark.parametrize(
    ("namespace", "conditions", "is_root"),
    [("old", [left(400)], True), ("shop", [left(1000)], False), ("old", [left(400), held(400)], False)],
)
def test_a_stuck_pod_is_its_root_if_it_waits_for_nothing_else(namespace, conditions, is_root):
    stuck = terminating(pod(namespace=namespace), 370)

    found = findings_in(snapshot_of(*LIVE_NODE, stuck, deleted_namespace(1000, *conditions)))

    assert (found[RULE, "old"].caused_by == found["pod-stuck-terminating", "web-1"].id) == is_root


def test_its_only_command_lists_what_is_left():
    finding = finding_of(RULE, deleted_namespace(400, left(400, "backups.db.example"), held(400)), name="old")

    assert "db.example/backup" in finding.summary
    assert finding.commands == ["kubectl --context prod -n old get backups.db.example"]


def test_its_going_is_its_recovery():
    snapshot = snapshot_of(*LIVE_NODE, deleted_namespace(400, held(400)))
    assert (RULE, "old") in findings_in(snapshot)
    snapshot.remove("Namespace", "old")

    assert diagnose(snapshot, NOW, Policy()).endings == {}
