"""`control-plane-stalled` and `reference-missing`, on both sides of their boundaries."""

import pytest

from tests.support.builders import ago, condition, findings_in, manifest, merged, next_poll, owned_by, pod, snapshot_of
from tests.support.pod_builders import cases, waiting
from tests.support.shared_cause_builders import incidents, nodes, starting


def found(*items):
    return findings_in(snapshot_of(*nodes(), *items))


def causes(findings, rule):
    return [each.cause for each in findings.values() if each.rule == rule]


def unscheduled(name, age, **spec):
    status = {"phase": "Pending", "conditions": [], "containerStatuses": []}
    return pod(name, node="", metadata={"creationTimestamp": ago(age)}, spec=spec, status=status)


def leader(component, age):
    spec = {"renewTime": ago(age), "leaseDurationSeconds": 15}
    return manifest("Lease", f"kube-{component}", "kube-system", spec=spec)


@pytest.mark.parametrize("component", ["scheduler", "controller-manager"])
@pytest.mark.parametrize(("age", "is_stalled"), [(50, False), (90, True)])
def test_a_leader_lease_that_falls_behind_the_nodes(component, age, is_stalled):
    assert causes(found(leader(component, age)), "control-plane-stalled") == [component] * is_stalled


@pytest.mark.parametrize(
    ("age", "spec", "is_stalled"),
    [
        (300, {}, True),
        (30, {}, False),
        (300, {"schedulerName": "volcano"}, False),
        (300, {"schedulingGates": [{"name": "later"}]}, False),
        (300, {"schedulingGroup": {"podGroupName": "train"}}, False),
        (300, {"workloadRef": {"name": "train", "podGroup": "workers"}}, False),
        (300, {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}, False),
    ],
)
def test_pods_that_no_scheduler_has_looked_at(age, spec, is_stalled):
    findings = found(*(unscheduled(f"web-{number}", age, **spec) for number in range(3)))

    assert causes(findings, "control-plane-stalled") == ["scheduler"] * is_stalled


def replicas_of(*workloads):
    return [
        merged(unscheduled(f"{name}-{n}", 400), {"metadata": owned_by("Job", name)}) for name in workloads for n in "ab"
    ]


IN_A_GROUP = unscheduled("train-a", 400, schedulingGroup={"podGroupName": "train"})
# The pods, the age of the scheduler's Lease, and the incidents.
UNANSWERED = {
    "a group, and a fresh Lease": ([IN_A_GROUP], 1, ["pod-pending train-a"]),
    "a group, and a stale Lease": ([IN_A_GROUP], 500, ["control-plane-stalled prod"]),
    "one workload, and a fresh Lease": (replicas_of("train"), 1, ["pod-pending train-a", "pod-pending train-b"]),
    "two workloads, and a fresh Lease": (replicas_of("train", "web"), 1, ["control-plane-stalled prod"]),
}


@pytest.mark.parametrize(("pods", "lease_age", "expected"), **cases(UNANSWERED))
def test_one_workload_does_not_outweigh_a_scheduler_that_renews_its_lease(pods, lease_age, expected):
    assert incidents(found(*pods, leader("scheduler", lease_age))) == expected


def test_a_pod_is_not_sent_to_look_for_a_scheduler_that_runs():
    findings = found(IN_A_GROUP, unscheduled("web", 400), leader("scheduler", 1))

    grouped, plain = findings["pod-pending", "train-a"], findings["pod-pending", "web"]
    assert (grouped.detail, "scheduling group train" in grouped.summary) == ("scheduling-group", True)
    assert "Check that the scheduler is running" not in grouped.remedy + plain.remedy


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ('secret "db" not found', "secret"),
        ('configmap "db" not found', "config-map"),
        ("couldn't find key password in Secret shop/db", "key"),
    ],
)
def test_what_several_workloads_lack_is_one_incident(message, cause):
    state = waiting("CreateContainerConfigError", message)
    findings = found(starting("cart", "w1", state=state), starting("orders", "w2", state=state))

    assert (causes(findings, "reference-missing"), incidents(findings)) == ([cause], ["reference-missing db"])


def test_a_secret_that_the_kubelet_could_not_fetch_is_not_called_missing():
    state = waiting("CreateContainerConfigError", "failed to sync secret cache: timed out waiting for the condition")

    assert causes(found(starting("cart", "w1", state=state)), "reference-missing") == []


@pytest.mark.parametrize("said", ['\u017fecret "a" not found', 'conf\u0131gmap "a" not found'])
def test_letters_that_only_fold_to_a_kind_do_not_stop_a_poll(said):
    snapshot = snapshot_of(*nodes())
    findings_in(snapshot)
    refused = {"conditions": [condition("PodScheduled", "False", 600, reason="Unschedulable", message=said)]}

    findings = next_poll(snapshot, *nodes(), merged(unscheduled("web-1", 600), {"status": refused}), seconds=1)

    assert ("pod-pending", "web-1") in findings
    assert causes(findings, "reference-missing") == []
