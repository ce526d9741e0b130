from datetime import timedelta

import pytest

from health.objects.pod import LAST_EXITS, PENDING_PODS, TERMINATING_PODS, UNREADY_PODS
from health.state.absorb import Change, KindUpdate, absorb
from tests.support.builders import (
    NOW,
    ago,
    condition,
    event,
    lease,
    listed,
    manifest,
    node,
    owned_by,
    pod,
    snapshot_of,
    typed,
)
from tests.support.pod_builders import OF_WEB, cases, exited, pod_with, probe_failure, running, terminating, unscheduled

POD = pod()
FAILURE = probe_failure(POD, count=3)


def poll(snapshot, *items, deleted=False, seconds=0):
    updates = [KindUpdate(item["kind"], changes=[Change(typed(item), deleted)]) for item in items]
    return absorb(snapshot, updates, NOW + timedelta(seconds=seconds))


COUNTS = {
    "read again": (FAILURE, []),
    "grown": (FAILURE | {"count": 25}, [("liveness", 22)]),
    "grown as a series": (FAILURE | {"series": {"count": 5}}, [("liveness", 2)]),
    "another probe": (probe_failure(POD, "Startup", count=2), [("startup", 2)]),
    "combined": (
        event(POD, "Unhealthy", "(combined from similar events): Readiness probe failed: x"),
        [("readiness", 1)],
    ),
    "errored": (event(POD, "Unhealthy", "Liveness probe errored: rpc error"), [("liveness", 1)]),
    "written again after it expired": (probe_failure(POD, count=900, firstTimestamp=ago(9000)), [("liveness", 1)]),
    "a warning is a success": (event(POD, "ProbeWarning", "Liveness probe warning: redirect"), []),
}


@pytest.mark.parametrize(("item", "expected"), **cases(COUNTS))
def test_only_new_probe_failures_are_counted(item, expected):
    delta = poll(snapshot_of(POD, FAILURE), item)

    assert [(failure.probe, failure.count) for failure in delta.probe_failures] == expected


@pytest.mark.parametrize(
    "output", ['command timed out: "x -a hunter2" timed out after 1s', 'command "x hunter2" timed out']
)
def test_a_counted_failure_leaves_out_the_probes_command(output):
    [failure] = poll(snapshot_of(POD), probe_failure(POD, output=output)).probe_failures

    assert '"…" timed out' in failure.message
    assert "hunter2" not in failure.message


ASKED = terminating(POD, -30)
ENDINGS = {
    "from 1.33 the final delete is stamped": (terminating(POD, -12, grace=0), 12),
    "before, it is when we saw it go": (terminating(POD, 0, grace=0), 20),
    "a finalizer held it past the stamp": (terminating(POD, -12, grace=0, finalizers=["example.com/x"]), 20),
}


@pytest.mark.parametrize(("last", "seconds"), **cases(ENDINGS))
def test_a_termination_is_timed_from_its_request(last, seconds):
    snapshot = snapshot_of(node(), ASKED)
    poll(snapshot, last, seconds=15)

    [termination] = poll(snapshot, last, deleted=True, seconds=20).terminations

    assert (termination.requested_at, termination.seconds, termination.kubelet_version) == (NOW, seconds, "v1.34.3")
    assert not snapshot.history.deletion_requests


def test_a_force_delete_is_not_timed():
    assert poll(snapshot_of(POD), terminating(POD, 0, grace=0), deleted=True).terminations == []


def test_a_pod_missing_from_a_relist_is_gone_but_not_timed():
    delta = absorb(snapshot_of(ASKED), listed(), NOW)

    assert (list(delta.current.values()), delta.terminations) == ([None], [])


def test_a_heartbeat_is_no_new_version():
    beating = node(
        metadata={"resourceVersion": "9"}, status={"conditions": [condition("Ready", lastHeartbeatTime=ago(1))]}
    )

    assert poll(snapshot_of(node()), beating).current == {}


def test_a_late_deletion_leaves_the_successor_alone():
    snapshot = snapshot_of(pod(metadata={"uid": "successor"}))

    poll(snapshot, POD, deleted=True)

    assert snapshot.pods["shop/web-1"].uid == "successor"


@pytest.mark.parametrize(("measured", "kept"), [(601, 600), (610, 610), (0, 0)])
def test_skew_ignores_a_wobble_and_follows_a_change(measured, kept):
    snapshot = snapshot_of(lease(skew=600))

    poll(snapshot, lease(age=1, skew=measured))

    assert snapshot.heartbeats["worker-1"].skew_seconds == kept


def test_a_pod_leaves_the_groups_it_no_longer_belongs_to():
    snapshot = snapshot_of(unscheduled(10, metadata=OF_WEB))
    steps = [pod_with(running(), exited(5), restarts=1, metadata=OF_WEB), terminating(POD, 0, **OF_WEB)]
    indexes, seen = (PENDING_PODS, UNREADY_PODS, LAST_EXITS, TERMINATING_PODS), []

    for step in (None, *steps):
        poll(snapshot, *filter(None, [step]))
        seen.append({index for index in indexes if snapshot.indexed(index)})

    assert seen == [{PENDING_PODS, UNREADY_PODS}, {LAST_EXITS}, {TERMINATING_PODS}]


MAKERS = [
    manifest("ReplicaSet", "web-abc", "shop", metadata=owned_by("Deployment", "web")),
    manifest("StatefulSet", "pg", "shop"),
    manifest("DaemonSet", "agent", "shop"),
]
GONE_PODS = {
    "a Deployment's": ("web-abc-x2k4z", "web"),
    "a StatefulSet's": ("pg-0", "pg"),
    "a DaemonSet's": ("agent-zpnvv", "agent"),
    "a bare pod with a like name": ("agent-debug", ""),
}


@pytest.mark.parametrize(("name", "workload"), **cases(GONE_PODS))
def test_an_event_of_a_pod_that_has_gone_still_names_its_workload(name, workload):
    delta = poll(snapshot_of(*MAKERS), probe_failure(pod(name)), event(pod(name), "Evicted", "low on resource"))

    assert [each.workload_name for each in (*delta.probe_failures, *delta.evictions.values())] == [workload] * 2


def test_a_probe_failure_knows_the_workload_of_a_pod_that_went_in_the_same_poll():
    owned = pod(metadata=owned_by("Rollout", "canary"))
    updates = [KindUpdate("Pod", []), KindUpdate("Event", [typed(probe_failure(owned))])]

    assert [each.workload_name for each in absorb(snapshot_of(owned), updates, NOW).probe_failures] == ["canary"]
