from datetime import timedelta

import pytest

from health.engine import diagnosis
from health.policy import Policy
from health.state.absorb import absorb
from tests.support import call_builders as calls
from tests.support.builders import (
    NOW,
    ago,
    condition,
    findings_in,
    lease,
    listed,
    merged,
    node,
    owned_by,
    pod,
    snapshot_of,
)
from tests.support.pod_builders import LIVE_NODE

UNREACHABLE = {"conditions": [condition("Ready", "Unknown", since=600)]}
STUCK = {"deletionTimestamp": ago(300), "deletionGracePeriodSeconds": 30}
PODS = [pod(f"web-{number}", metadata=STUCK) for number in range(40)]


@pytest.fixture
def storm(monkeypatch):
    monkeypatch.setattr(diagnosis, "STORM", 10)
    snapshot = snapshot_of(node(status=UNREACHABLE), lease(age=650), *PODS)
    findings_in(snapshot)
    return snapshot


def stuck_after_poll(snapshot, *items, seconds=10):
    now = NOW + timedelta(seconds=seconds)
    delta = absorb(snapshot, listed(*items), now)
    findings = diagnosis.diagnose(snapshot, now, Policy(), changed=delta.current).findings
    return {finding.name: finding for finding in findings if finding.rule == "pod-stuck-terminating"}


def test_unchanged_symptoms_rest_but_each_gets_a_turn(storm):
    judged = []
    for seconds in range(0, 120, 10):
        stuck = stuck_after_poll(storm, node(status=UNREACHABLE), lease(age=650), *PODS, seconds=seconds)
        assert all(finding == storm.open_findings[finding.id] for finding in stuck.values())
        judged += [name for name, finding in stuck.items() if finding is not storm.open_findings[finding.id]]

    assert sorted(judged) == sorted(item["metadata"]["name"] for item in PODS)


def test_a_pod_that_changes_or_goes_is_judged_at_once(storm):
    held = [pod(f"web-{n}", metadata=STUCK | {"finalizers": ["a/b"]}, status={"phase": "Failed"}) for n in range(20)]

    stuck = stuck_after_poll(storm, node(status=UNREACHABLE), lease(age=650), *held)

    assert [finding.cause for finding in stuck.values()] == ["finalizer"] * 20


def test_all_symptoms_are_judged_at_once_when_their_root_changes(storm):
    taint = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}

    stuck = stuck_after_poll(storm, node(status=UNREACHABLE, spec={"taints": [taint]}), lease(age=650), *PODS)

    assert ["The cloud reports" in finding.remedy for finding in stuck.values()] == [True] * 40


@pytest.mark.parametrize("interval", [1, 7, 10, 20, 30, 45, 60, 120, 600])
def test_at_any_interval_each_symptom_is_judged_by_the_first_poll_after_two_minutes(storm, interval):
    judged_at = {item["metadata"]["name"]: 0 for item in PODS}
    for seconds in range(interval, 260 + 2 * interval, interval):
        now = NOW + timedelta(seconds=seconds)
        changed = absorb(storm, [], now).current
        for finding in diagnosis.diagnose(storm, now, Policy(), changed=changed).findings:
            if finding.rule == "pod-stuck-terminating" and finding is not storm.open_findings[finding.id]:
                judged_at[finding.name] = seconds

        assert [name for name, at in judged_at.items() if seconds - at >= 120] == []


CALLERS = [item for n in range(20) for item in calls.app(f"shop/web{n}", calls.crashing(200, calls.REFUSED))]


def polled(monkeypatch, threshold, *database_pods, at_first=None, callers=CALLERS):
    """The findings while the database is down, and at the next poll, when it has these pods."""
    monkeypatch.setattr(diagnosis, "STORM", threshold)
    snapshot = snapshot_of(*LIVE_NODE, *calls.database(at_first or calls.crashing(250)), *CALLERS)
    before = findings_in(snapshot)
    now = NOW + timedelta(seconds=10)
    changed = absorb(snapshot, listed(*LIVE_NODE, *calls.database(*database_pods), *callers), now).current
    after = diagnosis.diagnose(snapshot, now, Policy(), changed=changed).findings
    return before, {(finding.rule, finding.name): finding for finding in after}


def test_callers_rest_although_their_root_is_judged_after_them(monkeypatch):
    before, after = polled(monkeypatch, 10, calls.crashing(250))

    assert after == before
    resting = [key for key in after if key[0] == "container-failing" and after[key] is before[key]]
    assert len(resting) >= 15


def test_an_outage_that_may_turn_critical_never_rests(monkeypatch):
    before, after = polled(monkeypatch, 10, calls.crashing(250))

    warnings = [key for key, each in before.items() if each.is_outage and each.caused_by and each.severity == "warning"]
    assert len(warnings) == 20
    assert [key for key in warnings if after[key] is before[key]] == []


def test_when_such_a_root_ends_its_callers_are_judged_as_without_the_throttle(monkeypatch):
    # Only the pod says so: the Deployment's status trails it.
    status = {"availableReplicas": 0}
    database = calls.database
    monkeypatch.setattr(calls, "database", lambda pod: [database(pod)[0] | {"status": status}, *database(pod)[1:]])

    _, throttled = polled(monkeypatch, 10, calls.well(since=5))
    _, thorough = polled(monkeypatch, 10_000, calls.well(since=5))

    assert "has served again" in throttled["container-failing", "web0-r1-0"].summary
    assert throttled == thorough


def test_a_database_that_refused_while_ready_takes_over_all_its_callers_when_it_stops(monkeypatch):
    before, throttled = polled(monkeypatch, 10, calls.crashing(210), at_first=calls.well())
    _, thorough = polled(monkeypatch, 10_000, calls.crashing(210), at_first=calls.well())

    assert ("same-error", "db") in before
    assert calls.causes(throttled) == calls.causes(thorough)
    assert len(calls.causes(throttled)) == 1


@pytest.mark.parametrize("left", [20, 19], ids=["nothing changes", "a caller goes"])
def test_the_chain_is_the_same_as_without_the_throttle(monkeypatch, left):
    callers = CALLERS[: len(CALLERS) // 20 * left]
    _, throttled = polled(monkeypatch, 10, calls.crashing(250), callers=callers)
    _, thorough = polled(monkeypatch, 10_000, calls.crashing(250), callers=callers)

    (chain,) = [each.chain for each in throttled.values() if each.chain]
    assert f"and {left - 3} more" in chain
    assert throttled == thorough


def test_a_workload_that_loses_its_last_pod_is_judged_at_once(monkeypatch):
    """No status says so for an owner that is not read."""
    monkeypatch.setattr(diagnosis, "STORM", 10)
    nodes = [*LIVE_NODE, node("dead", status=UNREACHABLE), lease("dead", age=650)]

    def replicas(state, on):
        names = [f"thing{number}" for number in range(20)]
        metadata = [{"name": f"{name}-{on}", "uid": f"{name}-{on}", **owned_by("Thing", name)} for name in names]
        return [merged(state, {"metadata": each, "spec": {"nodeName": on}}) for each in metadata]

    lost = replicas(calls.unready(600), "dead")
    snapshot = snapshot_of(*nodes, *lost, *replicas(calls.well(), "worker-1"))
    before = [each for each in findings_in(snapshot).values() if each.kind == "Thing"]
    now = NOW + timedelta(seconds=10)
    changed = absorb(snapshot, listed(*nodes, *lost, *replicas(calls.unready(0), "worker-1")), now).current

    after = [
        each for each in diagnosis.diagnose(snapshot, now, Policy(), changed=changed).findings if each.kind == "Thing"
    ]

    assert [(each.cause, bool(each.caused_by)) for each in before] == [("degraded", True)] * 20
    assert [each.cause for each in after] == ["no-replicas"] * 20
