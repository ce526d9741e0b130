import pytest

from health.nodes.pools import pool_of
from health.nodes.reservations import expected_reservation, reserved_on
from health.policy import Formula, Policy, Scope, Tier
from health.usage.readings import KubeletConfig, NodeReadings
from health.util.quantity import GIB, MIB
from tests.support.builders import condition, event, findings_in, merged, node, snapshot_of, typed
from tests.support.node_builders import finding_on, judged

RULE = "node-underreserved"
GKE = {"cloud.google.com/gke-nodepool": "general"}
EKS = {"eks.amazonaws.com/nodegroup": "general"}
AKS = {"kubernetes.azure.com/agentpool": "general"}
OPENSHIFT = {"node.openshift.io/os_id": "rhcos"}


def machine(labels, minor=34, **capacity):
    status = {"capacity": capacity, "nodeInfo": {"kubeletVersion": f"v1.{minor}.0"}}
    return node(metadata={"labels": labels}, status=status)


def keeping(cpu, memory_mib, labels=None):
    allocatable = {"cpu": f"{4000 - cpu}m", "memory": f"{16384 - memory_mib}Mi"}
    return merged(machine(labels or {}), {"status": {"allocatable": allocatable}})


FORMULAS = {
    "GKE": (machine(GKE), "GKE", 80, 2662),
    "GKE, tiny": (machine(GKE, cpu="1", memory="600Mi"), "GKE", 60, 255),
    "GKE, huge": (machine(GKE, cpu="64", memory="256Gi"), "GKE", 230, 12165),
    "EKS": (machine(EKS, pods="58"), "EKS", 80, 893),
    "AKS 1.28": (machine(AKS, 28), "AKS", 140, 2662),
    "AKS 1.29": (machine(AKS, 29, pods="30"), "AKS", 140, 620),
    "AKS, capped": (machine(AKS, cpu="2", memory="8Gi", pods="250"), "AKS", 100, 2048),
    "OpenShift 4.15": (machine(OPENSHIFT, 28), "OpenShift", 80, 3072),
    "OpenShift 4.20": (machine(OPENSHIFT, 33), "OpenShift", 500, 3072),
    "OpenShift 4.21": (machine(OPENSHIFT), "OpenShift", 500, 1024),
    "OpenShift, 64 cores": (machine(OPENSHIFT, cpu="64"), "OpenShift", 816, 1024),
    "unrecognised": (machine({}), "lowest vendor", 80, 1024),
}


@pytest.mark.parametrize(("item", "formula", "cpu", "memory_mib"), FORMULAS.values(), ids=FORMULAS)
def test_each_platform_has_its_formula(item, formula, cpu, memory_mib):
    expected = expected_reservation(typed(item), Policy())

    assert (expected.formula, expected.amounts["cpu"]) == (formula, cpu)
    assert round(expected.amounts["memory"] / MIB) == memory_mib


def test_the_users_tiers_replace_the_platforms_for_that_resource():
    formula = Formula(base="1Gi", per_pod="1Mi", tiers=(Tier(50, "2Gi"), Tier(25)))

    expected = expected_reservation(typed(machine(GKE)), Policy(Scope(reservations={"memory": formula})))

    assert expected.formula == "configured and GKE"
    assert (expected.amounts["memory"], expected.amounts["cpu"]) == (GIB + 110 * MIB + GIB + 14 * GIB // 4, 80)


def test_huge_pages_are_no_reservation():
    assert reserved_on(typed(machine({}, **{"hugepages-2Mi": "3Gi"}))) == {"cpu": 500, "memory": GIB}


@pytest.mark.parametrize(
    ("labels", "pool"),
    [
        (GKE | {"node.kubernetes.io/instance-type": "e2"}, "general"),
        ({"node.kubernetes.io/instance-type": "e2"}, "e2"),
        ({"node-role.kubernetes.io/worker": ""}, "worker"),
        ({}, "default"),
    ],
)
def test_a_pool_falls_back_to_machine_type_and_role(labels, pool):
    assert pool_of(typed(machine(labels))) == pool


def stock(labels, pods, memory, allocatable_memory, cpu="3920m"):
    """Capacity is below the nominal 16 GiB, on which the platform bases its reservation."""
    allocatable = {"cpu": cpu, "memory": allocatable_memory}
    return merged(machine(labels, pods=pods, memory=memory), {"status": {"allocatable": allocatable}})


def with_disk(allocatable):
    disk = {"capacity": {"ephemeral-storage": "100Gi"}, "allocatable": {"ephemeral-storage": allocatable}}
    return merged(keeping(80, 2762, GKE), {"status": disk})


CASES = {
    "only the eviction threshold": ([keeping(0, 100)], "none info"),
    "a little memory": ([keeping(0, 200)], "below-formula info"),
    "a little cpu": ([keeping(10, 100)], "below-formula info"),
    "within a tenth": ([keeping(72, 922)], None),
    "memory just short": ([keeping(80, 921)], "below-formula info"),
    "cpu just short": ([keeping(71, 1024)], "below-formula info"),
    "enough elsewhere, not on GKE": ([keeping(80, 1124, GKE)], "below-formula info"),
    "stock GKE": ([stock(GKE, "110", "16000Mi", "13238Mi")], None),
    "stock EKS": ([stock(EKS, "58", "15700Mi", "14707Mi")], None),
    "stock AKS": ([stock(AKS, "30", "16000Mi", "15250Mi", "3860m")], None),
    "stock disk": ([with_disk("49Gi")], None),
    "too little disk": ([with_disk("90Gi")], "below-formula info"),
    "Fargate": ([keeping(0, 0, {"eks.amazonaws.com/compute-type": "fargate"})], None),
    "no status": ([node() | {"status": {}}], None),
    "under pressure": (
        [merged(keeping(0, 100), {"status": {"conditions": [condition("MemoryPressure")]}})],
        "none warning",
    ),
    "system OOM a day ago": ([keeping(0, 200), event(node(), "SystemOOM", age=86400)], "below-formula warning"),
    "system OOM longer ago": ([keeping(0, 200), event(node(), "SystemOOM", age=86401)], "below-formula info"),
}


@pytest.mark.parametrize(("items", "expected"), CASES.values(), ids=CASES)
def test_a_node_is_underreserved_below_its_formula(items, expected):
    assert judged(RULE, *items) == expected


def test_the_remedy_gives_the_setting_for_this_size():
    finding = finding_on(RULE, keeping(0, 100, GKE))

    assert "kubeReserved: {cpu: 80m, memory: 2663Mi}" in finding.remedy
    assert finding.facts.group_key == "general"


def test_the_kubelets_configuration_tells_a_threshold_from_a_reservation():
    snapshot = snapshot_of(keeping(0, 500))
    snapshot.readings["worker-1"] = NodeReadings(config=KubeletConfig(eviction_hard={"memory.available": "500Mi"}))

    finding = findings_in(snapshot)[RULE, "worker-1"]

    assert finding.cause == "none"
    assert "The kubelet's configuration (configz) reserves nothing." in finding.evidence
