"""Pods and workloads in the states that the pod rules tell apart."""

from tests.support.builders import (
    LONG_AGO,
    ago,
    condition,
    event,
    findings_in,
    lease,
    manifest,
    merged,
    node,
    owned_by,
    pod,
    snapshot_of,
)

LIVE_NODE = (node(), lease())
DEAD_NODE = (node(status={"conditions": [condition("Ready", "Unknown", 600)]}), lease(age=650))
OF_WEB = owned_by("ReplicaSet", "web-abc")
HTTP_PROBE = {"httpGet": {"port": 8080}}


def live_node_at(seconds):
    """The node as `next_poll` would find it that much later."""
    return node(), lease(age=5 - seconds)


def finding_of(rule, *items, on=LIVE_NODE, name="web-1", policy=None):
    return findings_in(snapshot_of(*on, *items), policy=policy).get((rule, name))


def outcome(finding):
    return finding and f"{finding.cause} {finding.severity}"


def running(since=LONG_AGO):
    return {"running": {"startedAt": ago(since)}}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def exited(age, code=1, reason="Error", ran=5, message=""):
    times = {"startedAt": ago(age + ran), "finishedAt": ago(age)}
    return {"terminated": {"exitCode": code, "reason": reason, "message": message, **times}}


def pod_with(state, last=None, *, restarts=0, unready_for=None, phase="Running", container=None, **fields):
    """Its one container is ready unless `unready_for` gives the seconds since it stopped being so."""
    is_ready = unready_for is None
    status = {"name": "app", "ready": is_ready, "restartCount": restarts, "state": state, "lastState": last or {}}
    ready = condition("Ready") if is_ready else condition("Ready", "False", unready_for)
    base = pod(
        spec={"containers": [{"name": "app", "image": "registry.example/app:1", **(container or {})}]},
        status={"phase": phase, "conditions": [ready], "containerStatuses": [status]},
    )
    return merged(base, fields)


def as_init(subject, **container):
    """Its container becomes an init container, which an app container waits for."""
    spec, status = subject["spec"], subject["status"]
    return merged(
        subject,
        {
            "spec": {"initContainers": [spec["containers"][0] | container], "containers": [{"name": "main"}]},
            "status": {
                "initContainerStatuses": status["containerStatuses"],
                "containerStatuses": [{"name": "main", "state": waiting("PodInitializing")}],
            },
        },
    )


def terminating(subject, overdue, grace=30, **metadata):
    deletion = {"deletionTimestamp": ago(overdue), "deletionGracePeriodSeconds": grace}
    return merged(subject, {"metadata": deletion | metadata})


def requesting(cpu):
    return {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}


def unscheduled(age, said="0/1 nodes are available: 1 Insufficient cpu. preemption: none.", name="web-1", **fields):
    refused = condition("PodScheduled", "False", age, reason="Unschedulable", message=said)
    status = {"phase": "Pending", "conditions": [refused], "containerStatuses": []}
    return merged(pod(name, node="", metadata={"creationTimestamp": ago(age)}, status=status), fields)


def probe_kill(subject, age, *, first=None, count=1, probe="liveness", role="Container"):
    message = f"{role} app failed {probe} probe, will be restarted"
    return event(subject, "Killing", message, age, type="Normal", count=count, firstTimestamp=ago(first or age))


def probe_failure(subject, probe="Liveness", age=10, output="HTTP probe failed with statuscode: 500", **fields):
    involved = {"fieldPath": "spec.containers{app}"}
    return event(subject, "Unhealthy", f"{probe} probe failed: {output}", age, involvedObject=involved, **fields)


def deployment(**fields):
    """Deployment `web`, and the ReplicaSet that `OF_WEB` names."""
    replica_set = manifest("ReplicaSet", "web-abc", "shop", metadata=owned_by("Deployment", "web"))
    return merged(manifest("Deployment", "web", "shop", spec={"replicas": 1}), fields), replica_set


def cases(table):
    """Keyword arguments for `parametrize`, from a table of named rows."""
    return {"argvalues": list(table.values()), "ids": list(table)}
