import pytest

from tests.support.builders import ago, condition, event, findings_in, merged, next_poll, snapshot_of
from tests.support.pod_builders import cases, exited, outcome, pod_with, running, terminating, unscheduled, waiting
from tests.support.shared_cause_builders import (
    NAMES,
    crashing,
    healthy,
    incidents,
    nodes,
    not_pulled,
    not_set_up,
    pulled,
    replica,
    starting,
)

RULE = "node-failing-pods"
SANDBOX = "Failed to create pod sandbox: rpc error: code = Unknown desc = "
CNI = f'{SANDBOX}failed to setup network for sandbox "7168": '
NO_ADDRESS = f"{CNI}failed to allocate for range 0: no IP addresses available in range set: 10.244.2.1-10.244.2.254"
NO_AGENT = f'{CNI}plugin type="calico" failed (add): stat /var/lib/calico/nodename: no such file or directory'
GPUS = {"status": {"capacity": {"nvidia.com/gpu": "8"}, "allocatable": {"nvidia.com/gpu": "0"}}}
NO_ROUTE = "failed to do request: dial tcp 10.0.0.5:443: connect: no route to host"


def found(*items, count=3, **overrides):
    return findings_in(snapshot_of(*nodes(count, **overrides), *items))


def on_w1(*items, **options):
    return found(*items, **options).get((RULE, "w1"))


def crashes(on="w1", workloads=NAMES, **fields):
    return [crashing(workload, on, **fields) for workload in workloads]


def agent(name, on, *, fails=False, **fields):
    return (crashing if fails else replica)(name, on, kind="DaemonSet", **fields)


ERRORS = {
    "host-local": (NO_ADDRESS, "addresses"),
    "AWS": (f"{CNI}add cmd: failed to assign an IP address to container", "addresses"),
    "Cilium's range": (
        f"{CNI}unable to allocate IP via local cilium agent: postIpamFailure range is full",
        "addresses",
    ),
    "Cilium's ENIs": (f"{CNI}postIpamFailure No more IPs available", "addresses"),
    "Azure": (f"{CNI}Failed to allocate address: No available addresses", "addresses"),
    "Calico's pool": (f"{CNI}failed to request IPv4 addresses: Assigned 0 out of 1 requested", "addresses"),
    "Calico's agent": (NO_AGENT, "network"),
    "Cilium's agent": (f"{CNI}dial unix /var/run/cilium/cilium.sock: no such file or directory", "network"),
    "CRI-O": (f"{SANDBOX}failed to create pod network sandbox k8s_cart: context deadline exceeded", "network"),
    "pids": (f"{SANDBOX}fork/exec /proc/self/exe: resource temporarily unavailable", "pids"),
    "memory": (f"{SANDBOX}fork/exec /usr/bin/containerd-shim: cannot allocate memory", "memory"),
    "leaked cgroups": (f"{SANDBOX}mkdir /sys/fs/cgroup/memory/kubepods/pod1: no space left on device", "cgroup"),
    "cgroup driver": (f'{SANDBOX}expected cgroupsPath to be of format "slice:prefix:name"', "cgroup"),
    "read-only": (f"{SANDBOX}mkdir /var/lib/containerd/tmp: read-only file system", "filesystem"),
    "reserved name": (f'{SANDBOX}failed to reserve sandbox name "cart_shop_0"', "runtime"),
    "no runc": (f'{SANDBOX}exec: "runc": executable file not found in $PATH', "runtime"),
    "no AppArmor tool": (f'{SANDBOX}get version: exec: "apparmor_parser": executable file not found', "runtime"),
    "no iptables": (f'{CNI}could not initialize: exec: "iptables": executable file not found in $PATH', "network"),
    "lost content": (f"{SANDBOX}error unpacking image: content digest sha256:bb: not found", "runtime"),
    "their own network": (f"{CNI}cannot find a network-attachment-definition (vlan) in namespace (shop)", None),
    "their own sysctl": (f"{SANDBOX}OCI runtime create failed: open /proc/sys/net/x: no such file", None),
    "their own runtime class": (f'{SANDBOX}no runtime for "kata" is configured', None),
}


@pytest.mark.parametrize(("error", "cause"), **cases(ERRORS))
def test_the_error_of_two_workloads_names_the_cause(error, cause):
    assert outcome(on_w1(*not_set_up(error))) == (cause and f"{cause} warning")


def got_past_it():
    items = not_set_up(NO_AGENT)
    return [*items, *(event(pod, "Pulling", "Pulling image", 2) for pod in items[:2])]


def torn_down(error):
    pods = [terminating(replica(workload, "w1"), 300) for workload in NAMES[:2]]
    return [*pods, *(event(pod, "FailedKillPod", error) for pod in pods)]


def not_started(error, reason="CreateContainerError"):
    return [*(starting(workload, "w1", state=waiting(reason, error)) for workload in NAMES), *healthy("w2")]


def killed(limits):
    base = pod_with(running(50), exited(60, 137, "OOMKilled", ran=900), restarts=1, container={"resources": limits})
    return [*(replica(workload, "w1", base) for workload in NAMES), *healthy("w2")]


def refused(count):
    message = "Pod was rejected: Allocate failed due to no healthy devices present"
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message, "startTime": ago(200)}
    metadata = [{"name": f"train-{n}", "uid": f"{n}", "creationTimestamp": ago(200)} for n in range(count)]
    pods = [replica("train", "w1", metadata=each) for each in metadata]
    return [pod | {"status": status} for pod in pods]


NO_DRIVER = 'MountDevice failed for volume "v" : driver name ebs.csi.aws.com not found in the list of registered CSI'
OTHER_REVISION = {"metadata": {"labels": {"controller-revision-hash": "old"}}}
SITUATIONS = {
    "pulls that miss the node's content": (
        [not_pulled(name, "w1", "content digest sha256:bb: not found") for name in NAMES[:2]],
        "runtime warning",
    ),
    "one workload": (not_set_up(NO_ADDRESS, workloads=NAMES[:1]), None),
    "for a minute": (not_set_up(NO_ADDRESS, age=60), "addresses info"),
    "for over a minute": (not_set_up(NO_ADDRESS, age=61), "addresses warning"),
    "a passing sandbox error": (got_past_it(), None),
    "two errors": ([*not_set_up(NO_ADDRESS, workloads=["a"]), *not_set_up(NO_AGENT, workloads=["b"])], None),
    "teardown": (torn_down("failed to destroy network for sandbox: Unauthorized"), "network warning"),
    "stopping": (torn_down("failed to KillContainer: context deadline exceeded"), "runtime warning"),
    "a driver that may be starting": (not_set_up(NO_DRIVER, age=300, reason="FailedMount"), "storage-driver info"),
    "a missing driver": (not_set_up(NO_DRIVER, age=301, reason="FailedMount"), "storage-driver warning"),
    "a GPU driver": (not_started("nvidia-container-cli: initialization error: nvml error"), "device warning"),
    "a missing Secret": (not_started('secret "keys" not found', "CreateContainerConfigError"), None),
    "a Secret's volume": (
        [*not_set_up('secret "keys" not found', workloads=NAMES, age=400, reason="FailedMount"), *healthy("w2")],
        None,
    ),
    "the node's OOM": (killed({}), "memory warning"),
    "their own limits": (killed({"limits": {"memory": "256Mi"}}), None),
    "three refusals": (refused(3), "device warning"),
    "two refusals": (refused(2), None),
    "three crashes": ([*crashes(), *healthy("w2")], "unknown warning"),
    "three that are cut off": ([*crashes(said="dial tcp 10.0.0.1:53: i/o timeout"), *healthy("w2")], "network warning"),
    "two crashes": ([*crashes(workloads=NAMES[:2]), *healthy("w2")], None),
    "three with no siblings": (crashes(), None),
    "one of three with no sibling": ([*crashes(), *healthy("w2", NAMES[:2])], None),
    "siblings of another revision": ([*crashes(), *healthy("w2", **OTHER_REVISION)], None),
    "three that fail everywhere": ([*crashes(), *crashes("w2")], None),
    "one that fails elsewhere too": ([*crashes(), *healthy("w2"), crashing("cart", "w3")], None),
    "three bad tags": ([*(not_pulled(name, "w1", "not found") for name in NAMES), *healthy("w2")], None),
    "pulls that work elsewhere": (
        [*(not_pulled(name, "w1", NO_ROUTE) for name in NAMES), *pulled("other", "w2")],
        "network warning",
    ),
    "pulls that nobody else tried": ([*(not_pulled(name, "w1", NO_ROUTE) for name in NAMES), *healthy("w2")], None),
    "a network agent": ([agent("calico-node", "w1", fails=True), agent("calico-node", "w2")], "network warning"),
    "a device agent whose crashes are an alarm already": (
        [agent("nvidia-device-plugin", "w1", fails=True), agent("nvidia-device-plugin", "w2")],
        "device warning",
    ),
    "a device agent": (
        [agent("nvidia-device-plugin", "w1", fails=True, age=301), agent("nvidia-device-plugin", "w2")],
        "device warning",
    ),
    "an agent that fails everywhere": ([agent("cilium", on, fails=True) for on in ("w1", "w2", "w3")], None),
    "a DaemonSet that is no agent": ([agent("fluent-bit", "w1", fails=True), agent("fluent-bit", "w2")], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(SITUATIONS))
def test_when_the_node_is_to_blame(items, expected):
    findings = found(*items)

    assert outcome(findings.get((RULE, "w1"))) == expected
    if expected and "warning" in expected:
        assert incidents(findings) == [f"{RULE} w1"]


def test_three_broken_apps_on_the_only_node_are_three_incidents():
    assert len(incidents(found(*crashes(), count=1))) == 3


@pytest.mark.parametrize(("age", "expected"), [(290, "network info"), (310, "network warning")])
def test_a_node_that_has_just_become_ready_has_five_minutes(age, expected):
    fresh = {"status": {"conditions": [condition("Ready", since=age + 10)]}}

    assert outcome(on_w1(*not_set_up(NO_AGENT, age=age), w1=fresh)) == expected


def test_a_node_that_is_not_ready_is_left_to_node_down():
    down = {"status": {"conditions": [condition("Ready", "False", 600)]}}

    assert on_w1(*not_set_up(NO_AGENT), w1=down) is None


def test_a_crash_that_has_nothing_to_do_with_it_stays_apart():
    findings = found(*not_set_up(NO_ADDRESS), crashing("search", "w1"))

    assert incidents(findings) == ["container-failing search-w1", f"{RULE} w1"]


def test_a_lone_replica_that_failed_with_the_rest_is_folded_and_an_older_one_is_not():
    findings = found(*crashes(), *healthy("w2"), crashing("lone", "w1", 280), crashing("old", "w1", 3000))

    assert incidents(findings) == ["container-failing old-w1", f"{RULE} w1"]


def test_nodes_with_one_fault_are_one_incident_that_names_their_zone():
    zones = {f"w{n}": {"metadata": {"labels": {"topology.kubernetes.io/zone": z}}} for n, z in enumerate("aabbb", 1)}
    sick = [*not_set_up(NO_ADDRESS), *not_set_up(NO_ADDRESS, "w2", ["cart"]), *not_set_up(NO_AGENT, "w5")]
    findings = found(*sick, *healthy("w3"), *healthy("w4"), count=5, **zones)

    assert findings[RULE, "w1"].group == findings[RULE, "w2"].group != findings[RULE, "w5"].group
    assert "only on nodes of zone a, not on b" in findings[RULE, "w2"].summary


def test_an_agent_that_is_broken_everywhere_is_the_root_of_its_nodes():
    agents = [agent("calico-node", on, fails=True, age=400) for on in ("w1", "w2", "w3")]
    findings = found(*agents, *not_set_up(NO_AGENT), *not_set_up(NO_AGENT, "w2"))

    assert findings[RULE, "w1"].caused_by == findings["container-failing", "calico-node-w1"].id
    assert len({finding.group for finding in findings.values() if finding.severity.is_alarm}) == 1


def test_pressure_on_the_node_is_the_root():
    pressed = {"status": {"conditions": [condition("PIDPressure", since=400), condition("Ready")]}}

    assert incidents(found(*not_set_up(ERRORS["pids"][0]), w1=pressed)) == ["node-pressure w1"]


@pytest.mark.parametrize("symptoms", [crashes, lambda workloads: not_set_up(NO_ADDRESS, workloads=workloads)])
def test_it_holds_until_its_last_symptom_ends(symptoms):
    snapshot = snapshot_of(*nodes(), *symptoms(workloads=NAMES), *healthy("w2"))
    first = findings_in(snapshot)[RULE, "w1"]
    later = next_poll(snapshot, *nodes(at=10), *symptoms(workloads=NAMES[:1]), *healthy("w2"), seconds=10)
    last = next_poll(snapshot, *nodes(at=20), crashing("search", "w1"), *healthy("w2", ["search"]), seconds=20)

    assert (later[RULE, "w1"].group, outcome(later[RULE, "w1"])) == (first.group, outcome(first))
    assert (RULE, "w1") not in last


def test_it_does_not_speak_in_the_present_of_pods_that_are_up_again():
    snapshot = snapshot_of(*nodes(), *crashes(), *healthy("w2"))
    findings_in(snapshot)
    back = healthy("w1", base=pod_with(running(0), exited(20), restarts=5))

    assert "now up again" in next_poll(snapshot, *nodes(at=10), *back, *healthy("w2"), seconds=10)[RULE, "w1"].summary


def wanting_a_gpu(name, count="1"):
    spec = {"containers": [{"name": "app", "resources": {"requests": {"nvidia.com/gpu": count}}}]}
    return unscheduled(900, "0/3 nodes are available: 3 Insufficient nvidia.com/gpu.", name, spec=spec)


def test_unhealthy_devices_explain_the_pods_that_would_fit():
    findings = found(wanting_a_gpu("train"), wanting_a_gpu("huge", "16"), w1=GPUS)

    assert incidents(findings) == [f"{RULE} w1", "pod-pending huge"]
    assert "8 nvidia.com/gpu, and 0 are allocatable" in " ".join(findings[RULE, "w1"].evidence)


DEVICES = {
    "none healthy": (GPUS, [], "device warning"),
    "one healthy": (merged(GPUS, {"status": {"allocatable": {"nvidia.com/gpu": "1"}}}), [], None),
    "none there": (merged(GPUS, {"status": {"capacity": {"nvidia.com/gpu": "0"}}}), [], None),
    "cordoned": (GPUS | {"spec": {"unschedulable": True}}, [], "device info"),
    "its plugin has just started": (
        GPUS,
        [agent("gpu-device-plugin", "w1", base=pod_with(running(30)))],
        "device info",
    ),
}


@pytest.mark.parametrize(("node", "items", "expected"), **cases(DEVICES))
def test_devices_at_first_sight(node, items, expected):
    assert outcome(on_w1(*items, w1=node)) == expected


def test_devices_that_fail_while_we_watch_have_five_minutes():
    snapshot = snapshot_of(*nodes())
    polls = [next_poll(snapshot, *nodes(at=at, w1=GPUS), seconds=at) for at in (10, 310, 311)]

    assert [outcome(findings[RULE, "w1"]) for findings in polls] == ["device info", "device info", "device warning"]


def test_the_remedy_is_to_cordon_and_read_the_log_that_its_system_has():
    talos = {"status": {"nodeInfo": {"osImage": "Talos (v1.9.0)"}}}

    commands = on_w1(*not_set_up(NO_AGENT), agent("calico-node", "w1"), w1=talos).commands

    assert commands == [
        "kubectl --context prod cordon w1",
        "kubectl --context prod -n shop logs calico-node-w1 --all-containers --tail=100",
        "talosctl -n w1 logs cri",
    ]


def test_the_last_healthy_node_is_not_to_be_cordoned():
    assert not [each for each in on_w1(*not_set_up(NO_AGENT), count=1).commands if "cordon" in each]
