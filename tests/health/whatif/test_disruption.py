import pytest

from health.errors import InputError
from health.pods.requests import NodeLoad
from health.whatif.disruption import drain, node_loss
from tests.support.builders import ago, condition, manifest, merged, node, owned_by, pod, snapshot_of
from tests.support.placement import avoiding, needing, node_affinity

NODES = (node(), node("worker-2"))
TAINTED = {"spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]}}


def replica(name="web-1", kind="ReplicaSet", app="web", **fields):
    return merged(pod(name, metadata=owned_by(kind, app) | {"labels": {"app": app}}), fields)


def resident(spec=None, app="other", **fields):
    return replica("resident", app=app, spec={"nodeName": "worker-2", **(spec or {})}, **fields)


def budget(allowed, healthy):
    status = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": healthy - allowed}
    return manifest("PodDisruptionBudget", "web", "shop", spec={"selector": {}}, status=status)


def names(outcomes):
    return [outcome.name for outcome in outcomes]


@pytest.mark.parametrize(
    ("spec", "target", "others", "why"),
    [
        pytest.param(needing(cpu="3500m"), {}, [], None, id="exactly-enough"),
        pytest.param(needing(cpu="3501m"), {}, [], "too little cpu", id="a-millicore-short"),
        pytest.param(needing(**{"example.com/gpu": "1"}), {}, [], "too little example.com/gpu", id="device"),
        pytest.param({}, {"status": {"allocatable": {"pods": "1"}}}, [resident()], "no pod slot left", id="slots"),
        pytest.param(needing(cpu="0"), {}, [resident(needing(cpu="9"))], None, id="no-request-fits-a-full-node"),
        pytest.param(
            needing(memory="7Gi"),
            {},
            [resident(needing(memory="6Gi"), metadata={"deletionTimestamp": ago(0)})],
            "too little memory",
            id="terminating-pods-hold-room",
        ),
        pytest.param({}, {"spec": {"unschedulable": True}}, [], "cordoned", id="cordoned"),
        pytest.param({}, {"status": {"conditions": []}}, [], "no other node is Ready", id="not-ready"),
        pytest.param({}, TAINTED, [], "untolerated taint gpu", id="taint"),
        pytest.param({"tolerations": [{"key": "gpu", "value": "yes"}]}, TAINTED, [], None, id="tolerated"),
        pytest.param({"nodeSelector": {"disk": "ssd"}}, {}, [], "node selector", id="selector"),
        pytest.param(node_affinity("disk", "In", "ssd"), {}, [], "node affinity", id="affinity"),
        pytest.param(node_affinity("disk", "NotIn", "ssd"), {}, [], None, id="affinity-met"),
        pytest.param(avoiding("other"), {}, [resident()], "pod anti-affinity", id="avoids-a-resident"),
        pytest.param({}, {}, [resident(avoiding("web"))], "pod anti-affinity", id="avoided-by-a-resident"),
        pytest.param(avoiding("other", namespaces=["db"]), {}, [resident()], None, id="avoids-another-namespace"),
        pytest.param(needing(80), {}, [resident(needing(80))], "host port in use", id="host-port"),
        pytest.param(needing(80), {}, [resident(needing(80), status={"phase": "Failed"})], None, id="port-freed"),
    ],
)
def test_a_pod_fits_unless_something_keeps_it_off(spec, target, others, why):
    outcome = node_loss(snapshot_of(node(), node("worker-2", **target), replica(spec=spec), *others), ["worker-1"])

    assert [each.why.partition(" (")[0] for each in outcome.unschedulable] == ([why] if why else [])
    assert [move.fits_on for move in outcome.moved] == ([] if why else ["worker-2"])


@pytest.mark.parametrize("spec", [needing(cpu="2"), avoiding("web"), needing(80)], ids=["room", "affinity", "port"])
def test_moved_pods_get_in_each_others_way(spec):
    outcome = node_loss(snapshot_of(*NODES, replica(spec=spec), replica("web-2", spec=spec)), ["worker-1"])

    assert (names(outcome.moved), names(outcome.unschedulable)) == (["web-1"], ["web-2"])


def test_a_long_search_skips_only_nodes_that_are_too_full():
    spares = [node(f"spare-{number}") for number in range(80)]
    large = [replica(f"large-{n}", app=f"large-{n}", spec=needing(cpu="3")) for n in range(81)]
    small = [replica(f"small-{n}", app=f"small-{n}", spec=needing(cpu="500m")) for n in range(81)]

    outcome = node_loss(snapshot_of(node(), *spares, *large, *small), ["worker-1"])

    assert [name[:5] for name in names(outcome.unschedulable)] == ["large", "small"]
    assert outcome.unschedulable[1].why == "too little cpu (80 nodes)"


def test_room_comes_from_the_assumed_load_of_a_partial_snapshot():
    snapshot = snapshot_of(*NODES, replica(spec=needing(cpu="1")))
    snapshot.assume_load("worker-2", NodeLoad(requests={"cpu": 3000}))

    assert names(drain(snapshot, ["worker-1"]).unschedulable) == ["web-1"]


def test_bare_pods_and_local_data_are_lost_but_daemons_are_not_mentioned():
    scratch = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
    pods = pod("bare"), replica("cache", spec=scratch), replica(), replica("agent", "DaemonSet", spec=scratch)

    outcome = drain(snapshot_of(*NODES, *pods), ["worker-1"])

    assert names(outcome.lost) == ["bare", "cache"]
    assert names(outcome.moved) == ["cache", "web-1"]


def test_a_stateful_pod_hangs_when_its_node_is_lost_or_drained_while_silent():
    pods = replica("pg-0", "StatefulSet", "pg"), replica()
    silent = node(status={"conditions": [condition("Ready", "Unknown")]})

    assert names(node_loss(snapshot_of(*NODES, *pods), ["worker-1"]).hanging) == ["pg-0"]
    assert names(drain(snapshot_of(*NODES, *pods), ["worker-1"]).hanging) == []
    assert names(drain(snapshot_of(silent, NODES[1], *pods), ["worker-1"]).hanging) == ["pg-0"]


@pytest.mark.parametrize(("seconds", "hanging"), [(None, ["web-1"]), (300, [])])
def test_a_pod_that_tolerates_a_lost_node_for_ever_hangs(seconds, hanging):
    tolerant = replica(spec={"tolerations": [{"operator": "Exists", "tolerationSeconds": seconds}]})

    assert names(node_loss(snapshot_of(*NODES, tolerant), ["worker-1"]).hanging) == hanging


@pytest.mark.parametrize(
    ("allowed", "spec", "blocked"),
    [
        pytest.param(0, {}, ["web-1", "web-2"], id="nothing-allowed"),
        pytest.param(1, {}, [], id="one-at-a-time"),
        pytest.param(1, needing(cpu="4"), ["web-2"], id="the-first-never-comes-back"),
    ],
)
def test_budgets_block_a_drain_but_not_a_loss(allowed, spec, blocked):
    snapshot = snapshot_of(*NODES, budget(allowed, 2), replica(spec=spec), replica("web-2", spec=spec))

    drained, lost = drain(snapshot, ["worker-1"]), node_loss(snapshot, ["worker-1"])

    assert (names(drained.blocked), names(drained.workloads_at_zero)) == (blocked, [])
    assert (names(lost.blocked), names(lost.workloads_at_zero)) == ([], ["web"])


@pytest.mark.parametrize(("ready", "at_zero"), [("True", []), ("False", ["web"])])
def test_only_a_ready_replica_elsewhere_keeps_a_workload_up(ready, at_zero):
    other = resident(app="web", status={"conditions": [condition("Ready", ready)]})

    assert names(drain(snapshot_of(*NODES, replica(), other), ["worker-1"]).workloads_at_zero) == at_zero


def test_constraints_that_are_not_modelled_are_named():
    outcome = drain(snapshot_of(*NODES, replica(spec={"resourceClaims": [{"name": "gpu"}]})), ["worker-1"])

    assert outcome.not_modelled[0] == "device claims, for 1 pod: shop/web-1"


def test_unknown_pods_are_an_error_not_an_empty_node():
    snapshot = snapshot_of(*NODES)
    snapshot.missing["Pod"] = "no Pods in the input"

    with pytest.raises(InputError, match="needs the Pods"):
        drain(snapshot, ["worker-1"])
