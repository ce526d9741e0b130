"""When a container's climb is an alarm."""

from datetime import timedelta

import pytest

from health.engine.diagnosis import diagnose
from health.policy import Policy
from health.usage.following import followed
from health.usage.readings import METRICS_API, NodeReadings, NodeUsage
from health.util.quantity import MIB
from tests.support.builders import LONG_AGO, NOW, findings_in, lease, merged, snapshot_of, typed
from tests.support.pod_builders import LIVE_NODE, OF_WEB, cases, exited, pod_with, running


def replica(name="web-1", last=None, limit="1000Mi", owner=OF_WEB):
    limited = {"resources": {"limits": {"memory": limit}}}
    return pod_with(running(), last, restarts=int(bool(last)), container=limited, metadata={"name": name, **owner})


def severities(pods, **mebibytes):
    return severities_in(snapshot_of(*LIVE_NODE, *pods), **mebibytes)


def severities_in(snapshot, **mebibytes):
    """After each reading of the containers of `web-1`, one a minute."""
    seen = []
    for minute, figures in enumerate(zip(*mebibytes.values(), strict=True)):
        now = NOW + timedelta(minutes=minute)
        used = {
            f"shop/web-1/{name}": (int(now.timestamp()), n * MIB) for name, n in zip(mebibytes, figures, strict=True)
        }
        reading = NodeReadings(NodeUsage(METRICS_API, now, containers=used))
        snapshot.readings["worker-1"] = followed("worker-1", snapshot.readings.get("worker-1"), reading, snapshot)
        finding = findings_in(snapshot, now).get(("running-out", "web-1"))
        seen.append(finding and finding.severity)
    return seen


def climb(to):
    return list(range(to - 400, to + 1, 20))


KILLED = exited(LONG_AGO, 137, "OOMKilled", ran=3600)
CLIMBS = {
    "its first": ([replica()], climb(800), "info"),
    "to 95% of its limit": ([replica()], climb(950), "info"),
    "beyond": ([replica()], climb(951), "warning"),
    "beyond, and a little back": ([replica()], [*climb(951), 949], "warning"),
    "it was killed before": ([replica(last=KILLED)], climb(800), "warning"),
    "it was killed before, and has hours left": ([replica(last=KILLED)], list(range(400, 700)), "info"),
    "it crashed before": ([replica(last=exited(LONG_AGO))], climb(800), "info"),
    "a replica was killed": ([replica(), replica("web-2", KILLED)], climb(800), "warning"),
    "a replica was killed at a lower limit": ([replica(), replica("web-2", KILLED, "500Mi")], climb(800), "info"),
    "it was killed, and then resized": (
        [merged(replica(last=KILLED), {"metadata": {"generation": 2}})],
        climb(800),
        "info",
    ),
    "another workload was killed": ([replica(), replica("db", KILLED, owner={})], climb(800), "info"),
}


@pytest.mark.parametrize(("pods", "figures", "expected"), **cases(CLIMBS))
def test_a_climb_is_advice_until_something_shows_a_leak(pods, figures, expected):
    assert severities(pods, app=figures)[-1] == expected


def test_a_sawtooth_is_never_an_alarm():
    assert set(severities([replica()], app=climb(900) * 3)) == {None, "info"}


def test_advice_on_one_container_does_not_hide_an_alarm_on_another():
    leaking = replica(last=KILLED)
    containers, statuses = leaking["spec"]["containers"], leaking["status"]["containerStatuses"]
    both = {
        "spec": {"containers": [*containers, containers[0] | {"name": "proxy"}]},
        "status": {"containerStatuses": [*statuses, {"name": "proxy", "state": running()}]},
    }

    assert severities([merged(leaking, both)], app=climb(800), proxy=climb(900))[-1] == "warning"


@pytest.mark.parametrize(
    ("last_reading", "killed", "ending"),
    [(300, False, None), (None, False, "unconfirmed"), (300, True, "superseded")],
    ids=["it came down", "the readings stopped", "it was killed"],
)
def test_a_forecast_has_recovered_only_by_a_fresh_reading_and_no_kill(last_reading, killed, ending):
    snapshot = snapshot_of(*LIVE_NODE, replica(last=KILLED))
    severities_in(snapshot, app=climb(800))
    (finding,) = (each for each in snapshot.open_findings.values() if each.rule == "running-out")
    now = NOW + timedelta(minutes=21 if last_reading else 100)
    snapshot.put(typed(lease(now=now)))
    if killed:
        snapshot.put(typed(replica(last=exited(-1250, 137, "OOMKilled"))))
    if last_reading:
        usage = NodeUsage(METRICS_API, now, containers={"shop/web-1/app": (int(now.timestamp()), last_reading * MIB)})
        snapshot.readings["worker-1"] = followed(
            "worker-1", snapshot.readings["worker-1"], NodeReadings(usage), snapshot
        )

    diagnosis = diagnose(snapshot, now, Policy())

    assert finding.id not in {each.id for each in diagnosis.findings}
    assert diagnosis.endings.get(finding.id) == ending
