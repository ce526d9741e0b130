from collections import Counter
from datetime import timedelta

import pytest

from health.state.absorb import Change, KindUpdate, absorb
from health.state.snapshot import Snapshot
from tests.support.builders import NOW, ago, listed, pod, snapshot_of, typed
from tests.support.pod_builders import cases
from workers.demo.recordings import as_updates, read_recording

HOUR = 3600
LOST = {"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137}}


def ended(second, reason="Error"):
    return {"terminated": {"reason": reason, "startedAt": ago(5 - second), "finishedAt": ago(-second)}}


def restarted(count, last, state=None, phase="Running", made=-86400):
    """Times are in seconds after NOW, the first poll."""
    container = {"name": "app", "restartCount": count, "lastState": last, "state": state or {"waiting": {}}}
    return pod(metadata={"creationTimestamp": ago(-made)}, status={"phase": phase, "containerStatuses": [container]})


def counted(delta):
    return [(each.count, each.reason, (each.at - NOW).total_seconds()) for each in delta.restarts]


def poll(snapshot, item, second):
    return absorb(snapshot, listed(item), NOW + timedelta(seconds=second))


# The pod at the first poll, the pod at the second, and when that is; the ledger's entries, and the pod's own count.
CASES = {
    "a crash": ([pod()], restarted(1, ended(8)), 10, [(1, "Error", 8)], 1),
    "evicted": ([pod()], restarted(1, LOST, LOST, "Failed"), 10, [], 0),
    "evicted, and still said to wait": ([pod()], restarted(1, LOST, phase="Failed"), 10, [], 0),
    "evicted in a crash loop": ([restarted(4, ended(-9))], restarted(4, ended(-9), LOST, "Failed"), 10, [], 4),
    "deleted, for which the kubelet adds none": ([pod()], restarted(0, LOST, LOST, "Failed"), 10, [], 0),
    "lost, and started again": (
        [pod()],
        restarted(1, LOST, {"running": {"startedAt": ago(-7)}}),
        10,
        [(1, "ContainerStatusUnknown", 7)],
        1,
    ),
    "lost, and then run to its end": (
        [pod()],
        restarted(1, LOST, ended(9, "Completed"), "Succeeded"),
        10,
        [(1, "ContainerStatusUnknown", 4)],
        1,
    ),
    "made since the last poll": ([], restarted(2, ended(50), made=5), 60, [(2, "Error", 50)], 2),
    "old, and only new to us": ([], restarted(9, ended(50)), 60, [], 9),
    "in a long gap": (
        [restarted(3, ended(-9))],
        restarted(63, ended(5 * HOUR - 40, "OOMKilled")),
        5 * HOUR,
        [(59, "Unknown", 0), (1, "OOMKilled", 5 * HOUR - 40)],
        63,
    ),
    "made early in a long gap": (
        [],
        restarted(40, ended(4 * HOUR), made=HOUR),
        5 * HOUR,
        [(39, "Unknown", HOUR), (1, "Error", 4 * HOUR)],
        40,
    ),
    "early in a gap, with the run that ended forgotten": (
        [pod()],
        restarted(1, {}, {"running": {"startedAt": ago(-60)}}),
        5 * HOUR,
        [(1, "Unknown", 60)],
        1,
    ),
}


@pytest.mark.parametrize(("before", "after", "second", "entries", "own"), **cases(CASES))
def test_a_restart_is_counted_once_and_when_it_happened(before, after, second, entries, own):
    snapshot = snapshot_of(*before)

    assert counted(poll(snapshot, after, second)) == entries
    assert snapshot.pods["shop/web-1"].restarts == own
    assert counted(poll(snapshot, after, second + 10)) == []


def test_the_first_poll_counts_none():
    assert counted(poll(Snapshot(), restarted(3, ended(0), made=0), 0)) == []


def test_a_time_in_which_pods_could_not_be_read_is_a_gap():
    snapshot = snapshot_of()
    snapshot.missing = {"Pod": "forbidden"}
    for second in (10, HOUR - 10):
        absorb(snapshot, [], NOW + timedelta(seconds=second))
    snapshot.missing = {}

    delta = poll(snapshot, restarted(12, ended(HOUR - 5), made=60), HOUR)

    assert counted(delta) == [(11, "Unknown", 60), (1, "Error", HOUR - 5)]


def test_a_restart_that_only_a_pods_last_state_shows_is_counted():
    last = KindUpdate("Pod", changes=[Change(typed(restarted(1, ended(8))), deleted=True)])

    assert counted(absorb(snapshot_of(pod()), [last], NOW + timedelta(seconds=10))) == [(1, "Error", 8)]


RECORDED = {
    "evictions": {},
    "probes": {"importer": 5, "reconciler": 4, "reports": 4, "cart": 4, "checkout": 3, "search": 3}
    | {"pricing": 3, "notifier": 3, "gateway": 1},
}


@pytest.mark.parametrize("scenario", RECORDED)
def test_the_ledger_and_the_pods_of_a_recording_agree_with_what_happened(scenario):
    snapshot, ledger, own = Snapshot(), Counter(), Counter()
    for at, items in read_recording(scenario).items():
        for each in absorb(snapshot, as_updates(items), at).restarts:
            ledger[each.workload_name or each.name] += each.count
        own |= Counter({each.name.partition("-")[0]: each.restarts for each in snapshot.pods.values()})

    assert ledger == own == RECORDED[scenario]
