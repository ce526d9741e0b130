"""Nodes in the states that the node rules tell apart, on top of `builders`."""

from datetime import timedelta

from health.policy import Policy, RuleSettings, Scope
from tests.support.builders import NOW, ago, condition, findings_in, lease, manifest, merged, node, snapshot_of

CLOUD_TAINT = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}
OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}
AUTOSCALER = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}


def not_ready(message="cni plugin not initialized", since=60, name="worker-1", **fields):
    ready = condition("Ready", "False", since, reason="KubeletNotReady", message=message)
    return merged(node(name, status={"conditions": [ready]}), fields)


def unreachable(name="worker-1", since=60, **fields):
    ready = condition("Ready", "Unknown", since, reason="NodeStatusUnknown")
    return merged(node(name, status={"conditions": [ready]}), fields)


def with_conditions(*conditions, **fields):
    return merged(node(status={"conditions": [*conditions, condition("Ready")]}), fields)


def tainted(*taints):
    return {"taints": list(taints)}


def cordoned(seconds_ago):
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": ago(seconds_ago)}
    return {"unschedulable": True, "taints": [taint]}


def lease_at(seconds, name="worker-1"):
    """Just renewed, `seconds` after NOW."""
    return lease(name, age=1, now=NOW + timedelta(seconds=seconds))


def dumped_lease(age, name="worker-1", namespace="kube-node-lease"):
    """As `kubectl get` prints it, without the server's stamp."""
    return manifest("Lease", name, namespace, spec={"renewTime": ago(age)})


def budget(name="web", allowed=0, healthy=1, required=1, selector=None, namespace="shop", **spec):
    status = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": required}
    spec = {"selector": {"matchLabels": {"app": "web"}} if selector is None else selector, **spec}
    return manifest("PodDisruptionBudget", name, namespace, spec=spec, status=status | {"expectedPods": healthy})


def policy_with(rule, **settings):
    return Policy(Scope(rules={rule: RuleSettings(**settings)}))


def outcome(findings, rule, name="worker-1"):
    """`cause severity`, or None."""
    finding = findings.get((rule, name))
    return finding and f"{finding.cause} {finding.severity}"


def finding_on(rule, *items, name="worker-1", policy=None):
    return findings_in(snapshot_of(*items), policy=policy).get((rule, name))


def judged(rule, *items, name="worker-1", policy=None):
    return outcome(findings_in(snapshot_of(*items), policy=policy), rule, name)


def watched(*items):
    """A snapshot after its first poll."""
    snapshot = snapshot_of(*items)
    findings_in(snapshot)
    return snapshot
