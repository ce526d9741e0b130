from datetime import timedelta

import pytest

from health.engine.context import Context
from health.nodes.kubelet_liveness import is_silent
from health.nodes.leases import Heartbeat, heartbeat_of
from health.policy import Policy
from tests.support.builders import (
    NOW,
    ago,
    condition,
    findings_in,
    lease,
    manifest,
    next_poll,
    node,
    pod,
    snapshot_of,
    typed,
)
from tests.support.node_builders import dumped_lease, judged, outcome, unreachable, watched
from tests.support.pod_builders import terminating

RULE = "node-down"
FIVE_SECONDS_AGO = NOW - timedelta(seconds=5)


def reporting(seconds_ago):
    return node(status={"conditions": [condition("Ready", lastHeartbeatTime=ago(seconds_ago))]})


HEARTBEATS = {
    "clocks agree": (lease(), Heartbeat(FIVE_SECONDS_AGO)),
    "3 s is noise": (lease(skew=3), Heartbeat(FIVE_SECONDS_AGO)),
    "4 s is skew": (lease(skew=4), Heartbeat(FIVE_SECONDS_AGO, 4)),
    "node behind": (lease(skew=-600), Heartbeat(FIVE_SECONDS_AGO, -600)),
    "no stamp": (dumped_lease(5), Heartbeat(FIVE_SECONDS_AGO, server_stamped=False)),
    "never renewed": (manifest("Lease", "worker-1", "kube-node-lease"), None),
}


@pytest.mark.parametrize(("item", "expected"), HEARTBEATS.values(), ids=HEARTBEATS)
def test_a_heartbeat_is_on_the_servers_clock(item, expected):
    assert heartbeat_of(typed(item)) == expected


SILENCES = {
    "clock ten minutes behind": ([node(), lease(skew=-600)], False),
    "clock ten minutes ahead": ([node(), lease(skew=600)], False),
    "clock ahead, and dead": ([reporting(-500), lease(age=40, skew=600)], True),
    "status newer than the lease": ([reporting(10), lease(age=90)], False),
    "status newer, but old too": ([reporting(31), lease(age=90)], True),
    "unknown with a fresh lease": ([unreachable(), lease()], True),
}


@pytest.mark.parametrize(("items", "silent"), SILENCES.values(), ids=SILENCES)
def test_silence_is_told_from_a_wrong_clock(items, silent):
    assert is_silent("worker-1", Context(snapshot_of(*items), NOW, Policy())) is silent
    assert (judged(RULE, *items) is not None) is silent


def test_silence_counts_from_the_api_servers_return():
    snapshot = watched(node(), lease())
    snapshot.api_back_at = NOW + timedelta(seconds=300)

    seen = [outcome(next_poll(snapshot, node(), lease(), seconds=300 + after), RULE) for after in (0, 30, 31, 60, 61)]

    assert seen == [None, None, "lease-stale warning", "lease-stale warning", "lease-stale critical"]


@pytest.mark.parametrize(("after", "expected"), [(30, set()), (31, {RULE, "pod-stuck-terminating"})])
def test_symptoms_wait_with_their_node_after_the_api_servers_return(after, expected):
    snapshot = snapshot_of(unreachable(since=600), lease(age=650), terminating(pod(), 200))
    snapshot.api_back_at = NOW - timedelta(seconds=after)

    assert {finding.rule for finding in findings_in(snapshot).values() if finding.severity.is_alarm} == expected


def test_the_api_servers_return_does_not_excuse_a_node_that_was_silent_before():
    snapshot = watched(node(), lease(age=70))
    snapshot.api_back_at = NOW + timedelta(seconds=300)

    seen = {outcome(next_poll(snapshot, node(), lease(age=70), seconds=at), RULE) for at in (300, 331)}

    assert seen == {"lease-stale critical"}


def test_refused_leases_neither_open_nor_clear_a_finding():
    others = [node("worker-2"), lease("worker-2"), lease(age=40)]
    snapshot = watched(reporting(100), *others)
    snapshot.missing["Lease"] = "Leases are refused"

    blind = next_poll(snapshot, reporting(100), *others, seconds=100)
    reported_since = next_poll(snapshot, reporting(-105), *others, seconds=110)

    assert (outcome(blind, RULE), outcome(blind, RULE, "worker-2")) == ("lease-stale warning", None)
    assert outcome(reported_since, RULE) is None
