"""A root says which workloads are down or short."""

import pytest

from tests.support.builders import (
    NOW,
    condition,
    findings_in,
    lease,
    manifest,
    next_poll,
    node,
    owned_by,
    pod,
    snapshot_of,
)
from tests.support.node_builders import lease_at

CAVEAT = " Pods on silent nodes are counted as lost."


def workload(name, *nodes, kind="StatefulSet", available=None):
    count = len(nodes) if available is None else available
    status = {"availableReplicas": count, "numberAvailable": count, "desiredNumberScheduled": len(nodes)}
    marked = {"conditions": [condition("Ready", "False", 5)]} if available == 0 else {}
    pods = [pod(f"{name}-{n}", node=on, metadata=owned_by(kind, name), status=marked) for n, on in enumerate(nodes)]
    return [manifest(kind, name, "shop", spec={"replicas": len(nodes)}, status=status), *pods]


NODES = [node("dead"), lease("dead", age=35), node("live"), lease("live"), node("spare"), lease("spare")]
CASES = {
    "down before short": (
        [*workload("api", "dead", "live", "live"), *workload("db", "dead"), *workload("other", "live")],
        "Down: StatefulSet shop/db (0 of 1). Short of replicas: StatefulSet shop/api (2 of 3)." + CAVEAT,
    ),
    "the shortest first": (
        [*workload("api", "dead", "live", "live"), *workload("web", "dead", "dead", "live")],
        "Short of replicas: StatefulSet shop/web (1 of 3), StatefulSet shop/api (2 of 3)." + CAVEAT,
    ),
    "as Kubernetes counts it too": (workload("db", "dead", available=0), "Down: StatefulSet shop/db (0 of 1)."),
    "too many to name": (
        [item for name in "abcdefg" for item in workload(name, "dead", available=0)],
        "Down: " + ", ".join(f"StatefulSet shop/{name} (0 of 1)" for name in "abcde") + " and 2 more.",
    ),
    "already replaced": (
        [*workload("db", "live"), pod("db-old", node="dead", metadata=owned_by("StatefulSet", "db"))],
        "StatefulSet shop/db (1 of 1) still has all its replicas.",
    ),
    "a DaemonSet serves only that node": (workload("agent", "dead", "live", kind="DaemonSet"), None),
}


@pytest.mark.parametrize(("items", "expected"), CASES.values(), ids=CASES)
def test_a_dead_node_gives_its_impact_first(items, expected):
    root = findings_in(snapshot_of(*NODES, *items))["node-down", "dead"]

    assert (root.evidence[0] if root.facts.has_impact else None) == expected
    assert (root.evidence[0] == expected) is bool(expected)


def test_the_impact_follows_the_workloads():
    snapshot = snapshot_of(*NODES, *workload("db", "dead", "live"))
    before = findings_in(snapshot)["node-down", "dead"]
    nodes = [node("dead"), node("live"), node("spare"), lease("dead", 35, now=NOW), lease_at(10, "live")]

    after = next_poll(snapshot, *nodes, lease_at(10, "spare"), *workload("db", "dead", available=0), seconds=10)

    assert before.evidence[0].startswith("Short of replicas: StatefulSet shop/db (1 of 2)")
    assert [line for line in after["node-down", "dead"].evidence if "StatefulSet" in line] == [
        "Down: StatefulSet shop/db (0 of 1)."
    ]
