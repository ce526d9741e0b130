import re
from datetime import timedelta

import pytest

from health.errors import InputError
from health.whatif.scale_down import scale_down
from tests.support.builders import NOW, ago, condition, manifest, merged, owned_by, pod, snapshot_of

SIDECAR = {"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]}


def replica(name, replica_set="web-abc", **fields):
    metadata = owned_by("ReplicaSet", replica_set) | {"labels": {"pod-template-hash": replica_set[4:]}}
    return merged(pod(name, node=f"node-of-{name}", metadata=metadata), fields)


def cost(value):
    return {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": value}}}


def ready_for(seconds, **status):
    return {"status": {"conditions": [condition("Ready", since=seconds)], **status}}


def restarted(field="containerStatuses", name="app"):
    return {field: [{"name": name, "restartCount": 3}]}


def removed(*items, replicas=1):
    prediction = scale_down(snapshot_of(*items), "shop", "web", replicas, NOW)
    return [(each.name, each.criterion) for each in prediction.pods]


@pytest.mark.parametrize(
    ("b", "expected"),
    [
        pytest.param({"spec": {"nodeName": ""}} | cost("9"), ("b", "unassigned"), id="no-node-beats-cost"),
        pytest.param({"status": {"phase": "Unknown"}}, ("b", "phase"), id="phase"),
        pytest.param({"status": {"conditions": []}} | cost("9"), ("b", "not-ready"), id="not-ready-beats-cost"),
        pytest.param(cost("-05"), ("b", "deletion-cost"), id="negative-cost-with-a-zero"),
        pytest.param(cost("5"), ("a", "deletion-cost"), id="positive-cost"),
        pytest.param(cost("+5"), ("a", "tie"), id="cost-with-a-plus-is-invalid"),
        pytest.param(cost("05"), ("a", "tie"), id="cost-with-a-zero-is-invalid"),
        pytest.param(cost("-2147483649"), ("a", "tie"), id="cost-beyond-32-bits-is-invalid"),
        pytest.param(ready_for(34), ("b", "ready-time"), id="ready-in-the-bucket-below"),
        pytest.param(ready_for(35, **restarted()), ("a", "uid"), id="same-bucket-skips-restarts"),
        pytest.param(ready_for(-5), ("b", "ready-time"), id="ready-in-the-future"),
        pytest.param({"status": restarted()}, ("b", "restarts"), id="restarts"),
        pytest.param(
            {"spec": SIDECAR, "status": restarted("initContainerStatuses", "proxy")}, ("b", "restarts"), id="sidecar"
        ),
        pytest.param({"status": restarted("initContainerStatuses", "setup")}, ("a", "tie"), id="plain-init-container"),
        pytest.param({"metadata": {"creationTimestamp": ago(100)}}, ("b", "age"), id="newer"),
    ],
)
def test_the_first_difference_decides(b, expected):
    assert removed(replica("a", **ready_for(60)), replica("b", **merged(ready_for(60), b))) == [expected]


def test_crowding_is_counted_once_for_the_whole_batch():
    crowded = [replica(name, spec={"nodeName": "full"}) for name in "yz"]

    assert removed(replica("a"), *crowded) == [("y", "crowded-node"), ("z", "crowded-node")]


def test_terminating_and_finished_pods_are_not_counted():
    inactive = [replica("b", metadata={"deletionTimestamp": ago(0)}), replica("c", status={"phase": "Failed"})]

    assert removed(replica("a"), *inactive) == []
    assert removed(replica("a"), *inactive, replicas=0) == [("a", "all")]


def test_during_a_rollout_replica_sets_shrink_in_proportion():
    deployment = manifest("Deployment", "web", "shop", spec={"replicas": 10})
    pods = [replica(f"old-{n}") for n in range(8)] + [replica(f"new-{n}", "web-def") for n in range(5)]

    names = [name[:3] for name, _ in removed(deployment, *pods, replicas=4)]

    assert (names.count("old"), names.count("new")) == (5, 3)


def test_the_answer_holds_until_an_age_reaches_a_power_of_two():
    snapshot = snapshot_of(replica("a", **ready_for(60)), replica("b", **ready_for(20)))

    assert scale_down(snapshot, "shop", "web", 1, NOW).holds_until == NOW + timedelta(seconds=2**36 // 1000 / 1e6 - 60)


def test_an_unknown_deployment_gets_the_nearest_name():
    with pytest.raises(InputError, match="no Deployment 'shop/wbe'; did you mean 'shop/web'"):
        scale_down(snapshot_of(replica("a")), "shop", "wbe", 0, NOW)


def stateful(*readiness, start=0, **spec):
    """A pod for each ordinal, or none where its readiness is None."""
    pods = [
        pod(
            f"web-{n}", metadata=owned_by("StatefulSet", "web"), status={"conditions": [condition("Ready", str(ready))]}
        )
        for n, ready in enumerate(readiness, start)
        if ready is not None
    ]
    spec |= {"replicas": len(readiness), "ordinals": {"start": start}}
    return [*pods, manifest("StatefulSet", "web", "shop", spec=spec)]


@pytest.mark.parametrize(
    ("items", "replicas", "expected"),
    [
        pytest.param(stateful(*[True] * 12), 9, ["web-11", "web-10", "web-9"], id="highest-ordinal-first"),
        pytest.param(stateful(True, True, True, start=5), 2, ["web-7"], id="ordinals-start"),
        pytest.param(stateful(True, True), 2, [], id="no-change"),
        pytest.param(stateful(False, True, True), 2, ["web-2 after web-0"], id="one-that-stays-is-unhealthy"),
        pytest.param(stateful(None, True, True), 2, ["web-2 after web-0"], id="one-that-stays-is-missing"),
        pytest.param(stateful(False, True, podManagementPolicy="Parallel"), 1, ["web-1"], id="parallel-never-waits"),
        pytest.param(stateful(True, False, True), 1, ["web-2", "web-1"], id="one-that-goes-is-unhealthy"),
        pytest.param(
            stateful(True, False, False, True),
            1,
            ["web-3", "web-2 after web-1", "web-1 after web-1"],
            id="two-that-go-are-unhealthy",
        ),
    ],
)
def test_a_stateful_set_loses_its_last_pods(items, replicas, expected):
    pods = scale_down(snapshot_of(*items), "shop", "web", replicas, NOW).pods

    assert [" after ".join([each.name, *re.findall(r"waits until (\S+)", each.why)]) for each in pods] == expected


@pytest.mark.parametrize(
    ("policy", "fate"), [({}, "kept"), ({"whenDeleted": "Delete"}, "kept"), ({"whenScaled": "Delete"}, "deleted too")]
)
def test_the_fate_of_a_stateful_pods_claims_is_told(policy, fate):
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}}], "persistentVolumeClaimRetentionPolicy": policy}

    [note] = scale_down(snapshot_of(*stateful(True, True, **claims)), "shop", "web", 1, NOW).notes

    assert f"Their claims are {fate} (data-web-1)" in note


@pytest.mark.parametrize(("kind", "name"), [("", "a"), ("Deployment", "a"), ("StatefulSet", "web-0")])
def test_a_kind_tells_two_workloads_of_one_name_apart(kind, name):
    [each] = scale_down(snapshot_of(replica("a"), *stateful(True)), "shop", "web", 0, NOW, kind).pods

    assert each.name == name
