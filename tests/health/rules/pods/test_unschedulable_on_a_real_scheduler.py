"""Each `detail` of `pod-pending`, on one real cluster whose scheduler has refused a pod of each kind."""

from datetime import UTC, datetime, timedelta

import pytest

from health.engine.diagnosis import diagnose
from health.policy import Policy
from tests.support.builders import merged, snapshot_of
from tests.support.lab import Lab
from tests.support.placement import (
    ZONE,
    add_bound_claim,
    avoiding,
    beside,
    needing,
    node_affinity,
    spread,
    tied_to,
)
from tests.support.processes import eventually
from tests.support.storage_builders import text_of, using

GPU = "example.com/gpu"
LISTS = {"Node": "nodes", "Pod": "pods", "PersistentVolume": "persistentvolumes"}
LISTS["PersistentVolumeClaim"] = "persistentvolumeclaims"


def labelled(pool, zone, **fields):
    return merged({"metadata": {"labels": {"pool": pool, ZONE: zone}}}, fields)


def taint(key, value=""):
    return {"taints": [{"key": key, "value": value, "effect": "NoSchedule"}]}


def in_pool(pool, *specs):
    spec = {"nodeSelector": {"pool": pool}}
    for more in specs:
        spec = merged(spec, more)
    return spec


def with_device(name):
    spec = needing(**{name: "1"})
    spec["containers"][0]["resources"]["limits"] = {name: "1"}
    return spec


NODES = {
    "control": labelled("control", "a", spec=taint("node-role.kubernetes.io/control-plane")),
    "web-a": labelled("web", "a", metadata={"labels": {"disktype": "ssd"}}),
    "web-b": labelled("web", "b"),
    "batch-1": labelled("batch", "c", spec={"unschedulable": True}),
    "gpu-1": labelled(
        "gpu", "a", spec=taint("dedicated", "ml"), status={"capacity": {GPU: 1}, "allocatable": {GPU: 1}}
    ),
}
RESIDENTS = {
    "ingress-a": ("web-a", "ingress", needing(443, cpu="3", memory="8Gi")),
    "ingress-b": ("web-b", "ingress", needing(443, cpu="2500m", memory="8Gi")),
    "loner": ("web-a", "loner", avoiding("noisy", ZONE)),
    "cache": ("gpu-1", "cache", {}),
    "spread-a": ("web-a", "spread", {}),
    "spread-b": ("web-b", "spread", {}),
}
# The pod's spec, its detail, what the finding must say, and whether that is a warning after two minutes.
CASES = {
    "value-typo": ({"nodeSelector": {"disktype": "sdd"}}, "node-selector", "disktype=sdd", "have disktype=ssd", True),
    "key-typo": ({"nodeSelector": {"disk-type": "ssd"}}, "node-selector", "disk-type=ssd", "have disktype=ssd", True),
    "never-both": (in_pool("gpu", {"nodeSelector": {"disktype": "ssd"}}), "node-selector", "pool=gpu", "all", True),
    "no-such-zone": (node_affinity(ZONE, "In", "d"), "node-affinity", f"no node has {ZONE}=d", "a or b or c", True),
    "pool-cordoned": (in_pool("batch"), "cordoned", "batch-1", "uncordon batch-1", False),
    "rest-is-full": (needing(cpu="2"), "cordoned", "batch-1 would take it", "at most 1 is unrequested", False),
    "device-tainted": (with_device(GPU), "taint", "dedicated=ml:NoSchedule", '{key: dedicated, value: "ml"', True),
    "device-typo": (with_device("example.com/gpus"), "other-resource", "no node", f"offer {GPU})", True),
    "too-large": (needing(cpu="64"), "cpu", "64 cpu", "has 3500m allocatable", True),
    "no-memory": (in_pool("web", needing(memory="5Gi")), "memory", "5Gi memory", "at most 4Gi", False),
    "port": (in_pool("web", needing(443)), "host-port", "443/TCP", "default/ingress-a", True),
    "avoids": (in_pool("web", avoiding("ingress")), "anti-affinity", "app=ingress", "default/ingress-b", True),
    "noisy": ({"nodeSelector": {"disktype": "ssd"}}, "anti-affinity", "Pod default/loner", "zone", True),
    "no-partner": (beside("db"), "pod-affinity", "app=db", "there is none in default", True),
    "partner-away": (in_pool("web", beside("cache")), "pod-affinity", "app=cache", "those are on gpu-1", False),
    "spread": (node_affinity("pool", "Exists") | spread("spread"), "cordoned", "batch-1", "only to c", False),
    "by-pool": (
        node_affinity("pool", "In", "web", "gpu") | spread("spread", "pool"),
        "spread",
        "only to gpu",
        "web 2",
        False,
    ),
    "spread-key": (spread("x", "rack"), "spread", "label rack", "topologyKey", True),
    "far-volume": (in_pool("web", using("in-c")), "volume-zone", f"{ZONE}=c", "in zone a, b", True),
    "node-gone": (using("on-old"), "volume-zone", "hostname=old-1", "which no node has", True),
    "no-claim": (using("absent"), "claim", '"absent" not found', "correct claimName", False),
}


@pytest.fixture
def refused(own_control_plane):
    api = own_control_plane
    lab = Lab(api, renew_every=600)
    for name, fields in NODES.items():
        lab.add_node(name, **fields)
    add_bound_claim(api, "in-c", **tied_to(ZONE, "c"))
    add_bound_claim(api, "on-old", **tied_to("kubernetes.io/hostname", "old-1"))
    for name, (node, app, spec) in RESIDENTS.items():
        lab.add_pod(name, node, metadata={"labels": {"app": app}}, spec=spec)
    for name, (spec, *_) in CASES.items():
        lab.add_pod(name, "", metadata={"labels": {"app": name}}, spec=spec)
    lab.close()
    api.start_scheduler()
    eventually(lambda: all(pod["status"].get("conditions") for pod in api.get("/api/v1/pods")["items"]))
    api.stop("kube-scheduler")
    return [item | {"kind": kind} for kind, path in LISTS.items() for item in api.get(f"/api/v1/{path}")["items"]]


def pending_in(items, missing=()):
    now = datetime.now(UTC) + timedelta(minutes=2)
    snapshot = snapshot_of(*(item for item in items if item["kind"] not in missing), now=now)
    snapshot.missing |= dict.fromkeys(missing, "not read")
    return {each.name: each for each in diagnose(snapshot, now, Policy()).findings if each.rule == "pod-pending"}


def test_the_objects_name_the_obstacle_and_without_nodes_the_message_does(refused):
    found = pending_in(refused)

    for name, (_, detail, in_summary, in_text, is_alarm) in CASES.items():
        finding = found[name]
        assert (name, finding.detail, finding.severity.is_alarm) == (name, detail, is_alarm)
        assert in_summary in finding.summary
        assert in_text in text_of(finding)

    found = pending_in(refused, missing=["Node"])
    # The message counts nodes, and can't show which of them the pod was meant for.
    for name in CASES.keys() - {"pool-cordoned", "rest-is-full", "device-tainted", "spread"}:
        assert (name, found[name].detail) == (name, CASES[name][1])
