"""`kubevitals/tier` decides how soon a workload with no replica is critical, and whether it ever is."""

import pytest

from health.findings import Severity
from tests.support.builders import ago, condition, findings_in, manifest, merged, node, owned_by, snapshot_of
from tests.support.cluster_part_builders import workload
from tests.support.node_builders import policy_with
from tests.support.pod_builders import DEAD_NODE, LIVE_NODE, deployment, terminating
from tests.support.shared_cause_builders import dns
from tests.support.teams import namespace

RULE = "workload-unavailable"


def tiered(item, tier, where="annotations"):
    return merged(item, {"metadata": {where: {"kubevitals/tier": tier}}})


def down(seconds, priority_class="", **fields):
    spec = {"template": {"spec": {"priorityClassName": priority_class}}}
    return merged(deployment(spec=spec, status={"conditions": [condition("Available", "False", seconds)]})[0], fields)


def finding_among(*items, policy=None):
    found = findings_in(snapshot_of(*items), policy=policy)
    return next((each for each in found.values() if each.rule == RULE), None)


def drained(subject):
    _, its_pod = workload()
    return [subject, terminating(its_pod, -20), node(spec={"unschedulable": True}), LIVE_NODE[1]]


CASES = {
    "standard, at first": ([down(5)], None),
    "critical by annotation": ([tiered(down(5), "critical")], "critical"),
    "critical by label": ([tiered(down(5), "critical", "labels")], "critical"),
    "critical in capitals": ([tiered(down(5), "Critical")], "critical"),
    "critical by its Namespace": ([down(5), namespace("shop", tier="critical")], "critical"),
    "its own beats its Namespace's": ([tiered(down(5), "standard"), namespace("shop", tier="critical")], None),
    "another Namespace's": ([down(5), namespace("other", tier="critical")], None),
    "a cluster-critical priority": ([down(5, "system-cluster-critical")], "critical"),
    "a node-critical priority": ([down(5, "system-node-critical")], "critical"),
    "any other priority": ([down(5, "business-critical")], None),
    "a priority, but declared standard": ([tiered(down(5, "system-node-critical"), "standard")], None),
    "the cluster's DNS": ([dns(down_for=5)], "critical"),
    "a DNS for which another serves": ([dns(down_for=5), dns(2, name="kube-dns")], None),
    "critical, with a replica left": (
        [tiered(down(5, spec={"replicas": 2}, status={"availableReplicas": 1}), "critical")],
        None,
    ),
    "critical, scaled to zero": ([tiered(down(5, spec={"replicas": 0}), "critical")], None),
    "critical, in its first rollout": ([tiered(down(20, metadata={"creationTimestamp": ago(20)}), "critical")], None),
    "critical, drained": (drained(tiered(down(10), "critical")), "critical"),
    "an add-on, drained": (drained(down(10, "system-cluster-critical")), "info"),
    "low, after an hour": ([tiered(down(3600), "low")], "warning"),
    "low by its Namespace": ([down(3600), namespace("shop", tier="low")], "warning"),
    "low, at first": ([tiered(down(5), "low")], None),
    "no tier that exists": ([tiered(down(3600), "gold")], "critical"),
}


@pytest.mark.parametrize(("items", "severity"), CASES.values(), ids=CASES)
def test_the_severity_of_an_outage(items, severity):
    finding = finding_among(*items)

    assert (finding and finding.severity) == severity


def test_a_tier_that_does_not_exist_is_pointed_out():
    assert "kubevitals/tier is gold, which is ignored" in " ".join(finding_among(tiered(down(90), "gold")).evidence)


def test_low_holds_against_a_rules_configured_severity():
    policy = policy_with(RULE, severity=Severity.CRITICAL)

    assert finding_among(tiered(down(90), "low"), policy=policy).severity == "warning"


@pytest.mark.parametrize(("tier", "severity"), [("standard", "critical"), ("low", "warning")])
def test_low_covers_its_pods_but_not_their_node(tier, severity):
    stateful = tiered(manifest("StatefulSet", "web", "shop"), tier)
    stuck = terminating(merged(workload(kind="StatefulSet")[1], {"metadata": owned_by("StatefulSet", "web")}), 600)
    stuck["metadata"]["name"] = "web-0"

    found = findings_in(snapshot_of(stateful, stuck, *DEAD_NODE))

    by_rule = {each.rule: each.severity for each in found.values()}
    assert (by_rule["pod-stuck-terminating"], by_rule["node-down"]) == (severity, "critical")
