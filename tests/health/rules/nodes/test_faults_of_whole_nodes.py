"""Many failures that are one node's, or one node version's."""

import pytest

from tests.support.builders import ago, event, findings_in, lease, owned_by, snapshot_of
from tests.support.node_builders import not_ready, tainted
from tests.support.pod_builders import cases, unscheduled
from tests.support.shared_cause_builders import NAMES, crashing, healthy, incidents, nodes, not_set_up, replica

RULE = "node-failing-pods"
NO_PLUGIN = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"


def found(*items):
    return findings_in(snapshot_of(*items))


def groups(findings):
    return len({each.group for each in findings.values() if each.severity.is_alarm})


def without_plugin(name, since=3000, joined=None):
    taint = tainted({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"})
    return not_ready(NO_PLUGIN, since, name, spec=taint, metadata={"creationTimestamp": ago(joined or since)}), lease(
        name
    )


def pending(workload):
    said = "0/1 nodes are available: 1 node(s) had untolerated taint(s)."
    return unscheduled(4000, said, f"{workload}-1", metadata=owned_by("ReplicaSet", workload))


def plugin(pod, on):
    return pod("calico-node", on, kind="DaemonSet", spec={"hostNetwork": True})


STRUCK = not_set_up(f"network is not ready: {NO_PLUGIN}", "w2", NAMES, reason="NetworkNotReady")
NETWORKS = {
    "a new cluster": ([*without_plugin("w1"), *without_plugin("w2", 900), pending("coredns")], ["node-down w1"]),
    "its plugin fails there alone": (
        [*nodes(1), *without_plugin("w2", 300, 9000), plugin(replica, "w1"), plugin(crashing, "w2"), *STRUCK],
        ["node-down w2"],
    ),
    "its plugin fails everywhere": (
        [*without_plugin("w1"), *without_plugin("w2"), plugin(crashing, "w1"), plugin(crashing, "w2"), *STRUCK],
        ["container-failing calico-node-w1", "container-failing calico-node-w2"],
    ),
    "it is Ready": ([*nodes(2), *STRUCK], [f"{RULE} w2"]),
}


@pytest.mark.parametrize(("items", "roots"), **cases(NETWORKS))
def test_no_network_plugin_is_one_incident(items, roots):
    findings = found(*items)

    assert (incidents(findings), groups(findings)) == (roots, 1)


def test_a_node_that_lost_its_network_long_ago_does_not_hide_the_next():
    assert groups(found(*without_plugin("w1", 5000, 9000), *without_plugin("w2", 100, 9000))) == 2


def static(*names):
    mirror = {"annotations": {"kubernetes.io/config.mirror": "x"}, **owned_by("Node", "w1")}
    return [crashing(name, "w1", metadata=mirror) for name in names]


def new_sandboxes(count):
    pods = [crashing(name, "w1") for name in NAMES]
    return [*pods, *(event(each, "SandboxChanged", "", 30, count=count, firstTimestamp=ago(900)) for each in pods)]


TOGETHER = {
    "three of the control plane": (static("etcd", "kube-apiserver", "kube-scheduler"), "control-plane"),
    "etcd and the API server": (static("etcd", "kube-apiserver"), "control-plane"),
    "on OpenShift": (static("kube-apiserver", "kube-controller-manager", "openshift-kube-scheduler"), "control-plane"),
    "the two that need a Lease": (static("kube-controller-manager", "kube-scheduler"), None),
    "other static pods": (static(*NAMES), None),
    "sandboxes killed three times": (new_sandboxes(3), "sandbox"),
    "twice": (new_sandboxes(2), None),
    "by reboots": ([*new_sandboxes(3), event(nodes(1)[0], "Rebooted", age=40)], None),
}


@pytest.mark.parametrize(("items", "cause"), **cases(TOGETHER))
def test_pods_that_fail_together_on_the_only_node(items, cause):
    findings = found(*nodes(1), *items)

    assert getattr(findings.get((RULE, "w1")), "cause", None) == cause
    assert (incidents(findings) == [f"{RULE} w1"]) == bool(cause)


def fleet(new=2, count=4, field="kernelVersion"):
    versions = {f"w{n}": {"status": {"nodeInfo": {field: "6.8" if n <= new else "5.15"}}} for n in range(1, count + 1)}
    return nodes(count, **versions)


def split(workload, bad, good, said=""):
    return [*(crashing(workload, f"w{n}", said=said) for n in bad), *(replica(workload, f"w{n}") for n in good)]


CGROUP = "Failed to create pod sandbox: unable to apply cgroup configuration"
VERSIONS = {
    **{
        field: ([*fleet(field=field), *split("cart", "12", "34")], True)
        for field in ("kernelVersion", "kubeletVersion", "containerRuntimeVersion", "osImage")
    },
    "a pod each of three": ([*fleet(), *split("a", "1", "3"), *split("b", "2", "4"), *split("c", "1", "4")], True),
    "many on each": ([*fleet(), *(pod for name in NAMES for pod in split(name, "12", "34"))], True),
    "with the nodes' own error": (
        [*fleet(), *not_set_up(CGROUP), *not_set_up(CGROUP, "w2"), *healthy("w3", "x")],
        True,
    ),
    "many on each, and one node to compare with": (
        [*fleet(count=3), *(pod for name in NAMES for pod in split(name, "12", "3"))],
        True,
    ),
    "a pod each of two": ([*fleet(), *split("a", "1", "3"), *split("b", "2", "4")], False),
    "one node": ([*fleet(new=1), *split("cart", "1", "234")], False),
    "one node to compare with": ([*fleet(count=3), *split("cart", "12", "3")], False),
    "well on a third of that version": ([*fleet(3, 5), *split("cart", "12", "345")], False),
    "failing on the other too": ([*fleet(2, 5), *split("cart", "123", "45")], False),
    "all alike": ([*fleet(new=4), *split("cart", "12", "34")], False),
    "its database is down": ([*fleet(), *split("cart", "12", "34", "dial tcp db:5432: connection refused")], False),
}


@pytest.mark.parametrize(("items", "follows"), **cases(VERSIONS))
def test_a_version_that_sets_the_failing_apart_is_said_first(items, follows):
    findings = found(*items)
    told = [each for each in findings.values() if each.summary.startswith("Pods fail only on nodes with ")]

    assert [each.name for each in told] == (["w1", "w2"] if follows else [])
    if follows:
        assert (incidents(findings), groups(findings)) == ([f"{RULE} w1", f"{RULE} w2"], 1)
        assert "6.8 (not 5.15)" in told[0].summary
        assert "cordon" not in told[0].remedy.lower()


@pytest.mark.parametrize(("age", "count"), [(330, 1), (3000, 2)])
def test_a_failing_control_plane_takes_in_what_began_about_then(age, count):
    assert groups(found(*nodes(1), *static("etcd", "kube-apiserver"), crashing("coredns", "w1", age))) == count
