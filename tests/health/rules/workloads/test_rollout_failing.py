import pytest

from tests.support.builders import (
    ago,
    condition,
    event,
    findings_in,
    manifest,
    merged,
    next_poll,
    owned_by,
    pod,
    snapshot_of,
)
from tests.support.pod_builders import LIVE_NODE, cases, exited, finding_of, outcome, pod_with, running, waiting

RULE = "rollout-failing"
RESTARTED = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": ago(600)}}}
OVERDUE = {"status": {"conditions": [condition("Progressing", "False", 10, reason="ProgressDeadlineExceeded")]}}
CLAIM = {"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}


def template(tag=1, **container):
    return {"spec": {"containers": [{"name": "app", "image": f"registry.example/app:{tag}", **container}]}}


def crashing(seconds=590, said="no column"):
    return pod_with(waiting("CrashLoopBackOff"), exited(20, message=said), restarts=5, unready_for=seconds)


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


def moved():
    progress = condition("Progressing", reason="NewReplicaSetAvailable")
    *rest, member = rollout(
        crashing(100), age=1060, status={"conditions": [progress, condition("Available", "False", 100)]}
    )
    return [*rest, merged(member, {"metadata": {"creationTimestamp": ago(100)}})]


def corrected(field):
    owner = owned_by("StatefulSet", "web")
    items = [manifest("StatefulSet", "web", "shop", spec={"replicas": 1})]
    for number, shape, age in ((1, template(), 600), (2, template(**{field: "registry.example/app:2"}), 300)):
        metadata, data = owner | {"creationTimestamp": ago(age)}, {"spec": {"template": shape}}
        items.append(
            manifest("ControllerRevision", f"web-r{number}", "shop", metadata=metadata, revision=number, data=data)
        )
    metadata = owner | {"labels": {"controller-revision-hash": "web-r1"}}
    return [*items, merged(not_pulled("manifest unknown"), {"metadata": metadata})]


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
    "no old pod, failed in half an hour": (rollout(failed_after_running(100), age=1900), BAD, False),
    "no old pod, failed later": (rollout(failed_after_running(100), age=1901), None, False),
    "it started well, and now can't": (rollout(crashing(100), age=1000), None, False),
    "it ran well until its pods were moved": (moved(), None, False),
    "its database takes no more connections": (rollout(crashing(said="too many connections"), pod()), None, False),
    "a corrected template": (corrected("image"), STALLED, False),
    "a template changed in what can't mend it": (corrected("workingDir"), None, False),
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


def revisions(kind, born, pods, **fields):
    """A revision for each age in `born`, oldest first, with the pods that `pods` has under its number."""
    items = [merged(manifest(kind, "web", "shop", spec={"replicas": 1}), fields)]
    for number, age in enumerate(born, 1):
        name, shape = f"web-r{number}", {"template": template(number)}
        metadata = owned_by(kind, "web") | {"creationTimestamp": ago(age)}
        own = {"name": f"web-{number}", "uid": f"uid-{number}", "creationTimestamp": ago(age)}
        if kind == "Deployment":
            metadata["annotations"] = {"deployment.kubernetes.io/revision": str(number)}
            items.append(manifest("ReplicaSet", name, "shop", metadata=metadata, spec=shape))
            own |= owned_by("ReplicaSet", name)
        else:
            items.append(
                manifest("ControllerRevision", name, "shop", metadata=metadata, revision=number, data={"spec": shape})
            )
            own |= owned_by(kind, "web") | {"labels": {"controller-revision-hash": name}}
        items += [merged(pods[number], {"metadata": own})] if number in pods else []
    return items


def advice(finding):
    """The revision that it says to go back to, or else whether it says that none is known."""
    if finding is None:
        return None
    undos = [command.partition("--to-revision=")[2] for command in finding.commands if "rollout undo" in command]
    return int(undos[0]) if undos else "unknown" if "No earlier revision is known" in finding.remedy else "no undo"


def restarted(seconds, times=4, ran=5):
    return pod_with(running(seconds - 1), exited(seconds, ran=ran), restarts=times)


FAILING = not_pulled("manifest unknown")
BORN = (50000, 900, 600)
# The pod of each of three revisions, as one poll after another saw it.
WATCHED = {
    "the second failed too": ((pod(), FAILING, FAILING), 1),
    "the second served": ((pod(), pod(), FAILING), 2),
    "the second was up between crashes": ((pod(), restarted(3500), FAILING), 1),
    "the second had crashed over an hour before": ((pod(), restarted(3601), FAILING), 2),
    "the second was restarted after a long run": ((pod(), restarted(60, ran=3601), FAILING), 2),
    "the second crashed twice as it started": ((pod(), restarted(601, times=2), FAILING), 2),
    "it is too early to tell of the only one": ((None, restarted(500, times=2), FAILING), "unknown"),
    "none has served": ((FAILING, FAILING, FAILING), None),
    "the first was not seen": ((None, FAILING, FAILING), "unknown"),
}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize(("pods", "expected"), **cases(WATCHED))
def test_the_undo_goes_to_the_last_revision_that_was_seen_to_serve(kind, pods, expected):
    snapshot = snapshot_of(*LIVE_NODE)
    for number, member in enumerate(pods, 1):
        items = revisions(kind, BORN[:number], {number: member} if member else {})
        found = next_poll(snapshot, *LIVE_NODE, *items, seconds=number)

    assert advice(found.get((RULE, "web"))) == expected


def recreated(born, unavailable_for):
    status = {"conditions": [condition("Available", "False", unavailable_for)]}
    return revisions("Deployment", born, {len(born): FAILING}, status=status)


def stateful(born, current, pods):
    return revisions("StatefulSet", born, pods, status={"currentRevision": f"web-r{current}"})


def first_revision_stopped(age, **spec):
    items = stateful((50000, 600), 1, {2: FAILING})
    return [merged(items[0], {"spec": spec}), *items[1:], event(pod("web-0"), "Killing", "Stopping container app", age)]


AT_ONE_LOOK = {
    "available until the one bad rollout": (recreated((50000, 600), 605), 1),
    "available until the first of two": (recreated(BORN, 905), 1),
    "available until the rollout, after its whole grace period": (recreated((50000, 600), 660), 1),
    "down before the rollout": (recreated((50000, 600), 661), "unknown"),
    "available under a revision that stood over half an hour": (recreated((50000, 2401, 600), 605), 2),
    "available under one that was given up sooner": (recreated((50000, 2400, 600), 605), "unknown"),
    "available between its crashes": (
        [*recreated((50000, 2401, 600), 605), event(pod("web-r2-x"), "BackOff", "Back-off restarting", 620)],
        "unknown",
    ),
    "no condition that tells": (revisions("Deployment", BORN, {3: FAILING}), "unknown"),
    "a StatefulSet's full rollout": (stateful((90000, *BORN), 2, {4: FAILING}), 2),
    "a StatefulSet's first revision": (stateful(BORN, 1, {3: FAILING}), "unknown"),
    "one whose pod was stopped at once, so was Ready": (first_revision_stopped(595), 1),
    "one whose pod was deleted later, by hand": (first_revision_stopped(594), "unknown"),
    "one that stops pods Ready or not": (first_revision_stopped(600, podManagementPolicy="Parallel"), "unknown"),
    "a StatefulSet that keeps the pod of its first bad image": (stateful(BORN, 1, {1: pod(), 2: FAILING}), 1),
    "a StatefulSet that keeps the failing pod of its first revision": (stateful(BORN, 1, {1: FAILING}), "no undo"),
}


@pytest.mark.parametrize(("items", "expected"), **cases(AT_ONE_LOOK))
def test_with_no_history_the_undo_goes_only_where_the_controller_saw_it_serve(items, expected):
    assert advice(finding_of(RULE, *items, name="web")) == expected


def test_after_an_undo_a_stateful_set_is_told_only_to_delete_the_pod_that_it_keeps():
    items = stateful(BORN[:2], 1, {1: pod(), 2: FAILING})
    items[1]["revision"] = 3

    finding = finding_of(RULE, *items, name="web")

    assert (advice(finding), finding.commands[0]) == ("no undo", "kubectl --context prod -n shop delete pod web-2")


def test_a_stateful_set_keeps_its_cause_after_an_undo_and_another_image():
    items = stateful(BORN, 1, {1: pod(), 2: FAILING})
    items[1]["revision"], items[-1]["revision"] = 3, 4

    finding = finding_of(RULE, *items, name="web")

    assert (advice(finding), finding.commands[1]) == (3, "kubectl --context prod -n shop delete pod web-2")


def test_an_undo_says_which_revisions_it_passes_over():
    assert "not seen to serve: revision 2." in finding_of(RULE, *recreated(BORN, 905), name="web").remedy


def test_a_revision_with_no_number_gets_no_bare_undo():
    items = [each for each in stateful(BORN[:2], 1, {1: pod(), 2: FAILING}) if each["kind"] != "ControllerRevision"]
    items[-1]["spec"] = merged(items[-1]["spec"], template(2)["spec"])

    finding = finding_of(RULE, *items, name="web")

    assert (advice(finding), "Go back to revision web-r1" in finding.remedy) == ("no undo", True)
