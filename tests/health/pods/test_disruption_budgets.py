import pytest

from health.pods.disruption_budgets import BudgetIndex
from tests.support.builders import ago, condition, next_poll, node, owned_by, pod, snapshot_of, typed
from tests.support.node_builders import budget, cordoned, finding_on, judged, outcome, watched

LABELS = {"labels": {"app": "web", "tier": "front"}}
WEB = pod(metadata=LABELS)
UNREADY = pod(metadata=LABELS, status={"conditions": [condition("Ready", "False")]})
BY_EXPRESSION = {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}

EVICTIONS = {
    "no budget": (WEB, [], 0, []),
    "room for one": (WEB, [budget(allowed=1)], 0, []),
    "that room is used": (WEB, [budget(allowed=1)], 1, ["web"]),
    "no room": (WEB, [budget()], 0, ["web"]),
    "another namespace": (WEB, [budget(namespace="db")], 0, []),
    "other labels": (WEB, [budget(selector={"matchLabels": {"app": "web", "tier": "back"}})], 0, []),
    "an expression": (WEB, [budget(selector=BY_EXPRESSION)], 0, ["web"]),
    "an empty selector": (WEB, [budget(selector={})], 0, ["web"]),
    "no selector": (WEB, [budget() | {"spec": {}}], 0, []),
    "two budgets with room": (WEB, [budget("b", allowed=5), budget("a", allowed=5)], 0, ["a", "b"]),
    "pending": (pod(metadata=LABELS, status={"phase": "Pending"}), [budget("a"), budget("b")], 0, []),
    "finished": (pod(metadata=LABELS, status={"phase": "Failed"}), [budget()], 0, []),
    "terminating": (pod(metadata=LABELS | {"deletionTimestamp": ago(0)}), [budget()], 0, []),
    "unready, budget met": (UNREADY, [budget(healthy=2, required=2)], 0, []),
    "unready, budget not met": (UNREADY, [budget(healthy=1, required=2)], 0, ["web"]),
    "unready, nothing required": (UNREADY, [budget(healthy=0, required=0)], 0, ["web"]),
    "unready, always allowed": (UNREADY, [budget(healthy=0, unhealthyPodEvictionPolicy="AlwaysAllow")], 0, []),
    "ready, always allowed": (WEB, [budget(unhealthyPodEvictionPolicy="AlwaysAllow")], 0, ["web"]),
}


@pytest.mark.parametrize(("item", "budgets", "evicted", "expected"), EVICTIONS.values(), ids=EVICTIONS)
def test_budgets_refuse_as_the_eviction_api_does(item, budgets, evicted, expected):
    snapshot, victim, already = snapshot_of(*budgets), typed(item), {"shop/web": evicted}

    refusing = BudgetIndex(snapshot).refusing(victim, already)

    assert [each.name for each in refusing] == expected


KRUISE = {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "DaemonSet", "name": "d", "controller": True}
CUSTOM_DAEMON = pod(metadata=LABELS | {"ownerReferences": [KRUISE]})
DRAINS = {
    "not cordoned": ([node(), WEB, budget()], None),
    "the budget has room": ([node(spec=cordoned(60)), WEB, budget(allowed=1)], None),
    "a DaemonSet's pod": ([node(spec=cordoned(60)), pod(metadata=LABELS | owned_by("DaemonSet", "d")), budget()], None),
    "a custom DaemonSet's pod": ([node(spec=cordoned(60)), CUSTOM_DAEMON, budget()], "disruption-budget info"),
    "for 15 min": ([node(spec=cordoned(900)), WEB, budget()], "disruption-budget info"),
    "for longer": ([node(spec=cordoned(901)), WEB, budget()], "disruption-budget warning"),
    "since nobody knows when": ([node(spec={"unschedulable": True}), WEB, budget()], "disruption-budget info"),
}


@pytest.mark.parametrize(("items", "expected"), DRAINS.values(), ids=DRAINS)
def test_a_drain_is_blocked_when_a_cordoned_nodes_pod_is_refused(items, expected):
    assert judged("drain-blocked", *items) == expected


def tainted(key):
    return {"taints": [{"key": key, "effect": "NoSchedule"}]}


UNCORDONS = {
    "cordoned": (cordoned(60), True),
    "Karpenter is removing it": (tainted("karpenter.sh/disrupted"), False),
    "the cluster autoscaler is": (tainted("ToBeDeletedByClusterAutoscaler"), False),
    "and has cordoned it too": (cordoned(60) | tainted("ToBeDeletedByClusterAutoscaler"), False),
}


@pytest.mark.parametrize(("spec", "is_offered"), UNCORDONS.values(), ids=UNCORDONS)
def test_uncordoning_is_offered_only_where_it_would_call_the_drain_off(spec, is_offered):
    assert ("uncordon" in finding_on("drain-blocked", node(spec=spec), WEB, budget()).remedy) == is_offered


def test_a_budget_that_can_never_allow_it_is_called_out():
    finding = finding_on("drain-blocked", node(spec=cordoned(60)), WEB, budget())

    assert "waiting will not help" in finding.evidence[-1]


def test_a_watched_drain_is_timed_from_the_refusal_not_the_cordon():
    snapshot, draining = watched(node()), node(spec=cordoned(-10))
    next_poll(snapshot, draining, WEB, budget(allowed=1), seconds=10)

    seen = [outcome(next_poll(snapshot, draining, WEB, budget(), seconds=at), "drain-blocked") for at in (2000, 2901)]

    assert seen == ["disruption-budget info", "disruption-budget warning"]
