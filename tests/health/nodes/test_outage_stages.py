import pytest

from health.nodes.leases import heartbeat_of
from health.nodes.outage_stages import Stage, outage_of
from tests.support.builders import NOW, ago, lease, node, owned_by, pod, typed
from tests.support.node_builders import CLOUD_TAINT, OUT_OF_SERVICE, tainted, unreachable

EVICTING = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "timeAdded": ago(0)}


def progress(item, age, *pods):
    return outage_of(typed(item), heartbeat_of(typed(lease(age=age))), [typed(each) for each in pods], NOW)


def tolerating(name, seconds):
    toleration = {"key": EVICTING["key"], "operator": "Exists", "tolerationSeconds": seconds}
    return pod(name, spec={"tolerations": [toleration]})


STAGES = {
    "fresh": (node(), 30, Stage.HEARTBEATING),
    "silent": (node(), 31, Stage.SILENT),
    "unknown": (unreachable(), 90, Stage.UNREACHABLE),
    "cloud taint": (unreachable(spec=tainted(CLOUD_TAINT)), 90, Stage.POWERED_OFF),
    "both taints": (unreachable(spec=tainted(OUT_OF_SERVICE, CLOUD_TAINT)), 90, Stage.OUT_OF_SERVICE),
    "tainted but running": (node(spec=tainted(OUT_OF_SERVICE)), 5, Stage.HEARTBEATING),
}


@pytest.mark.parametrize(("item", "age", "stage"), STAGES.values(), ids=STAGES)
def test_the_stage_is_the_furthest_that_holds(item, age, stage):
    assert progress(item, age).stage is stage


TAINTED = unreachable(spec=tainted(EVICTING))
NEXT_STEPS = {
    "50 s from 1.32": (node(), [], "unreachable at about 2030-01-01 12:00:15"),
    "40 s before": (node(status={"nodeInfo": {"kubeletVersion": "v1.31.0"}}), [], "at about 2030-01-01 12:00:05"),
    "taint held back": (unreachable(), [pod()], "No eviction is timed yet for its 1 pod"),
    "no toleration": (TAINTED, [pod()], "evicts 1 pod from it at 2030-01-01 12:00:00"),
    "two tolerations": (
        TAINTED,
        [tolerating("a", 300), tolerating("b", 20)],
        "between 2030-01-01 12:00:20 UTC and 2030-01-01 12:05:00 UTC",
    ),
    "for ever": (TAINTED, [tolerating("a", None), tolerating("b", 2**62)], "never evicts 2 pods"),
    "terminating": (TAINTED, [pod(metadata={"deletionTimestamp": ago(5)})], "1 pod will stay Terminating"),
    "stateful": (TAINTED, [pod("pg-0", metadata=owned_by("StatefulSet", "pg"))], "No StatefulSet replaces shop/pg-0"),
    "out of service": (unreachable(spec=tainted(OUT_OF_SERVICE)), [pod()], "force-deletes its pods"),
    "wrong effect": (unreachable(spec=tainted(OUT_OF_SERVICE | {"effect": "NoSchedule"})), [pod()], "not NoExecute"),
}


@pytest.mark.parametrize(("item", "pods", "expected"), NEXT_STEPS.values(), ids=NEXT_STEPS)
def test_it_says_what_kubernetes_does_next_and_when(item, pods, expected):
    assert expected in " ".join(step.plain for step in progress(item, 35, *pods).next_steps)


def test_nothing_is_in_store_for_a_healthy_node():
    assert progress(node(), 5, pod()).next_steps == []
