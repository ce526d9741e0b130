import pytest

from tests.support.builders import ago, condition, event, findings_in, lease, merged, node, pod, snapshot_of
from tests.support.pod_builders import (
    DEAD_NODE,
    OF_WEB,
    as_init,
    cases,
    deployment,
    finding_of,
    outcome,
    pod_with,
    requesting,
    running,
    terminating,
    unscheduled,
    waiting,
)

RULE = "pod-pending"
BIG = unscheduled(301, spec=requesting("2"))
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def leaving(cpu, **fields):
    return terminating(pod("old", spec=requesting(cpu), **fields), -600, 900)


def creating(bound, created=None, state=None, **fields):
    conditions = [condition("PodScheduled", since=bound), condition("Ready", "False", bound)]
    metadata = {"creationTimestamp": ago(created or bound)}
    subject = pod_with(state or waiting("ContainerCreating"), unready_for=bound, phase="Pending", metadata=metadata)
    return merged(merged(subject, {"status": {"conditions": conditions}}), fields)


CASES = {
    "a minute": ([unscheduled(60)], None),
    "over a minute": ([unscheduled(61)], "unschedulable info"),
    "five minutes": ([unscheduled(300)], "unschedulable info"),
    "over five minutes": ([unscheduled(301)], "unschedulable warning"),
    "behind a gate": ([unscheduled(900, spec={"schedulingGates": [{"name": "queue"}]})], None),
    "it fits once a terminating pod is gone": ([BIG, leaving("2")], "waiting-on-terminating warning"),
    "it would not fit even then": ([BIG, leaving("1"), pod("other", spec=requesting("2"))], "unschedulable warning"),
    "that node is not for it": (
        [merged(BIG, {"spec": {"nodeSelector": {"pool": "gpu"}}}), leaving("2")],
        "unschedulable warning",
    ),
    "its victims are still going": (
        [unscheduled(61, status={"nominatedNodeName": "worker-1"}), leaving("1")],
        "waiting-on-terminating info",
    ),
    "its predecessor holds the host port": (
        [unscheduled(61, "1 node(s) didn't have free ports", metadata=OF_WEB), leaving("1", metadata=OF_WEB)],
        "waiting-on-terminating info",
    ),
    "its predecessor holds the volume": (
        [
            creating(61, spec=CLAIM),
            merged(leaving("1"), {"spec": CLAIM}),
            event(pod(), "FailedAttachVolume", "Multi-Attach error for volume"),
        ],
        "waiting-on-terminating info",
    ),
    "a minute on its node, after a long wait for one": ([creating(60, created=900)], None),
    "over a minute on its node": ([creating(61)], "not-starting info"),
    "over five minutes on its node": ([creating(301)], "not-starting warning"),
    "being deleted": ([terminating(creating(301), -10)], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(CASES))
def test_cause_and_severity(items, expected):
    assert outcome(finding_of(RULE, *items)) == expected


SUMMARIES = {
    "the scheduler's reason": ([unscheduled(61)], "1 Insufficient cpu"),
    "no scheduler": ([unscheduled(61, status={"conditions": []})], "no scheduler has looked at it"),
    "a mount": ([creating(61), event(pod(), "FailedMount", "secret not found")], "a volume can't be mounted"),
    "the network": (
        [creating(61), event(pod(), "FailedCreatePodSandBox", "failed to setup network for sandbox")],
        "its network can't be set up",
    ),
    "a large image": (
        [creating(61), event(pod(), "FailedMount", age=50), event(pod(), "Pulling", age=40)],
        "its image is still being pulled",
    ),
    "an init container": ([as_init(creating(61, state=running(50)))], "it waits for init container app"),
    "a failed pull": ([creating(61, state=waiting("ErrImagePull"))], "container app is failing (image-pull)"),
}


@pytest.mark.parametrize(("items", "why"), **cases(SUMMARIES))
def test_the_summary_names_what_it_waits_for(items, why):
    assert finding_of(RULE, *items).summary.endswith(f": {why}")


def test_a_replacement_is_a_symptom_of_the_node_it_flees():
    items = (
        *deployment(),
        leaving("2", metadata=OF_WEB),
        merged(BIG, {"metadata": OF_WEB}),
        unscheduled(301, name="odd"),
    )

    found = findings_in(snapshot_of(*DEAD_NODE, *items))

    assert found[RULE, "web-1"].cause == "unschedulable"
    assert found[RULE, "web-1"].caused_by == found["node-down", "worker-1"].id
    assert found[RULE, "odd"].caused_by is None


def test_a_slow_clock_does_not_age_a_pod_that_bypassed_the_scheduler():
    subject = creating(610, created=10, status={"startTime": ago(610)})

    assert finding_of(RULE, subject, on=(node(), lease(skew=-600))) is None
