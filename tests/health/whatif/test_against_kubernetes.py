"""The predictions against the real ReplicaSet controller and the real scheduler, on seeded random cases."""

import random
from datetime import UTC, datetime

from health.whatif.disruption import drain
from health.whatif.scale_down import scale_down
from tests.support.builders import merged, node, owned_by, pod, snapshot_of
from tests.support.lab import NODES, Lab, pods_path, stamp
from tests.support.placement import avoiding, needing, node_affinity
from tests.support.processes import eventually

SEED = 0
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
PODS = pods_path("default")
# Three of these lie in one power of two. All are hours from the next, so the order can't change during the test.
READY_AGES = (25_000, 50_000, 51_000, 52_000, 100_000)


def items(api, kind, path, **query):
    return [item | {"kind": kind} for item in api.get(path, **query)["items"]]


def active_pods(api, app):
    return [each for each in items(api, "Pod", PODS, labelSelector=f"app={app}") if is_active(each)]


def is_active(item):
    return "deletionTimestamp" not in item["metadata"]


def names(pods):
    return {each["metadata"]["name"] for each in pods}


def randomise(api, item, age, dice):
    """Does the scheduler's and the kubelet's part. Each pod gets a Ready time of its own, so no two pods tie."""
    path = pods_path("default", item["metadata"]["name"])
    if cost := dice.choice([None] * 5 + ["-3", "-05", "7"]):
        api.patch(path, {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}})
    if age == "unassigned":
        return
    api.create(
        f"{path}/binding", {"metadata": {"name": item["metadata"]["name"]}, "target": {"name": dice.choice("abc")}}
    )
    if age != "pending":
        ready = {
            "type": "Ready",
            "status": str(age != "not-ready"),
            "lastTransitionTime": stamp(0 if age == "not-ready" else -age),
        }
        status = {"name": "app", "image": "app", "ready": True, "restartCount": dice.choice([0, 0, 4])}
        api.patch(
            f"{path}/status", {"status": {"phase": "Running", "conditions": [ready], "containerStatuses": [status]}}
        )


def test_scale_down_removes_the_pods_that_the_real_controller_does(own_control_plane):
    api, dice = own_control_plane, random.Random(SEED)
    api.start_controllers("deployment-controller,replicaset-controller")
    criteria = set()
    for app in ("one", "two", "three", "four"):
        labels, size = {"app": app}, 11
        template = {"metadata": {"labels": labels}, "spec": needing()}
        spec = {"replicas": size, "selector": {"matchLabels": labels}, "template": template}
        api.create(DEPLOYMENTS, {"metadata": {"name": app}, "spec": spec})
        eventually(lambda app=app: len(active_pods(api, app)) == 11)
        states = ["unassigned", "pending", "not-ready", *(dice.choice(READY_AGES) + 60 * n for n in range(8))]
        for item, state in zip(active_pods(api, app), states, strict=True):
            randomise(api, item, state, dice)
        # The last pod that was changed is a Ready one, so by now the controller has seen every change.
        eventually(lambda app=app: api.get(f"{DEPLOYMENTS}/{app}")["status"].get("readyReplicas") == 8)
        while size > 1:
            size = max(size - dice.randint(1, 3), 1)
            before, now = active_pods(api, app), datetime.now(UTC)
            predicted = scale_down(snapshot_of(*before, now=now), "default", app, size, now).pods

            api.patch(f"{DEPLOYMENTS}/{app}", {"spec": {"replicas": size}})
            eventually(lambda app=app, size=size: api.get(f"{DEPLOYMENTS}/{app}")["status"]["replicas"] == size)

            assert names(before) - names(active_pods(api, app)) == {each.name for each in predicted}
            criteria |= {each.criterion for each in predicted}
    assert criteria >= {"not-ready", "deletion-cost", "crowded-node", "ready-time", "uid"}


# Whether each of its pods is Ready, by ordinal from 3, and how many are to stay.
STATEFUL_CASES = [("yyyy", 1), ("nyyy", 2), ("ynyy", 1), ("ynny", 1), ("yyny", 1), ("nny", 0)]


def test_a_stateful_set_loses_the_pods_that_the_real_controller_removes(own_control_plane):
    api, sets = own_control_plane, "/apis/apps/v1/namespaces/default/statefulsets"
    api.start_controllers("statefulset-controller")

    def set_readiness(item, is_ready):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(is_ready)}]}
        api.patch(f"{PODS}/{item['metadata']['name']}/status", {"status": status})

    def has_started(app, size):
        for item in (pods := active_pods(api, app)):
            set_readiness(item, is_ready=True)
        return len(pods) == size

    for app, replicas in STATEFUL_CASES:
        labels, path = {"app": app}, f"{sets}/{app}"
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": needing()}}
        api.create(sets, {"metadata": {"name": app}, "spec": spec | {"replicas": len(app), "ordinals": {"start": 3}}})
        eventually(lambda app=app: has_started(app, len(app)))
        eventually(lambda app=app, path=path: api.get(path)["status"].get("readyReplicas") == len(app))
        for item, letter in zip(active_pods(api, app), app, strict=True):
            set_readiness(item, letter == "y")
        eventually(lambda app=app, path=path: api.get(path)["status"].get("readyReplicas") == app.count("y"))
        before, now = active_pods(api, app), datetime.now(UTC)
        predicted = scale_down(snapshot_of(*before, api.get(path), now=now), "default", app, replicas, now).pods
        staying = names(before) - {each.name for each in predicted if "waits" not in each.why}

        api.patch(path, {"spec": {"replicas": replicas}})
        eventually(lambda app=app, staying=staying: names(active_pods(api, app)) <= staying)
        # Once it has seen a later edit, it has removed all that it would.
        edited = api.patch(path, {"spec": {"revisionHistoryLimit": 1}})["metadata"]["generation"]
        eventually(lambda path=path, edited=edited: api.get(path)["status"]["observedGeneration"] == edited)

        assert names(active_pods(api, app)) == staying


def random_node(dice):
    taints = dice.choice(
        [[], [], [{"key": "team", "value": "a", "effect": dice.choice(["NoSchedule", "PreferNoSchedule"])}]]
    )
    room = {
        "cpu": dice.choice(["1", "2", "4"]),
        "memory": dice.choice(["2Gi", "8Gi"]),
        "pods": dice.choice(["3", "20"]),
    }
    return {
        "metadata": {"labels": {"disk": dice.choice(["ssd", "hdd"]), "size": str(dice.randint(1, 4))}},
        "spec": {"taints": taints, "unschedulable": dice.random() < 0.15},
        "status": {"capacity": room, "allocatable": room},
    }


def random_spec(dice):
    spec = needing(
        dice.choice([None] * 5 + [8080]), cpu=dice.choice(["0", "300m", "1"]), memory=dice.choice(["0", "1Gi"])
    )
    options = [
        {"nodeSelector": {"disk": dice.choice(["ssd", "hdd"])}},
        node_affinity("size", dice.choice(["In", "NotIn", "Gt", "Lt"]), str(dice.randint(1, 4))),
        avoiding(dice.choice("xy")),
        {"tolerations": [dice.choice([{"operator": "Exists"}, {"key": "team", "value": dice.choice("ab")}])]},
        {
            "initContainers": [
                needing(cpu="700m")["containers"][0] | {"name": "init", "restartPolicy": dice.choice([None, "Always"])}
            ]
        },
    ]
    for option in options:
        spec = merged(spec, option) if dice.random() < 0.3 else spec
    return {"metadata": {"labels": {"app": dice.choice("xyz")}}, "spec": spec}


def scheduled(api, case):
    """The pods of the case, once the scheduler has given a verdict on each."""
    pods = items(api, "Pod", PODS, labelSelector=f"case={case}")
    return pods if all(each["status"].get("conditions") for each in pods) else None


def test_as_many_replicas_fit_as_the_real_scheduler_places(own_control_plane):
    """Replicas are alike, so their number doesn't depend on which node the scheduler prefers."""
    api, dice = own_control_plane, random.Random(SEED)
    api.start_scheduler()
    lab = Lab(api, renew_every=600)
    for number in range(6):
        lab.add_node(f"node-{number}", **random_node(dice))
        lab.add_pod(f"resident-{number}", f"node-{number}", **random_spec(dice))
    lab.close()
    cluster = [*items(api, "Node", NODES), *items(api, "Pod", PODS), node("doomed")]
    counts = set()
    for case in range(25):
        fields = merged(random_spec(dice), {"metadata": {"labels": {"case": str(case)}}})
        doomed = merged(fields, {"metadata": owned_by("ReplicaSet", "web")})
        replicas = [pod(f"web-{case}-{number}", "default", "doomed", **doomed) for number in range(5)]
        predicted = drain(snapshot_of(*cluster, *replicas), ["doomed"])

        for name in sorted(names(replicas)):
            lab.add_pod(name, "", **fields)
        placed = [each for each in eventually(lambda case=case: scheduled(api, case)) if each["spec"].get("nodeName")]

        assert len(placed) == len(predicted.moved), fields
        counts.add(len(placed))
        api.delete(f"{PODS}?labelSelector=case%3D{case}", gracePeriodSeconds=0)
        wait_for_scheduler(lab, case)
    assert len(counts) > 2


def wait_for_scheduler(lab, case):
    """It reads pod changes in order, so once it has refused this pod it has seen the deletions before."""
    marker = {"metadata": {"labels": {"case": f"after-{case}"}}, "spec": {"nodeSelector": {"no": "where"}}}
    created = lab.add_pod(f"after-{case}", "", **marker)
    eventually(lambda: scheduled(lab.api, f"after-{case}"))
    lab.remove_pod(created)
