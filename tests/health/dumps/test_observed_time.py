from datetime import timedelta

import pytest

from health.dumps.reader import read_dump
from tests.support.builders import NOW, ago, condition, event, lease, manifest, node, pod
from tests.support.command_line import saved


def beating(name, age, ready="True"):
    """A node and its Lease as kubectl saves it, with only the node's own time."""
    status = {"conditions": [condition("Ready", ready)]}
    return [node(name, status=status), manifest("Lease", name, "kube-node-lease", spec={"renewTime": ago(age)})]


def reporting(name, age):
    return node(name, status={"conditions": [condition("Ready", lastHeartbeatTime=ago(age))]})


def other_lease(name, age, namespace="kube-system"):
    return manifest("Lease", name, namespace, spec={"renewTime": ago(age)})


TERMINATING = pod(metadata={"deletionTimestamp": ago(-3590), "deletionGracePeriodSeconds": 3600})
FROM_THE_FUTURE = event(pod(node="fast"), "Pulled", age=50, lastTimestamp=ago(-600))


@pytest.mark.parametrize(
    ("items", "age"),
    [
        pytest.param([*beating("a", 9), *beating("b", 2)], 2, id="newest-lease"),
        pytest.param([TERMINATING], 10, id="a-deadline-counts-as-its-request"),
        pytest.param([event(pod(), "Pulled", age=70)], 70, id="events-only"),
        pytest.param([*beating("a", 4), *beating("fast", -600), FROM_THE_FUTURE], 4, id="one-of-two-clocks-ahead"),
        pytest.param([*beating("a", 4), *beating("b", 6), *beating("fast", -600)], 4, id="one-of-three-ahead"),
        pytest.param([reporting("a", 100), reporting("fast", -590)], 100, id="ahead-with-no-leases"),
        pytest.param([node("fast"), lease("fast", age=3, skew=600), FROM_THE_FUTURE], 3, id="ahead-and-stamped"),
        pytest.param(
            [*beating("a", 3), *beating("b", 600, "Unknown"), *beating("c", 600, "Unknown")], 3, id="sole-survivor"
        ),
        pytest.param([*beating("a", 3), *beating("b", 45), *beating("c", 45)], 3, id="others-not-yet-marked"),
        pytest.param([*beating("a", 40), other_lease("kube-scheduler", 1)], 1, id="control-plane-outlives-the-node"),
        pytest.param([*beating("a", 4), other_lease("operator", -600, "shop")], 4, id="a-pods-lease-is-no-clock"),
        pytest.param(
            [*beating("a", 3), *beating("b", 6), *beating("fast", -40), other_lease("kube-scheduler", 1)],
            1,
            id="slightly-ahead-of-the-control-plane",
        ),
        pytest.param([*beating("fast", -40), other_lease("apiserver-abc", 1)], 1, id="all-ahead-of-the-api-server"),
        pytest.param([*beating("a", 3), other_lease("kube-scheduler", 43)], 3, id="the-scheduler-has-stopped"),
        pytest.param(
            [*beating("a", 4), pod(metadata={"creationTimestamp": "9999-01-01T00:00:00Z"})], 4, id="absurd-year"
        ),
    ],
)
def test_the_default_time_is_the_newest_observation(items, age, tmp_path):
    dump = read_dump([str(saved(tmp_path, *items))], now=NOW + timedelta(days=1))

    assert dump.at == NOW - timedelta(seconds=age)


def test_a_bundle_that_was_slow_to_collect_is_judged_as_of_its_leases(tmp_path):
    saved(tmp_path, *beating("a", 95), other_lease("apiserver-abc", 92), name="leases.json")
    saved(tmp_path, event(pod(), "Pulled", age=0), name="events.json")

    dump = read_dump([str(tmp_path)], now=NOW)

    assert dump.at == NOW - timedelta(seconds=92)
    assert "Leases were saved 92 s before" in dump.notes[0]


@pytest.mark.parametrize(
    ("items", "is_doubted"),
    [
        pytest.param([TERMINATING], True, id="terminating"),
        pytest.param([pod(status={"phase": "Pending"})], True, id="pending"),
        pytest.param([pod()], False, id="nothing-waits"),
        pytest.param([TERMINATING, *beating("a", 4)], False, id="a-lease-dates-it"),
    ],
)
def test_a_guessed_time_is_called_a_guess_where_it_could_hide_a_wait(items, is_doubted, tmp_path):
    dump = read_dump([str(saved(tmp_path, *items))], now=NOW)

    assert any("give --at" in note for note in dump.notes) is is_doubted
