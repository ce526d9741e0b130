from functools import partial

import pytest

from tests.support.builders import ago, condition, event, findings_in, manifest, next_poll, owned_by, snapshot_of
from tests.support.node_builders import tainted
from tests.support.pod_builders import cases, outcome, unscheduled, waiting
from tests.support.shared_cause_builders import NAMES, UNAVAILABLE, crashing, incidents, nodes, replica, starting

RULE = "same-error"
IMAGE = "registry.example/team/app:9"
CLOUD = "node.cloudprovider.kubernetes.io/uninitialized"


def found(*items):
    return findings_in(snapshot_of(*items))


def own(findings):
    return [finding for finding in findings.values() if finding.rule == RULE]


def unpulled(workload, error="not found", image=IMAGE, age=300, namespace="shop", on="w1"):
    return starting(workload, on, age, waiting("ErrImagePull", error), image, metadata={"namespace": namespace})


def refused(name, error, namespace="shop", age=300):
    failure = condition("ReplicaFailure", "True", age, reason="FailedCreate", message=error)
    return manifest("Deployment", name, namespace, spec={"replicas": 1}, status={"conditions": [failure]})


def denial(answer):
    return f'admission webhook "validate.kyverno.svc-fail" denied the request: {answer}'


def blocked(name, policy="require-owner", namespace="shop"):
    return refused(name, denial(f"resource Pod/{namespace}/{name}-x7k was blocked: {policy}: fails"), namespace)


RESTRICTED = 'pods "x" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true'
SHARED = {
    "one missing tag": ([unpulled("cart"), unpulled("orders")], "image warning"),
    "for under a minute": ([unpulled("cart", age=55), unpulled("orders", age=55)], "image info"),
    "one workload": ([unpulled("cart"), unpulled("cart", on="w2")], None),
    "two missing tags": ([unpulled("cart"), unpulled("orders", image=IMAGE + "1")], None),
    "one image, two errors": ([unpulled("cart"), unpulled("orders", "401 Unauthorized")], None),
    "its registry is down": ([unpulled(name, UNAVAILABLE) for name in NAMES], None),
    "the node's disk is full": ([unpulled(name, "no space left on device") for name in NAMES], None),
    "one exit code": ([crashing("cart", "w1"), crashing("orders", "w2")], None),
    "one policy": ([blocked("cart"), blocked("billing", namespace="pay")], "refusal warning"),
    "two policies of one webhook": ([blocked("cart"), blocked("orders", "no-latest-tag")], None),
    "one namespace's level": ([refused(name, RESTRICTED) for name in NAMES], "refusal warning"),
    "the levels of two": ([refused("cart", RESTRICTED), refused("billing", RESTRICTED, "pay")], None),
    "a quota": ([refused(name, "exceeded quota: compute, requested: pods=1") for name in NAMES], None),
    "a webhook that is down": ([refused(name, 'failed calling webhook "a.example": EOF') for name in NAMES], None),
    "like mistakes": ([refused(name, 'Pod "x" is invalid: spec.image: Required value') for name in NAMES], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(SHARED))
def test_cause_and_severity(items, expected):
    findings = found(*nodes(), *items)

    assert [outcome(each) for each in own(findings)] == ([expected] if expected else [])
    if expected and expected.endswith("warning"):
        assert [name.split()[0] for name in incidents(findings)] == [RULE]


def test_an_image_is_named_only_in_the_namespace_that_uses_it():
    (alone,) = own(found(*nodes(), unpulled("cart"), unpulled("orders")))
    (across,) = own(found(*nodes(), unpulled("cart"), unpulled("billing", namespace="pay")))

    assert (alone.namespace, alone.name) == ("shop", IMAGE)
    assert (across.namespace, "team" in across.name + across.title) == ("", False)


def test_it_stays_one_finding_as_workloads_come_and_go():
    snapshot = snapshot_of(*nodes(), unpulled("cart"), unpulled("orders"))
    (first,), billing = own(findings_in(snapshot)), unpulled("billing", namespace="pay")

    (grown,) = own(next_poll(snapshot, *nodes(at=30), unpulled("cart"), billing, seconds=30))
    (last,) = own(next_poll(snapshot, *nodes(at=60), billing, seconds=60))

    assert {(each.id, each.group) for each in (grown, last)} == {(first.id, first.group)}
    assert own(next_poll(snapshot, *nodes(at=90), seconds=90)) == []


def closed(key=CLOUD, age=3000):
    fields = {"spec": tainted({"key": key, "effect": "NoSchedule"}), "metadata": {"creationTimestamp": ago(age)}}
    return nodes(2, w1=fields, w2=fields)


def kept_out(count, age=2000, said="0/2 nodes are available: 2 node(s) had untolerated taint(s)."):
    return [unscheduled(age, said, f"{name}-1", metadata=owned_by("ReplicaSet", name)) for name in NAMES[:count]]


def controller(pod):
    status = {"desiredNumberScheduled": 1, "numberAvailable": int(pod is replica)}
    name = "openstack-cloud-controller-manager"
    return [manifest("DaemonSet", name, "shop", status=status), pod(name, "w1", kind="DaemonSet")]


TAINTS = {
    "several wait": ([*closed(), *kept_out(3)], ["node-unstable w1", "node-unstable w2"]),
    "its controller is well": (
        [*closed(), *kept_out(3), *controller(replica)],
        ["node-unstable w1", "node-unstable w2"],
    ),
    "one waits": ([*closed(), *kept_out(1)], ["node-unstable w1", "node-unstable w2"]),
    "none waits": (closed(), ["node-unstable w1", "node-unstable w2"]),
    "a storage driver's": (closed("ebs.csi.aws.com/agent-not-ready"), ["node-unstable w1", "node-unstable w2"]),
    "the nodes have just joined": ([*closed(age=240), *kept_out(3, 200)], []),
    "a taint that someone set": ([*closed("dedicated"), *kept_out(2)], [f"{RULE} dedicated"]),
    "and nothing waits for": (closed("dedicated"), []),
}


@pytest.mark.parametrize(("items", "roots"), **cases(TAINTS))
def test_a_taint_that_stays_is_one_incident(items, roots):
    findings = found(*items)

    assert incidents(findings) == roots
    assert len({each.group for each in findings.values() if each.severity.is_alarm}) == bool(roots)


def test_a_start_up_taint_names_who_should_remove_it():
    finding = found(*closed(), *kept_out(2), *controller(replica))["node-unstable", "w1"]

    assert "the cloud controller manager should have removed" in finding.summary
    assert "logs openstack-cloud-controller-manager-w1" in finding.remedy
    assert "tolerat" not in finding.remedy


def test_a_start_up_taint_keeps_its_incident_as_workloads_come_and_go():
    polls = [found(*closed(), *kept_out(count)) for count in (0, 1, 3)]

    assert len({each.group for findings in polls for each in findings.values() if each.severity.is_alarm}) == 1


@pytest.mark.parametrize(
    ("also", "is_shared"),
    [("", True), (", 1 node(s) had taint {node-role.kubernetes.io/master: }", True), (", 1 Insufficient cpu", False)],
)
def test_without_nodes_the_scheduler_names_the_taint(also, is_shared):
    said = f"0/3 nodes are available: 2 node(s) had untolerated taint {{{CLOUD}: true}}{also}."
    snapshot = snapshot_of(*kept_out(2, said=said))
    snapshot.missing["Node"] = "forbidden"

    findings = own(findings_in(snapshot))

    assert ["cloud controller manager" in each.remedy for each in findings] == [True] * is_shared


def test_a_node_that_has_just_joined_is_not_to_be_replaced():
    remedy = found(*closed(age=100), *kept_out(1))["pod-pending", "cart-1"].remedy

    assert "until the cloud controller manager has prepared it" in remedy
    assert "add a node" not in remedy


@pytest.mark.parametrize(("agent", "root"), [(replica, "cilium-operator"), (partial(crashing, age=900), "cilium")])
def test_ciliums_operator_removes_the_taint_once_the_agent_is_ready(agent, root):
    agents = [manifest("DaemonSet", "cilium", "shop"), *(agent("cilium", on, kind="DaemonSet") for on in ("w1", "w2"))]
    operator = [manifest("Deployment", "cilium-operator", "shop"), crashing("cilium-operator", "w1", kind="Deployment")]

    findings = found(*closed("node.cilium.io/agent-not-ready"), *agents, *operator)

    assert findings["node-unstable", "w1"].group == findings["container-failing", f"{root}-w1"].group


@pytest.mark.parametrize("waiting_workloads", [0, 1, 3])
def test_its_failing_controller_is_the_root(waiting_workloads):
    findings = found(*closed(), *kept_out(waiting_workloads), *controller(crashing))

    assert all("cloud-controller-manager" in root for root in incidents(findings))
    assert len({each.group for each in findings.values() if each.severity.is_alarm}) == 1


def test_a_missing_pull_secret_stays_the_root():
    secrets = {"imagePullSecrets": [{"name": "pull"}]}
    pods = [
        starting(name, "w1", 300, waiting("ErrImagePull", "401 Unauthorized"), IMAGE, spec=secrets) for name in NAMES
    ]
    lost = "Unable to retrieve some image pull secrets (pull); attempting to pull the image may not succeed."

    findings = found(*nodes(), *pods, *(event(each, "FailedToRetrieveImagePullSecret", lost) for each in pods))

    assert (own(findings), incidents(findings)) == ([], ["reference-missing pull"])
