import pytest

from tests.support.builders import ago, condition, event, findings_in, manifest, merged, owned_by, pod, snapshot_of
from tests.support.pod_builders import LIVE_NODE, cases, exited, finding_of, outcome, pod_with, running, waiting

RULE = "rollout-failing"
RESTARTED = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": ago(600)}}}
OVERDUE = {"status": {"conditions": [condition("Progressing", "False", 10, reason="ProgressDeadlineExceeded")]}}
CLAIM = {"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}


def template(tag=1, **container):
    return {"spec": {"containers": [{"name": "app", "image": f"registry.example/app:{tag}", **container}]}}


def crashing(seconds=590):
    return pod_with(waiting("CrashLoopBackOff"), exited(20, message="no column"), restarts=5, unready_for=seconds)


def not_pulled(error):
    return pod_with(waiting("ErrImagePull", error), unready_for=590, phase="Pending")


def failed_after_running(seconds):
    return pod_with(waiting("CrashLoopBackOff"), exited(seconds - 1, ran=500), restarts=5, unready_for=seconds)


def rollout(new_pod, old_pod=None, to=None, age=600, history="", **fields):
    items = [merged(manifest("Deployment", "web", "shop", spec={"replicas": 1}), fields)]
    for number, shape, member, born in ((1, template(), old_pod, 50000), (2, to or template(2), new_pod, age)):
        notes = {"deployment.kubernetes.io/revision": str(number), "deployment.kubernetes.io/revision-history": history}
        metadata = owned_by("Deployment", "web") | {"annotations": notes, "creationTimestamp": ago(born)}
        items.append(manifest("ReplicaSet", f"web-r{number}", "shop", metadata=metadata, spec={"template": shape}))
        own = {"name": f"web-{number}", "uid": f"uid-{number}", "creationTimestamp": ago(born)}
        items += [merged(member, {"metadata": owned_by("ReplicaSet", f"web-r{number}") | own})] if member else []
    return items


def gated(age):
    ready = {"conditions": [condition("Ready", "False", age)]}
    started = pod_with(running(age - 1), status=ready, spec={"readinessGates": [{"conditionType": "lb"}]})
    return rollout(started, pod(), age=age)


def deadlocked(wording="Multi-Attach error"):
    creating = pod_with(waiting("ContainerCreating"), unready_for=600, phase="Pending", **CLAIM)
    items = rollout(creating, pod(node="worker-2", **CLAIM))
    return [*items, event(items[-1], "FailedAttachVolume", f'{wording} for volume "pvc-1"')]


def of_set(kind, **spec):
    items = [manifest(kind, "web", "shop", spec={"replicas": 2, **spec}, status={"desiredNumberScheduled": 2})]
    for number, member in ((1, pod()), (2, crashing())):
        name, owner, data = f"web-r{number}", owned_by(kind, "web"), {"spec": {"template": template(number)}}
        items.append(manifest("ControllerRevision", name, "shop", metadata=owner, revision=number, data=data))
        labels = {"controller-revision-hash": name if kind == "StatefulSet" else f"r{number}"}
        items.append(merged(member, {"metadata": owner | {"name": f"web-{number}", "labels": labels}}))
    return items


BAD, STALLED = "bad-revision warning", "stalled warning"
# The objects, the outcome, and whether it is told to roll back.
CASES = {
    "new pods crash": (rollout(crashing(), pod()), BAD, True),
    "a tag that does not exist": (rollout(not_pulled("manifest unknown"), pod()), BAD, True),
    "a token request that breaks off": (
        rollout(not_pulled("failed to authorize: failed to fetch anonymous token: EOF"), pod()),
        None,
        False,
    ),
    "a layer that the node lost": (rollout(not_pulled("content digest sha256:bb: not found"), pod()), None, False),
    "a kubelet that holds pulls back": (rollout(not_pulled("pull QPS exceeded"), pod()), None, False),
    "old pods crash too": (rollout(crashing(), crashing()), None, False),
    "only a restart": (rollout(crashing(), pod(), to=template() | RESTARTED), None, False),
    "a restart, overdue": (rollout(crashing(), pod(), to=template() | RESTARTED, **OVERDUE), STALLED, False),
    "no change that is known": (rollout(crashing(), pod(), to=template()), BAD, False),
    "no old pod, failed in half an hour": (rollout(failed_after_running(100), age=1900), BAD, True),
    "no old pod, failed later": (rollout(failed_after_running(100), age=1901), None, False),
    "a rollback that fails too": (rollout(crashing(), history="1"), None, False),
    "healthy": (rollout(pod(), pod()), None, False),
    "slow": (rollout(pod_with(running(50), unready_for=60), pod(), age=60), None, False),
    "overdue": (rollout(None, pod(), **OVERDUE), STALLED, False),
    "overdue, but paused": (rollout(None, pod(), spec={"paused": True}, **OVERDUE), None, False),
    "a gate closed for five minutes": (gated(300), None, False),
    "a gate closed for longer": (gated(301), STALLED, False),
    "a deadlock on a volume": (deadlocked(), STALLED, False),
    "a deadlock, in the newer wording": (deadlocked("Waiting for detach"), STALLED, False),
    "a StatefulSet": (of_set("StatefulSet"), BAD, True),
    "a DaemonSet": (of_set("DaemonSet"), BAD, True),
}


@pytest.mark.parametrize(("items", "expected", "undoes"), **cases(CASES))
def test_cause_and_advice(items, expected, undoes):
    finding = finding_of(RULE, *items, name="web")

    assert outcome(finding) == expected
    assert bool(finding and "rollout undo" in finding.remedy) is undoes


def test_it_is_the_root_and_says_what_changed_but_no_secret():
    changed = template(2, env=[{"name": "MODE", "value": "hunter2"}], resources={"limits": {"memory": "24Mi"}})

    found = findings_in(snapshot_of(*LIVE_NODE, *rollout(crashing(), pod(), to=changed)))

    root = found[RULE, "web"]
    text = " ".join((root.summary, *root.evidence))
    assert found["container-failing", "web-2"].caused_by == root.id
    assert all(words in text for words in ("app:1 to registry.example/app:2", "env MODE", "24Mi", "no column"))
    assert "hunter2" not in text
    assert root.commands[0] == "kubectl --context prod -n shop rollout undo deployment/web --to-revision=1"


@pytest.mark.parametrize(
    ("items", "deletes"),
    [
        (of_set("StatefulSet"), True),
        (of_set("StatefulSet", podManagementPolicy="Parallel"), False),
        (of_set("DaemonSet"), False),
        (of_set("DaemonSet", updateStrategy={"type": "OnDelete"}), True),
    ],
)
def test_a_pod_that_no_controller_replaces_is_to_be_deleted(items, deletes):
    assert ("delete pod web-2" in finding_of(RULE, *items, name="web").remedy) is deletes
