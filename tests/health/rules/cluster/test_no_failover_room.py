import pytest

from tests.support.builders import findings_in, lease, node, owned_by, pod, snapshot_of
from tests.support.placement import HOSTNAME, needing

SPARE = node("worker-2")


def finding_for(spec, *others, kind="ReplicaSet"):
    snapshot = snapshot_of(node(), pod(spec=spec, metadata=owned_by(kind, "web")), *others)
    return findings_in(snapshot).get(("no-failover-room", "prod"))


def neighbour(**requests):
    return pod("agent", node="worker-2", spec=needing(**requests), metadata=owned_by("DaemonSet", "agent"))


@pytest.mark.parametrize(
    ("spec", "others", "cause"),
    [
        pytest.param(needing(cpu="2"), [SPARE, neighbour(cpu="1500m")], None, id="cpu-just-enough"),
        pytest.param(needing(cpu="2"), [SPARE, neighbour(cpu="1501m")], "cpu", id="cpu-short"),
        pytest.param(needing(memory="6Gi"), [SPARE, neighbour(memory="6Gi")], None, id="memory-just-enough"),
        pytest.param(needing(memory="6Gi"), [SPARE, neighbour(memory="6145Mi")], "memory", id="memory-short"),
        pytest.param({}, [node("worker-2", status={"allocatable": {"pods": "2"}}), neighbour()], None, id="one-slot"),
        pytest.param({}, [node("worker-2", status={"allocatable": {"pods": "1"}}), neighbour()], "pods", id="no-slot"),
        pytest.param({"nodeSelector": {HOSTNAME: "worker-1"}}, [SPARE], "constraints", id="pinned"),
        pytest.param({}, [SPARE, lease("worker-2", age=45)], "constraints", id="a-silent-node-is-no-spare"),
        pytest.param(needing(cpu="2"), [], None, id="one-node-cluster"),
    ],
)
def test_the_cause_is_what_the_other_nodes_lack(spec, others, cause):
    finding = finding_for(spec, *others)

    assert (finding and finding.cause) == cause


def test_it_names_the_pods_and_the_what_if_to_run():
    finding = finding_for(needing(cpu="3"), SPARE, neighbour(cpu="1"))

    assert finding.evidence[0] == "Without worker-1, 1 pod (shop/web-1) would fit nowhere: too little cpu (1 node)."
    assert finding.commands == ["kubevitals whatif node-loss worker-1 --context prod"]


def test_daemon_pods_need_no_other_node():
    assert finding_for({"nodeSelector": {HOSTNAME: "worker-1"}}, SPARE, kind="DaemonSet") is None


@pytest.mark.parametrize(("from_class", "cause"), [("nvidia.com/gpu", None), ("example.com/other", "constraints")])
def test_no_node_need_list_a_device_that_comes_from_a_device_class(from_class, cause):
    status = {"extendedResourceClaimStatus": {"requestMappings": [{"resourceName": from_class}]}}
    user = pod(spec=needing(**{"nvidia.com/gpu": "1"}), metadata=owned_by("ReplicaSet", "web"), status=status)

    finding = findings_in(snapshot_of(node(), SPARE, user)).get(("no-failover-room", "prod"))

    assert (finding and finding.cause) == cause
