import pytest

from health.engine.context import Context
from health.pods.siblings import siblings_of
from health.policy import Policy
from tests.support.builders import NOW, ago, condition, snapshot_of
from tests.support.pod_builders import cases
from tests.support.shared_cause_builders import crashing, nodes, replica

SILENT = {"status": {"conditions": [condition("Ready", "Unknown")]}}
OTHERS = {
    "a healthy replica": (replica("cart", "w2"), True),
    "of another workload": (replica("orders", "w2"), False),
    "of another revision": (replica("cart", "w2", metadata={"labels": {"controller-revision-hash": "old"}}), False),
    "terminating": (replica("cart", "w2", metadata={"deletionTimestamp": ago(5)}), False),
    "still marked Ready on a silent node": (replica("cart", "w3"), False),
}


def siblings_among(*pods):
    snapshot = snapshot_of(*nodes(w3=SILENT), *pods)
    return siblings_of(snapshot.pods["shop/cart-w1"], Context(snapshot, NOW, Policy()))


@pytest.mark.parametrize(("other", "counts"), **cases(OTHERS))
def test_which_pod_shows_that_a_failing_pods_settings_work(other, counts):
    siblings = siblings_among(crashing("cart", "w1"), other)

    assert siblings.one_is_steady is counts
    assert siblings.healthy == ({"w2": 1} if counts else {})


def test_static_pods_are_not_siblings():
    assert siblings_among(crashing("cart", "w1", kind="Node"), replica("cart", "w2", kind="Node")).pods == []
