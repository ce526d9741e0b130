from datetime import timedelta

import pytest

from health.usage.readings import METRICS_API, NodeReadings, NodeUsage, Usage
from tests.support.builders import (
    NOW,
    ago,
    condition,
    event,
    findings_in,
    lease,
    manifest,
    merged,
    next_poll,
    node,
    owned_by,
    pod,
    snapshot_of,
)
from tests.support.pod_builders import (
    DEAD_NODE,
    HTTP_PROBE,
    LIVE_NODE,
    as_init,
    cases,
    exited,
    finding_of,
    live_node_at,
    outcome,
    pod_with,
    probe_failure,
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


def failing(state, last=None, memory=None, unready_for=30, **fields):
    container = {"resources": {"limits": {"memory": memory}}} if memory else None
    return pod_with(state, last, unready_for=unready_for, container=container, **fields)


def blocked(reason, message="", memory=None):
    return failing(waiting(reason, message), memory=memory, unready_for=61, phase="Pending")


def sandbox(message):
    return event(POD, "FailedCreatePodSandBox", message)


def job(*conditions):
    return manifest("Job", "report", "shop", status={"conditions": [condition(name) for name in conditions]})


def no_sandbox(first, last=5, reason="FailedCreatePodSandBox"):
    return event(POD, reason, "failed to setup network", last, firstTimestamp=ago(first))


def hook_failure(age):
    return event(POD, "FailedPostStartHook", age=age, involvedObject={"fieldPath": "spec.containers{app}"})


LOST = failing(exited(300, 255, "Unknown", ran=9000))
JOBS_RUN = failing(exited(30), phase="Failed", **OF_JOB)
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
    "tiny, but it is the command": (
        [blocked("CreateContainerError", "executable file `x` not found in $PATH", "8Mi")],
        "start-error warning",
    ),
    "tiny, and out of memory in 30 s": ([failing(BACK_OFF, exited(9, 137, "OOMKilled", ran=30), "8Mi")], TOO_LOW),
    "tiny, but it ran for longer": ([failing(BACK_OFF, exited(9, 137, "OOMKilled", 31), "8Mi")], "oom-killed warning"),
    "tiny, and killed with no reason given": ([failing(BACK_OFF, exited(9, 137, ran=1), "8Mi")], TOO_LOW),
    "tiny, but it exits by itself": ([failing(BACK_OFF, exited(9, 1, ran=1), "8Mi")], "crash-loop warning"),
    "out of memory": ([failing(BACK_OFF, OOM, "64Mi")], "oom-killed warning"),
    "out of memory ten minutes ago": (
        [pod_with(running(590), exited(600, 137, "OOMKilled"), restarts=1)],
        "oom-killed warning",
    ),
    "out of memory longer ago": ([pod_with(running(590), exited(601, 137, "OOMKilled"), restarts=1)], None),
    "backing off": ([failing(BACK_OFF, exited(30))], "crash-loop warning"),
    "one restart": ([pod_with(running(20), exited(30), restarts=1)], None),
    "ready between two crashes": ([pod_with(running(2), exited(30), restarts=2)], "crash-loop warning"),
    "a second exit, not yet counted": ([failing(exited(5), exited(30), restarts=1)], "crash-loop warning"),
    "a first exit after a reboot": ([failing(exited(5), exited(30, 255, "Unknown"), restarts=1)], None),
    "exits before a reboot": ([pod_with(running(9), exited(30), restarts=2), event(node(), "Rebooted", age=20)], None),
    "exits as the node comes up": (
        [pod_with(running(9), exited(30), restarts=2), event(node(), "Rebooted", age=214)],
        None,
    ),
    "exits after a reboot": (
        [pod_with(running(9), exited(30), restarts=2), event(node(), "Rebooted", age=216)],
        "crash-loop warning",
    ),
    "killed for its postStart hook": ([failing(BACK_OFF, exited(30, 137)), hook_failure(35)], "start-error warning"),
    "its hook failed in an earlier run": ([failing(BACK_OFF, exited(30)), hook_failure(36)], "crash-loop warning"),
    "no new sandbox for two minutes": ([LOST, no_sandbox(120)], None),
    "no new sandbox for longer": ([LOST, no_sandbox(121)], "start-error warning"),
    "tiny, but its new sandbox has no network": (
        [failing(exited(300, 255, "Unknown"), memory="8Mi"), no_sandbox(121)],
        "start-error warning",
    ),
    "no network on its node": ([LOST, no_sandbox(121, reason="NetworkNotReady")], "start-error warning"),
    "no sandbox before its last run": ([LOST, no_sandbox(9500, last=9400)], None),
    "a sandbox at last, and a slow pull": ([LOST, no_sandbox(290, last=280), event(POD, "Pulling", age=270)], None),
    "a sandbox at last, and running": ([pod_with(running(5), exited(300, 255, "Unknown")), no_sandbox(290)], None),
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
    "no decryption set up": (
        [blocked("ErrImagePull", "no processor for media-type application/vnd.oci.image.layer.v1.tar+gzip+encrypted")],
        "image-decryption warning",
    ),
    "only named so": ([blocked("ErrImagePull", "registry.example/encrypted:1: not found")], "image-pull warning"),
    "a missing tag": ([blocked("ErrImagePull", "manifest unknown")], "image-pull warning"),
    "a bad image name": ([blocked("InvalidImageName")], "image-pull warning"),
    "no such command": ([failing(BACK_OFF, exited(9, 128, "ContainerCannotRun"))], "start-error warning"),
    "started at the second try": ([pod_with(running(5), exited(9, 128, "StartError"), restarts=1)], None),
    "a Job will retry": ([failing(OOM, phase="Failed", **OF_JOB), job()], "oom-killed info"),
    "a Job has given up": ([failing(OOM, phase="Failed", **OF_JOB), job("Failed")], "oom-killed warning"),
    "a Job succeeded after all": ([failing(OOM, phase="Failed", **OF_JOB), job("Complete")], None),
    "a Job is about to give up": ([JOBS_RUN, job("FailureTarget")], "crash-loop warning"),
    "a Job is about to succeed": ([JOBS_RUN, job("SuccessCriteriaMet")], None),
    "a Job's run failed": ([JOBS_RUN, job()], "crash-loop info"),
    "a Job's sidecar was stopped": ([as_init(JOBS_RUN, restartPolicy="Always"), job("Failed")], None),
    "a bare pod's only run failed": ([failing(exited(30), phase="Failed", spec={"restartPolicy": "Never"})], None),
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
        (
            "dial tcp: lookup registry.example: no such host",
            "the registry's name registry.example does not resolve in DNS",
        ),
        ("failed to authorize: failed to fetch anonymous token: i/o timeout", "the registry can't be reached"),
        ("denied, repository does not exist or may require authorization", "it does not exist, or access is denied"),
        ("is not present with pull policy of Never", "it is not on the node, and imagePullPolicy is Never"),
        ("invalid reference format", "that is no valid image name"),
        ("http: server gave HTTP response to HTTPS client", "the registry does not speak HTTPS"),
        ("pull QPS exceeded", "the kubelet is rate-limiting its pulls"),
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


def test_an_images_name_is_not_taken_for_the_reason():
    image = "registry.example/authentication:1"
    subject = merged(
        blocked("ErrImagePull", f"{image}: not found"), {"spec": {"containers": [{"name": "app", "image": image}]}}
    )

    assert finding_of(RULE, subject).summary.endswith(": it does not exist")


PROBED = pod_with(BACK_OFF, exited(30, 137), unready_for=30, container={"livenessProbe": HTTP_PROBE})
HINTS = {
    "a command is missing": ([failing(BACK_OFF, exited(30, 127))], "its command is not found"),
    "killed, with no probe": (
        [failing(BACK_OFF, exited(30, 137)), probe_failure(POD, "Readiness", count=25)],
        "SIGKILL",
    ),
    "killed, with events to spare": ([PROBED, probe_failure(POD, "Readiness", count=24)], "SIGKILL"),
    "killed, with events throttled": ([PROBED, probe_failure(POD, "Readiness", count=25)], "A probe may have killed"),
}


@pytest.mark.parametrize(("items", "hint"), **cases(HINTS))
def test_an_exit_code_is_explained(items, hint):
    assert hint in finding_of(RULE, *items).evidence[-1]


def test_without_events_a_probe_is_not_ruled_out():
    snapshot = snapshot_of(*LIVE_NODE, PROBED)
    snapshot.missing["Event"] = "no Events in the input"

    assert "A probe may have killed" in findings_in(snapshot)[RULE, "web-1"].evidence[-1]


def test_a_container_that_never_started_has_failed_since_its_pod_is_not_ready():
    assert finding_of(RULE, blocked("ErrImagePull")).since == NOW - timedelta(seconds=61)


def test_a_stale_status_opens_nothing():
    assert finding_of(RULE, failing(BACK_OFF, OOM), on=DEAD_NODE) is None


def test_usage_is_given_with_its_source():
    snapshot = snapshot_of(*LIVE_NODE, failing(BACK_OFF, OOM, "64Mi"))
    snapshot.readings["worker-1"] = NodeReadings(NodeUsage(METRICS_API, pods={"shop/web-1": Usage(60 * 2**20)}))

    assert "The pod last used 60Mi (metrics.k8s.io)." in findings_in(snapshot)[RULE, "web-1"].evidence
