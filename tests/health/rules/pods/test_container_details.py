"""What `container-failing` says beyond its cause."""

import pytest

from tests.support.builders import event, findings_in, merged, next_poll, node, owned_by, pod, snapshot_of
from tests.support.pod_builders import (
    LIVE_NODE,
    OF_WEB,
    cases,
    exited,
    finding_of,
    live_node_at,
    outcome,
    pod_with,
    running,
    waiting,
)

RULE = "container-failing"
BACK_OFF = waiting("CrashLoopBackOff")
LIMITED = {"resources": {"limits": {"memory": "2Gi"}}}
RUNC = "failed to create shim task: OCI runtime create failed: unable to start container process: "


def blocked(reason, message="", seconds=400, **fields):
    return pod_with(waiting(reason, message), unready_for=seconds, phase="Pending", **fields)


def crashing(code=1, message="", reason="Error", ran=0, **fields):
    return pod_with(BACK_OFF, exited(30, code, reason, ran, message), restarts=5, unready_for=300, **fields)


def sandbox(message):
    return [blocked("ContainerCreating"), event(pod(), "FailedCreatePodSandBox", message, 20)]


def not_created(message):
    return [blocked("CreateContainerError", message)]


def not_pulled(message, **fields):
    return [blocked("ErrImagePull", message, **fields)]


def system_oom(age):
    return event(node(), "SystemOOM", "System OOM encountered, victim process: app", age)


def text_of(finding):
    return "\n".join([finding.summary, *finding.evidence, finding.remedy])


SECOND_ON_8080 = {
    "spec": {"containers": [{"name": name, "ports": [{"containerPort": 8080}]} for name in ("app", "proxy")]},
    "status": {
        "containerStatuses": [*crashing()["status"]["containerStatuses"], {"name": "proxy", "state": running()}]
    },
}
NO_USERNS = "can't set `spec.hostUsers: false`, runtime does not support user namespaces"
NO_PARSER = 'get apparmor_parser version: exec: "apparmor_parser": executable file not found in $PATH'
LOST_LAYER = "failed to extract layer: failed to get reader from content store: content digest sha256:bb: not found"
DETAILS = {
    "a helper that the node lacks": (not_created(NO_PARSER), None, "Install apparmor_parser on the node"),
    "a hook that the node lacks": (
        not_created(RUNC + "error running hook #0: fork/exec /usr/bin/gpu-hook: no such file or directory"),
        None,
        "its node can't run /usr/bin/gpu-hook",
    ),
    "a command that the image lacks, in newer runc": (
        not_created(RUNC + 'error during container init: exec: "srv": executable file not found in $PATH'),
        "command",
        "command srv is not found",
    ),
    "a layer that the node lost, at the pull": (not_pulled(LOST_LAYER), None, "crictl rmi"),
    "a layer that the node lost, at the start": (not_created(LOST_LAYER), None, "crictl rmi"),
    "a full disk under a security setting": (
        not_created("failed to generate apparmor spec opts: write /tmp/profile: no space left on device"),
        None,
        "out of disk space",
    ),
    "a mount that is not permitted": (not_created('error mounting "/a": permission denied'), None, "volumeMounts"),
    "anything else that is not permitted": (not_created("chdir to cwd: permission denied"), "permission", "workingDir"),
    "no tag": (not_pulled("manifest unknown"), "not-found", "push registry.example/app:1"),
    "no pull secret": (not_pulled("401 Unauthorized"), "denied", "pull secrets: none"),
    "a bad pull secret": (
        not_pulled("403 Forbidden", spec={"imagePullSecrets": [{"name": "key"}]}),
        "denied",
        "secret key",
    ),
    "too many pulls": (not_pulled("429 Too Many Requests"), "rate-limit", "mirror"),
    "no such registry": (not_pulled("dial tcp: lookup x: no such host"), "registry-dns", "resolver of node worker-1"),
    "a dead registry": (not_pulled("503 Service Unavailable"), "registry-down", "registry.example is up"),
    "an untrusted registry": (not_pulled("x509: certificate has expired"), "tls", "certificate of registry.example"),
    "no build": (not_pulled("no match for platform in manifest"), "architecture", "kubernetes.io/arch"),
    "the node's own disk": (not_pulled("mkdir /var/lib/x: permission denied"), None, "mkdir /var/lib/x"),
    "never pulled": ([blocked("ErrImageNeverPull")], None, "IfNotPresent"),
    "no Secret": (not_created('secret "keys" not found'), "reference", "Create the Secret keys"),
    "no key": (
        not_created("couldn't find key URL in ConfigMap shop/app"),
        "reference",
        "key URL to ConfigMap shop/app",
    ),
    "runc finds no command": (
        [crashing(128, RUNC + 'exec: "srv": executable file not found in $PATH: unknown', "StartError")],
        "command",
        "command srv is not found",
    ),
    "docker finds no file": (
        [crashing(127, r'caused "exec: \"/seccomp\": stat /seccomp: no such file or directory"', "ContainerCannotRun")],
        "command",
        "command /seccomp is not found",
    ),
    "crun finds no command": (not_created("executable file `srv` not found in $PATH"), "command", "command srv"),
    "not executable": (
        not_created(RUNC + 'exec: "/run.sh": permission denied'),
        "permission",
        "Make /run.sh executable",
    ),
    "root": (not_created("container has runAsNonRoot and image will run as root"), "permission", "runAsUser"),
    "a named user": (
        not_created("container has runAsNonRoot and image has non-numeric user (nobody), cannot verify"),
        "permission",
        "id of nobody",
    ),
    "no profile": (
        not_created('cannot load seccomp profile "/s/p.json": open /s/p.json: no such file or directory'),
        "seccomp",
        "/s/p.json is not on the node",
    ),
    "no profile for the sandbox": (
        sandbox("failed to generate seccomp spec opts: invalid"),
        "seccomp",
        "RuntimeDefault",
    ),
    "no user namespace": (sandbox(NO_USERNS), "user-namespace", "hostUsers"),
    "no idmap mount": (not_created("failed to set MOUNT_ATTR_IDMAP on /data: invalid"), "user-namespace", "NFS"),
    "a bad mount": (not_created('error mounting "/a/seccomp-x" to rootfs: not a directory'), None, "volumeMounts"),
    "an obscure error": (not_created("ttrpc: closed"), None, "journalctl -u containerd"),
    "a bad password": ([crashing(1, "password authentication failed")], "credentials", "rotated"),
    "an old complaint before a kill": ([crashing(137, "connection refused")], None, "SIGKILL"),
    "a port of the node": (
        [crashing(1, "listen tcp :9100: bind: address already in use", spec={"hostNetwork": True})],
        "port-in-use",
        "ports of node worker-1",
    ),
    "a port of its pod": ([merged(crashing(), SECOND_ON_8080)], "port-in-use", "proxy of the same pod"),
    "an unknown message": ([crashing(2, "bad flag -x")], None, "ended with the message: bad flag -x"),
    "its own limit": ([crashing(137, reason="OOMKilled", container=LIMITED)], "own-limit", "above 2Gi"),
    "no limit": ([crashing(137, reason="OOMKilled")], "node", "node worker-1 ran out"),
    "the node's OOM": ([crashing(137, reason="OOMKilled", container=LIMITED), system_oom(40)], "node", "SystemOOM"),
    "the node's OOM, unnoticed": ([crashing(137, container=LIMITED), system_oom(30)], "node", "SystemOOM"),
    "another OOM": ([crashing(137, reason="OOMKilled", container=LIMITED), system_oom(41)], "own-limit", "2Gi"),
}


@pytest.mark.parametrize(("items", "detail", "named"), **cases(DETAILS))
def test_detail_and_what_it_names(items, detail, named):
    finding = finding_of(RULE, *items)

    assert finding.detail == detail
    assert named in text_of(finding)
    assert "roll" not in finding.remedy


def test_a_victim_of_the_nodes_oom_is_not_told_to_raise_its_limit():
    finding = finding_of(RULE, crashing(137, reason="OOMKilled", container=LIMITED), system_oom(30))

    assert "raise" not in finding.remedy.lower()


def test_a_sandbox_that_came_at_last_is_no_error():
    assert finding_of(RULE, *sandbox(NO_USERNS), event(pod(), "Pulling", age=10)) is None


@pytest.mark.parametrize(
    "subject",
    [
        crashing(1, "cannot use postgres://shop:hunter2@db/shop"),
        blocked("CreateContainerError", "bad env: PASSWORD=hunter2"),
        crashing(128, 'exec: "srv --password hunter2 -v": executable file not found', "StartError"),
    ],
)
def test_what_is_quoted_is_redacted(subject):
    said = repr(finding_of(RULE, subject))

    assert "***" in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("reason", "message", "wait"),
    [
        ("ErrImagePull", "manifest unknown", 60),
        ("CreateContainerConfigError", 'secret "keys" not found', 60),
        ("ErrImagePull", "pull QPS exceeded", 300),
        ("CreateContainerError", "context deadline exceeded", 300),
    ],
)
def test_only_what_may_be_slow_gets_five_minutes(reason, message, wait):
    severities = [finding_of(RULE, blocked(reason, message, seconds)).severity for seconds in (wait, wait + 1)]

    assert severities == ["info", "warning"]


def test_an_alarm_is_not_lowered_by_a_milder_error():
    snapshot = snapshot_of(*LIVE_NODE, blocked("ErrImagePull", "manifest unknown", 100))
    findings_in(snapshot)
    slow = blocked("ErrImagePull", "pull QPS exceeded", 100)

    assert next_poll(snapshot, *live_node_at(10), slow, seconds=10)[RULE, "web-1"].severity == "warning"


def test_a_jobs_pod_that_cannot_start_has_no_retries_to_wait_for():
    subject = blocked("ErrImagePull", "manifest unknown", metadata=owned_by("Job", "report"))

    assert outcome(finding_of(RULE, subject)) == "image-pull warning"


def test_a_mended_pod_stays_an_alarm_and_says_that_it_is_up():
    finding = finding_of(RULE, pod_with(running(200), exited(210, 2), restarts=4))

    assert outcome(finding) == "crash-loop warning"
    assert finding.summary.endswith("is up now, but kept exiting with code 2")
    assert finding.evidence[0].startswith("It has been up since 2030-01-01 11:56:40 UTC")


def spread(label, failing, healthy, subject):
    """One pod of a ReplicaSet on each node. The nodes have these values of the label."""
    items = []
    for number, value in enumerate([*failing, *healthy], 1):
        like = subject if number <= len(failing) else pod()
        place = {
            "metadata": {"name": f"web-{number}", "uid": f"u{number}", **OF_WEB},
            "spec": {"nodeName": f"n{number}"},
        }
        items += [node(f"n{number}", metadata={"labels": {label: value}}), merged(like, place)]
    return finding_of(RULE, *items, on=())


ARCH, ZONE = "kubernetes.io/arch", "topology.kubernetes.io/zone"
NO_EXEC = crashing(255, "exec /app: exec format error")
CONTRASTS = {
    "at once, on the one arm node": ((ARCH, ["arm64"], ["amd64"], crashing(255)), "architecture", "architecture arm64"),
    "any error, on one arm node": ((ARCH, ["arm64"], ["amd64"], crashing(1)), None, None),
    "at once, on two": ((ARCH, ["arm64"] * 2, ["amd64"] * 2, crashing(1)), "architecture", "architecture arm64"),
    "after a while, on two": ((ARCH, ["arm64"] * 2, ["amd64"] * 2, crashing(1, ran=90)), None, "architecture arm64"),
    "one arm node runs it": ((ARCH, ["arm64"] * 2, ["arm64", "amd64"], NO_EXEC), None, None),
    "no node runs it": ((ARCH, ["arm64"] * 2, [], NO_EXEC), "architecture", None),
    "one zone": ((ZONE, ["a", "a"], ["b", "c"], crashing()), None, "zone a, not on b, c"),
    "a pool that is only named so": (
        ("karpenter.sh/nodepool", ["architecture"] * 2, ["web"] * 2, crashing()),
        None,
        "pool architecture",
    ),
    "two zones": ((ZONE, ["a", "b"], ["c", "c"], crashing()), None, None),
}


@pytest.mark.parametrize(("fleet", "detail", "where"), **cases(CONTRASTS))
def test_a_failure_that_follows_one_kind_of_node_says_so(fleet, detail, where):
    finding = spread(*fleet)

    assert finding.detail == detail
    assert (where or "") in text_of(finding)
    assert ("only on nodes" in text_of(finding)) is bool(where)
