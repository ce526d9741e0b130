import pytest

from health.dependencies import denied_calls
from tests.support.builders import ago, manifest, merged
from tests.support.call_builders import app, born, causes, crashing, database, diagnosed, env, unready, well
from tests.support.pod_builders import cases

TIMED_OUT = "dial tcp db.data:5432: i/o timeout"
SHOP = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}}
CART = {"podSelector": {"matchLabels": {"app": "cart"}}}
DNS = {"ports": [{"port": 53, "protocol": "UDP"}]}
COREDNS = app("kube-system/coredns", well())
NAMESPACES = [manifest("Namespace", name, metadata={"labels": {"team": name}}) for name in ("shop", "data")]


def policy(namespace, age=600, name="wall", **spec):
    types = [direction.title() for direction in ("ingress", "egress") if direction in spec]
    own = {"podSelector": {}, "policyTypes": types} | spec
    return manifest("NetworkPolicy", name, namespace, metadata={"creationTimestamp": ago(age)}, spec=own)


def letting_in(*peers, **rule):
    return policy("data", ingress=[{"from": list(peers), **rule}])


def blocked(pod, *items):
    caller = app("shop/cart", pod, container=env(DB_HOST="db.data"))
    findings = diagnosed(*database(well()), *caller, *COREDNS, *items)
    found = findings.get(("policy-blocking", "wall"))
    assert causes(findings) == ["wall cart" if found else "cart"]
    return found and f"{found.cause} {found.certainty}"


POLICIES = {
    "denies all": ([policy("data", ingress=[])], "ingress shown"),
    "has no types, and so denies ingress": ([policy("data")], "ingress shown"),
    "selects other pods": ([policy("data", ingress=[], podSelector={"matchLabels": {"app": "x"}})], None),
    "limits only the callee's egress": ([policy("data", egress=[])], None),
    "lets everyone in": ([policy("data", ingress=[{}])], None),
    "lets the namespace in": ([letting_in(SHOP)], None),
    "lets such pods of its own namespace in": ([letting_in(CART)], "ingress shown"),
    "lets such pods of that namespace in": ([letting_in(SHOP | CART)], None),
    "lets other pods of it in": ([letting_in(SHOP | {"podSelector": {"matchLabels": {"app": "x"}}})], "ingress shown"),
    "wants a label that the namespace lacks": (
        [letting_in({"namespaceSelector": {"matchLabels": {"team": "pay"}}}), *NAMESPACES],
        "ingress shown",
    ),
    "wants a label, and namespaces are not read": (
        [letting_in({"namespaceSelector": {"matchLabels": {"a": "b"}}})],
        None,
    ),
    "wants a name and a label, and namespaces are not read": (
        [letting_in({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "pay", "team": "b"}}})],
        None,
    ),
    "lets a block of addresses in": ([letting_in({"ipBlock": {"cidr": "10.0.0.0/8"}})], None),
    "opens another port": ([letting_in(SHOP, ports=[{"port": 80}])], "ingress shown"),
    "opens it for UDP": ([letting_in(SHOP, ports=[{"port": 5432, "protocol": "UDP"}])], "ingress shown"),
    "opens a range": ([letting_in(SHOP, ports=[{"port": 5000, "endPort": 5432}])], None),
    "another policy allows it": ([policy("data", ingress=[]), policy("data", name="door", ingress=[{}])], None),
    "lets only DNS out": ([policy("shop", egress=[DNS])], "egress shown"),
    "lets the call out too": ([policy("shop", egress=[DNS, {"to": [{"namespaceSelector": {}}]}])], None),
    "came after the failure": ([policy("data", 500, ingress=[])], None),
    "is old, and the pod ran well under it": ([policy("data", 9000, ingress=[])], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(POLICIES))
def test_a_policy_blocks_by_the_rules_of_its_api(items, expected):
    assert blocked(crashing(590, TIMED_OUT), *items) == expected


WALL, OLD_WALL, NO_WAY_OUT = policy("data", ingress=[]), policy("data", 9000, ingress=[]), policy("shop", egress=[])
OUTSIDE = crashing(590, "dial tcp 203.0.113.9:443: i/o timeout")
CALLERS = {
    "not ready since": (unready(590), WALL, "ingress likely"),
    "a new pod that names the call": (born(590, crashing(590, TIMED_OUT)), OLD_WALL, "ingress shown"),
    "a new pod that says nothing": (born(590, crashing(590)), OLD_WALL, None),
    "another error": (crashing(590, "panic: no column"), WALL, None),
    "a lookup that times out": (crashing(590, "lookup db.data: i/o timeout"), NO_WAY_OUT, "dns shown"),
    "a lookup that is answered": (crashing(590, "lookup x.example.com: no such host"), NO_WAY_OUT, None),
    "an outside address": (OUTSIDE, policy("shop", egress=[DNS]), "egress shown"),
    "an outside address in a block": (
        OUTSIDE,
        policy("shop", egress=[{"to": [{"ipBlock": {"cidr": "203.0.113.0/24"}}]}]),
        None,
    ),
}


@pytest.mark.parametrize(("pod", "item", "expected"), **cases(CALLERS))
def test_the_error_or_the_timing_must_point_at_it_too(pod, item, expected):
    assert blocked(pod, item) == expected


def test_a_policy_that_denies_a_healthy_pods_call_is_no_finding():
    assert causes(diagnosed(*database(well()), *app("shop/cart", well(), container=env(DB="db.data")), WALL)) == []


@pytest.mark.parametrize("on_the_node", ["first", "second"])
def test_a_pod_on_its_nodes_network_is_told_from_its_twin(on_the_node):
    twins = [
        merged(crashing(590, TIMED_OUT), {"metadata": {"name": name}, "spec": {"hostNetwork": name == on_the_node}})
        for name in ("first", "second")
    ]

    findings = diagnosed(*database(well()), *twins, WALL)

    assert [name for name in ("first", "second") if not findings["container-failing", name].caused_by] == [on_the_node]


def test_policies_are_tried_once_for_replicas_that_log_the_same_error_at_their_own_times(monkeypatch):
    tried = []
    monkeypatch.setattr(denied_calls, "denial_between", lambda pod, *rest: tried.append(pod.name))
    pods = [crashing(200, f"starting on pod {number}\n03:15:0{number} {TIMED_OUT}") for number in range(5)]
    diagnosed(*database(well()), *app("shop/cart", *pods), policy("data", ingress=[]))
    assert len(set(tried)) == 1
