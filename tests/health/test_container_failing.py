import pytest

from health.readings import METRICS_API, NodeReadings, NodeUsage, Usage
from tests.support.builders import (
    condition,
    event,
    findings_in,
    lease,
    manifest,
    next_poll,
    node,
    owned_by,
    pod,
    snapshot_of,
)
from tests.support.pod_builders import (
    DEAD_NODE,
    LIVE_NODE,
    as_init,
    cases,
    exited,
    finding_of,
    live_node_at,
    outcome,
    pod_with,
    probe_kill,
    running,
    terminating,
    waiting,
)

RULE = "container-failing"
POD = pod()
BACK_OFF = waiting("CrashLoopBackOff")
OOM = exited(30, 137, "OOMKilled")
NO_KEY = 'Failed to pull image "app": failed to extract layer: missing private key needed for decryption'
OF_JOB = {"metadata": owned_by("Job", "report"), "spec": {"restartPolicy": "Never"}}


def failing(state, last=None, memory=None, **fields):
    container = {"resources": {"limits": {"memory": memory}}} if memory else None
    return pod_with(state, last, unready_for=30, container=container, **fields)


def blocked(reason, message="", memory=None):
    return failing(waiting(reason, message), memory=memory, phase="Pending")


def sandbox(message):
    return event(POD, "FailedCreatePodSandBox", message)


def job(*conditions):
    return manifest("Job", "report", "shop", status={"conditions": [condition(name) for name in conditions]})


TOO_LOW = "memory-limit-too-low warning"
CASES = {
    "runc's hint": ([blocked("RunContainerError", "init was OOM-killed (memory limit too low?)", "16Mi")], TOO_LOW),
    "docker's minimum": ([blocked("CreateContainerError", "Minimum memory limit allowed is 6MB")], TOO_LOW),
    "cri-o's minimum": ([blocked("CreateContainerError", "set memory limit 4194304 too low; should be")], TOO_LOW),
    "an obscure error under 12Mi": ([blocked("RunContainerError", "broken pipe", "11Mi")], TOO_LOW),
    "an obscure error at 12Mi": ([blocked("RunContainerError", "broken pipe", "12Mi")], "start-error warning"),
    "millibytes": ([blocked("ContainerCreating", memory="100m"), sandbox("broken pipe")], TOO_LOW),
    "tiny, but it is the network": ([blocked("ContainerCreating", memory="8Mi"), sandbox("setup network")], None),
    "tiny, but it is a secret": ([blocked("CreateContainerConfigError", "no secret", "8Mi")], "start-error warning"),
    "tiny and still being created": ([blocked("ContainerCreating", memory="8Mi")], None),
    "out of memory": ([failing(BACK_OFF, OOM, "64Mi")], "oom-killed warning"),
    "out of memory ten minutes ago": (
        [pod_with(running(590), exited(600, 137, "OOMKilled"), restarts=1)],
        "oom-killed warning",
    ),
    "out of memory longer ago": ([pod_with(running(590), exited(601, 137, "OOMKilled"), restarts=1)], None),
    "backing off": ([failing(BACK_OFF, exited(30))], "crash-loop warning"),
    "one restart": ([pod_with(running(20), exited(30), restarts=1)], None),
    "ready between two crashes": ([pod_with(running(2), exited(30), restarts=2)], "crash-loop warning"),
    "a rare restart in a long life": ([pod_with(running(20), exited(30, ran=601), restarts=40)], None),
    "restarted by a reboot": ([pod_with(running(20), exited(30, 255, "Unknown"), restarts=4)], None),
    "exits cleanly but must run": ([failing(BACK_OFF, exited(30, 0, "Completed"))], "crash-loop warning"),
    "killed by its probe": ([failing(BACK_OFF, exited(30, 137, ran=60)), probe_kill(POD, 60)], None),
    "crashes long after a probe kill": ([failing(BACK_OFF, exited(30)), probe_kill(POD, 2000)], "crash-loop warning"),
    "an init container crashes": ([as_init(failing(BACK_OFF, exited(30), phase="Pending"))], "crash-loop warning"),
    "an init container got through": ([as_init(failing(exited(9, 0, "Completed"), exited(30), restarts=3))], None),
    "a sidecar exits": ([as_init(failing(BACK_OFF, exited(9, 0, "")), restartPolicy="Always")], "crash-loop warning"),
    "no key, in the status": ([blocked("ErrImagePull", NO_KEY)], "image-decryption warning"),
    "no key, in an event": (
        [blocked("ImagePullBackOff"), event(POD, "Failed", NO_KEY, 20), event(POD, "Failed", "Error: ErrImagePull")],
        "image-decryption warning",
    ),
    "a missing tag": ([blocked("ErrImagePull", "manifest unknown")], "image-pull warning"),
    "a bad image name": ([blocked("InvalidImageName")], "image-pull warning"),
    "no such command": ([failing(BACK_OFF, exited(9, 128, "ContainerCannotRun"))], "start-error warning"),
    "started at the second try": ([pod_with(running(5), exited(9, 128, "StartError"), restarts=1)], None),
    "a Job will retry": ([failing(OOM, phase="Failed", **OF_JOB), job()], "oom-killed info"),
    "a Job has given up": ([failing(OOM, phase="Failed", **OF_JOB), job("Failed")], "oom-killed warning"),
    "a Job succeeded after all": ([failing(OOM, phase="Failed", **OF_JOB), job("Complete")], None),
    "an old Failed leftover": ([failing(exited(601, 137, "OOMKilled"), phase="Failed")], None),
    "evicted": ([failing(OOM, phase="Failed", status={"reason": "Evicted"})], None),
    "being deleted": ([terminating(failing(BACK_OFF, exited(30)), -10)], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(CASES))
def test_cause_and_severity(items, expected):
    assert outcome(finding_of(RULE, *items)) == expected


@pytest.mark.parametrize(
    ("message", "why"),
    [
        ("failed to resolve reference: not found", "it does not exist"),
        ("failed to authorize: 401 Unauthorized", "access is denied"),
        ("toomanyrequests: You have reached your pull rate limit", "the registry is rate-limiting"),
        ("no match for platform in manifest: not found", "it has no build for this node's platform"),
        ("dial tcp: lookup registry.example: no such host", "the registry can't be reached"),
    ],
)
def test_a_failed_pull_says_why(message, why):
    assert finding_of(RULE, blocked("ErrImagePull", message)).summary.endswith(f"registry.example/app:1: {why}")


@pytest.mark.parametrize(
    ("subject", "trace", "cause"),
    [
        (blocked("ImagePullBackOff"), event(POD, "Failed", NO_KEY), "image-decryption"),
        (blocked("ContainerCreating", memory="1Mi"), sandbox("broken pipe"), "memory-limit-too-low"),
    ],
)
def test_the_cause_outlasts_its_event(subject, trace, cause):
    snapshot = snapshot_of(*LIVE_NODE, subject, trace)
    findings_in(snapshot)

    assert next_poll(snapshot, *live_node_at(4000), subject, seconds=4000)[RULE, "web-1"].cause == cause


@pytest.mark.parametrize(("age", "expected"), [(600, "oom-killed warning"), (601, None)])
@pytest.mark.parametrize("skew", [-600, 600])
def test_the_nodes_clock_changes_nothing(age, expected, skew):
    subject = pod_with(running(age - skew), exited(age - skew, 137, "OOMKilled"), restarts=1)

    assert outcome(finding_of(RULE, subject, on=(node(), lease(skew=skew)))) == expected


def test_a_stale_status_opens_nothing():
    assert finding_of(RULE, failing(BACK_OFF, OOM), on=DEAD_NODE) is None


def test_usage_is_given_with_its_source():
    snapshot = snapshot_of(*LIVE_NODE, failing(BACK_OFF, OOM, "64Mi"))
    snapshot.readings["worker-1"] = NodeReadings(NodeUsage(METRICS_API, pods={"shop/web-1": Usage(60 * 2**20)}))

    assert "The pod last used 60Mi (metrics.k8s.io)." in findings_in(snapshot)[RULE, "web-1"].evidence
