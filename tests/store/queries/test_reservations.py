import pytest

from health.util.quantity import GIB
from store.queries.reservations import chosen_shapes
from tests.support.builders import node, pod
from tests.support.fleet import requesting, viewpoint
from tests.support.stored import store_poll

pytestmark = pytest.mark.django_db


def test_nodes_of_one_shape_are_one_entry_and_those_that_fall_short_come_first():
    greedy = node("greedy", status={"allocatable": {"memory": "16Gi"}})
    virtual = node("virtual", metadata={"labels": {"type": "virtual-kubelet", "agentpool": "virtual"}})
    store_poll(node("a"), node("b"), greedy, virtual, pod(node="a", spec={"containers": requesting("1")}))

    short, enough = chosen_shapes(viewpoint(), {})

    assert (short.example_node, short.short, short.reserved["memory"]) == ("greedy", ["memory"], 0)
    assert (enough.nodes, enough.short, enough.reserved) == (2, [], {"cpu": 500, "memory": 4 * GIB})
    assert enough.requests["cpu"] == 500


def test_requests_are_unknown_while_pods_cannot_be_read():
    store_poll(node(), missing={"Pod": "forbidden"})

    assert chosen_shapes(viewpoint(), {})[0].requests == {}


def test_the_configured_formula_is_used(tmp_path, monkeypatch):
    store_poll(node())
    (tmp_path / "kubevitals.yaml").write_text("reservations: {memory: {base: 5Gi}}")
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "kubevitals.yaml"))

    (shape,) = chosen_shapes(viewpoint(), {})

    assert (shape.expected["memory"], shape.short) == (5 * GIB, ["memory"])
