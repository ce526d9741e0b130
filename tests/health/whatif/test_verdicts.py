"""A green answer is safe to act on. Each case runs on a snapshot, and on the part of it that the store loads."""

import pytest

from health.whatif.disruption import drain, node_loss
from store.queries.whatif import predict_drain, predict_node_loss
from tests.support.builders import findings_in, lease, manifest, merged, node, owned_by, pod, snapshot_of
from tests.support.fleet import viewpoint
from tests.support.placement import HOSTNAME, ZONE, avoiding, beside, spread, tied_to
from tests.support.pod_builders import cases
from tests.support.shared_cause_builders import not_pulled
from tests.support.storage_builders import attachment, claim, using, volume
from tests.support.stored import store_poll

LISTS = ("blocked", "lost", "hanging", "refused", "unschedulable", "uncertain", "moved")
ZONES = {"worker-1": "a", "worker-2": "b", "worker-3": "b"}
NODES = [node(name, metadata={"labels": {ZONE: zone}}) for name, zone in ZONES.items()]
IGNORING = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
FARGATE = {"labels": {"eks.amazonaws.com/compute-type": "fargate"}}


def web(spec=None, kind="ReplicaSet", name="web-1", on="worker-1", app="web", namespace="shop"):
    return pod(name, namespace, on, metadata=owned_by(kind, app) | {"labels": {"app": app}}, spec=spec or {})


def served(spec=None, kind="ReplicaSet"):
    """With a replica that stays, so that the workload is never down."""
    return [web(spec, kind), web(kind=kind, name="web-2", on="worker-2")]


def job(failed=0, **spec):
    return [web(kind="Job"), manifest("Job", "web", "shop", spec=spec, status={"failed": failed, "active": 1})]


def disk(**spec):
    return [*served(using()), claim(phase="Bound", volumeName="disk-1"), volume(phase="Bound", **spec)]


def cache(on, spec=None, namespace="shop"):
    return web(spec, name=f"cache-{on}", on=on, app="cache", namespace=namespace)


def full_of_disks(count):
    attached = {"volumesAttached": [{"name": f"kubernetes.io/csi/disk^{number}"} for number in range(count)]}
    return [merged(each, {"status": attached}) for each in NODES]


CSI = {"csi": {"driver": "disk.csi.example"}}
TEAM = {"namespaceSelector": {"matchLabels": {"team": "shop"}}}
SHOP = manifest("Namespace", "shop", metadata={"labels": {"team": "shop"}})
DRAINS = {
    "a replica": (served(), "safe", "moved"),
    "the only replica": ([web()], "not-safe", "moved"),
    "scratch data": (served({"volumes": [{"name": "tmp", "emptyDir": {}}]}), "safe-with-losses", "lost moved"),
    "a Job with no retry": (job(backoffLimit=0), "not-safe", "lost"),
    "a Job on its last try": (job(2, backoffLimit=2), "not-safe", "lost"),
    "a Job with one retry left": (job(1, backoffLimit=2), "safe", "moved"),
    "a Job that ignores evictions": (job(backoffLimit=0, podFailurePolicy=IGNORING), "safe", "moved"),
    "a Job that fails on a signal": (
        job(podFailurePolicy={"rules": [{"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}]}),
        "not-safe",
        "lost",
    ),
    "a Job that was not read": ([web(kind="Job")], "unknown", "uncertain"),
    "a local volume": (disk(**tied_to(HOSTNAME, "worker-1")), "not-safe", "unschedulable"),
    "a volume in a zone with other nodes": (disk(**tied_to(ZONE, "b")), "safe", "moved"),
    "a volume that was not read": (served(using()), "unknown", "uncertain"),
    "nodes that may be full of disks": ([*full_of_disks(7), *disk(**CSI)], "unknown", "uncertain"),
    "nodes with few disks": ([*full_of_disks(1), *disk(**CSI)], "safe", "moved"),
    "a spread over zones": (served(spread("web")), "not-safe", "unschedulable"),
    "a spread that honours the cordon": (served(spread("web", nodeTaintsPolicy="Honor")), "safe", "moved"),
    "anti-affinity by zone": (served(avoiding("web", ZONE)), "not-safe", "unschedulable"),
    "avoided from another namespace": (
        [*served(), cache("worker-3", avoiding("web", ZONE, namespaces=["shop"]), "db")],
        "not-safe",
        "unschedulable",
    ),
    "avoided by a Namespace's labels": (
        [*served(), SHOP, cache("worker-3", avoiding("web", ZONE, **TEAM), "db")],
        "not-safe",
        "unschedulable",
    ),
    "affinity to a pod elsewhere": ([*served(beside("cache")), cache("worker-3")], "safe", "moved"),
    "affinity to no pod": (served(beside("cache")), "not-safe", "unschedulable"),
    "a device claim": (served({"resourceClaims": [{"name": "gpu"}]}), "unknown", "uncertain"),
    "another scheduler": (served({"schedulerName": "volcano"}), "unknown", "uncertain"),
    "Fargate": ([node(metadata=FARGATE), *served({"nodeSelector": {"no": "where"}})], "safe", "moved"),
}
LOSSES = {
    "a replica": (served(), "safe", "moved"),
    "a StatefulSet's pod": (served(kind="StatefulSet"), "not-safe", "hanging"),
    "an attached disk": ([*disk(**CSI), attachment("worker-1")], "not-safe", "hanging"),
    "a share that is not attached": (disk(**CSI), "safe", "moved"),
    "a disk for many nodes": ([*disk(accessModes=["ReadWriteMany"], **CSI), attachment("worker-1")], "safe", "moved"),
    "a Job that waits for the end": (job(podReplacementPolicy="Failed"), "not-safe", "hanging"),
    "a Job with a failure policy": (job(podFailurePolicy=IGNORING), "not-safe", "hanging"),
    "a plain Job": (job(), "safe", "moved"),
}
QUESTIONS = {f"drain: {name}": (drain, predict_drain, *case) for name, case in DRAINS.items()}
QUESTIONS |= {f"loss: {name}": (node_loss, predict_node_loss, *case) for name, case in LOSSES.items()}


def lists_with_pods(answer):
    return " ".join(name for name in LISTS if getattr(answer, name))


@pytest.mark.django_db
@pytest.mark.parametrize(("predict", "from_store", "items", "verdict", "lists"), **cases(QUESTIONS))
def test_the_verdict(predict, from_store, items, verdict, lists):
    everything = {(each["kind"], each["metadata"]["name"]): each for each in (*NODES, *items)}.values()
    store_poll(*everything)

    answer = predict(snapshot_of(*everything), ["worker-1"])

    assert (answer.verdict, lists_with_pods(answer)) == (verdict, lists)
    assert from_store(viewpoint(), ["worker-1"]) == answer


def test_a_pod_can_follow_one_that_is_placed_after_it():
    follower = web(beside("cache") | {"priority": 5})
    answer = drain(snapshot_of(*NODES, follower, cache("worker-1")), ["worker-1"])

    assert len(answer.moved) == 2
    assert len({move.fits_on for move in answer.moved}) == 1


@pytest.mark.parametrize(("lease_age", "lists"), [(5, "moved"), (35, "unschedulable")])
def test_no_pod_is_placed_on_a_node_that_is_silent_but_still_ready(lease_age, lists):
    snapshot = snapshot_of(*NODES[:2], lease(), lease("worker-2", lease_age), web())

    assert lists_with_pods(drain(snapshot, ["worker-1"])) == lists


def test_nothing_is_safe_while_a_registry_is_down():
    snapshot = snapshot_of(*NODES, *served(), not_pulled("cart", "worker-2"), not_pulled("orders", "worker-3"))
    findings_in(snapshot)

    answer = drain(snapshot, ["worker-1"])

    assert answer.verdict == "unknown"
    assert "registry-failing (down)" in answer.uncertain[0].why


def ordered(first_is_ready, **spec):
    first = merged(
        web(kind="StatefulSet", name="web-0", on="worker-2"), {} if first_is_ready else {"status": {"conditions": []}}
    )
    others = [web(kind="StatefulSet"), web(kind="StatefulSet", name="web-2", on="worker-3")]
    return [first, *others, manifest("StatefulSet", "web", "shop", spec={"replicas": 3, **spec})]


def quota(used):
    return manifest("ResourceQuota", "pods", "shop", status={"hard": {"pods": "2"}, "used": {"pods": used}})


@pytest.mark.parametrize(
    ("items", "verdict"),
    [
        (ordered(first_is_ready=False), "not-safe"),
        (ordered(first_is_ready=True), "safe"),
        (ordered(first_is_ready=False, podManagementPolicy="Parallel"), "safe"),
        (served({"restartPolicy": "Never"}, kind="Workflow"), "unknown"),
        ([*served(), quota("3")], "not-safe"),
        ([*served(), quota("2")], "safe"),
        (
            [*served(), manifest("ReplicaSet", "web", "shop", spec={"template": {"spec": {"nodeName": "worker-1"}}})],
            "unknown",
        ),
    ],
)
def test_a_drain_is_not_green_if_no_replacement_may_come(db, items, verdict):
    store_poll(*NODES, *map(lease, ZONES), *items)

    assert drain(snapshot_of(*NODES, *items), ["worker-1"]).verdict == verdict
    assert predict_drain(viewpoint("prod"), ["worker-1"]).verdict == verdict


@pytest.mark.parametrize(("members", "verdict"), [(1, "not-safe"), (2, "not-safe"), (3, "safe")])
def test_a_control_plane_needs_a_majority(members, verdict):
    role = {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}
    etcd = pod("etcd-worker-1", "kube-system", metadata={"annotations": {"kubernetes.io/config.mirror": "x"}})
    snapshot = snapshot_of(*(merged(each, role) for each in NODES[:members]), *NODES[members:], etcd)

    assert node_loss(snapshot, ["worker-1"]).verdict == verdict


def test_a_drain_whose_budgets_were_not_read_is_not_green():
    snapshot = snapshot_of(*NODES, *served())
    snapshot.missing = {"PodDisruptionBudget": "not in the input"}

    assert drain(snapshot, ["worker-1"]).verdict == "unknown"
