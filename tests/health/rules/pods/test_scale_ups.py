"""What `pod-pending` makes of an autoscaler's events."""

import pytest

from tests.support.builders import (
    ago,
    condition,
    event,
    findings_in,
    manifest,
    merged,
    next_poll,
    node,
    owned_by,
    pod,
    snapshot_of,
)
from tests.support.call_builders import app
from tests.support.pod_builders import LIVE_NODE, cases, finding_of, live_node_at, requesting, unscheduled

RULE = "pod-pending"
NO_LABEL = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."
GPU = unscheduled(900, NO_LABEL, spec={"nodeSelector": {"accelerator": "l4"}})
CROWDED = unscheduled(900, spec=requesting("2"))
BIG = pod("big", spec=requesting("2"))


def said(about, reason, message="", age=10, by="cluster-autoscaler"):
    return event(about, reason, message, age, source={"component": by, "host": ""})


def failed(why, about=GPU):
    message = f"Node scale up in zones a associated with this pod failed: {why}. Pod is at risk of not being scheduled."
    return said(about, "FailedScaleUp", message, age=200)


def refused(why, about=GPU):
    return said(
        about, "NotTriggerScaleUp", f"pod didn't trigger scale-up: {why}, 2 node(s) didn't match Pod's selector"
    )


def karpenter(why, about=GPU):
    return said(about, "FailedScheduling", f"Failed to schedule pod, {why}", by="karpenter")


PAUSE, FULL = "1 in backoff after failed scale-up", "1 max node group size reached"
NO_OFFER = "no instance type has the required offering"
DETAILS = {
    "on its way": ([GPU, said(GPU, "TriggeredScaleUp")], "node-coming"),
    "asked for 20 minutes ago": ([GPU, said(GPU, "TriggeredScaleUp", age=1200)], "node-coming"),
    "asked for longer ago": ([GPU, said(GPU, "TriggeredScaleUp", age=1201)], "scale-up-failing"),
    "a node came, and does not suit it": (
        [GPU, said(GPU, "TriggeredScaleUp", age=1201), node("new", metadata={"creationTimestamp": ago(1000)})],
        "node-selector",
    ),
    "nominated long ago": ([GPU, said(GPU, "Nominated", age=1201, by="karpenter")], "node-selector"),
    "nominated": ([GPU, said(GPU, "Nominated", by="karpenter")], "node-coming"),
    "quota": ([GPU, failed("GCE quota exceeded"), refused(PAUSE)], "cloud-quota"),
    "quota, and another try": ([GPU, failed("GCE quota exceeded"), said(GPU, "TriggeredScaleUp")], "cloud-quota"),
    "stock-out": ([GPU, failed("GCE out of resources")], "stock-out"),
    "another failure": ([GPU, failed("IP space exhausted")], "scale-up-failing"),
    "a pause after its try": ([GPU, said(GPU, "TriggeredScaleUp", age=200), refused(PAUSE)], "scale-up-failing"),
    "a pause of a group that it may not fit": ([GPU, refused(PAUSE)], "node-selector"),
    "a full group that it may not fit": ([GPU, refused(FULL)], "node-selector"),
    "no group fits": ([GPU, refused("1 Insufficient cpu")], "node-selector"),
    "full nodes at the maximum": ([CROWDED, BIG, refused(FULL, CROWDED)], "nodes-at-maximum"),
    "the cluster's limit": (
        [CROWDED, BIG, refused("1 max cluster cpu, memory limit reached", CROWDED)],
        "nodes-at-maximum",
    ),
    "too many volumes is no maximum": ([CROWDED, BIG, refused("1 node(s) exceed max volume count", CROWDED)], "cpu"),
    "Karpenter's limit": (
        [CROWDED, BIG, karpenter('all available instance types exceed limits for nodepool: "default"', CROWDED)],
        "nodes-at-maximum",
    ),
    "no offering after a try": ([GPU, said(GPU, "Nominated", age=200), karpenter(NO_OFFER)], "stock-out"),
    "no offering, ever": ([GPU, karpenter(NO_OFFER)], "node-selector"),
}


@pytest.mark.parametrize(("items", "detail"), **cases(DETAILS))
def test_the_selector_is_doubted_only_if_no_group_is_known_to_fit(items, detail):
    finding = finding_of(RULE, *items)

    assert finding.detail == detail
    assert ("Correct the node selector" in finding.remedy) == (detail == "node-selector")


def test_workloads_that_one_quota_holds_are_one_incident():
    def stateful_set(name, selector):
        metadata = {"name": f"{name}-0", "uid": name} | owned_by("StatefulSet", name)
        owner = manifest("StatefulSet", name, "shop", status={"conditions": [condition("Available", "False", 900)]})
        return owner, merged(GPU, {"metadata": metadata, "spec": {"nodeSelector": {"accelerator": selector}}})

    first, late, typo = stateful_set("first", "l4"), stateful_set("late", "l4"), stateful_set("typo", "14")
    events = [failed("GCE quota exceeded", first[1]), *(refused(PAUSE, each[1]) for each in (first, late, typo))]

    found = findings_in(snapshot_of(*LIVE_NODE, *first, *late, *typo, *events))

    together = {name for (_, name), each in found.items() if each.group == found[RULE, "first-0"].group}
    assert together == {"first", "first-0", "late", "late-0"}


def test_the_reason_outlasts_its_event():
    snapshot = snapshot_of(*LIVE_NODE, GPU, failed("GCE quota exceeded"))
    findings_in(snapshot)

    assert (
        next_poll(snapshot, *live_node_at(10), GPU, refused(PAUSE), seconds=10)[RULE, "web-1"].detail == "cloud-quota"
    )


def test_rollouts_that_one_quota_holds_are_one_incident():
    late = {"status": {"conditions": [condition("Progressing", "False", 200, reason="ProgressDeadlineExceeded")]}}
    items = []
    for name in ("first", "second"):
        deployment, *rest, waiting = app(f"shop/{name}", GPU, released=900, old=[pod()])
        items += [merged(deployment, late), *rest, waiting, failed("GCE quota exceeded", waiting)]

    found = findings_in(snapshot_of(*LIVE_NODE, *items))

    assert found["rollout-failing", "first"].group == found["rollout-failing", "second"].group
