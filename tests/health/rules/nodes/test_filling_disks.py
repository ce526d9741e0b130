"""What `running-out` makes of volumes and image disks in a kubelet's summaries."""

import json
from datetime import timedelta

import pytest

from health.usage.following import followed
from health.usage.formats import parse_summary
from health.usage.readings import NodeReadings
from tests.support.builders import NOW, findings_in, pod, snapshot_of
from tests.support.pod_builders import LIVE_NODE, OF_WEB, cases, deployment
from tests.support.storage_builders import claim, using

GIB = 2**30
CLIMB = range(40, 81, 2)


def disk(used, size=100, files=1):
    space = {"capacityBytes": size * GIB, "usedBytes": used * GIB, "availableBytes": (size - used) * GIB}
    return space | {"inodes": size * 1000, "inodesUsed": files * 1000, "inodesFree": (size - files) * 1000}


def summary(volume=None, images=None, written=0, root=None):
    root = root or disk(10, 200)
    volumes = [{"pvcRef": {"name": "data", "namespace": "shop"}} | volume] if volume else []
    stats = {"podRef": {"name": "web-1", "namespace": "shop"}, "volume": volumes, "ephemeral-storage": disk(written)}
    return {"node": {"nodeName": "worker-1", "fs": root, "runtime": {"imageFs": images or root}}, "pods": [stats]}


def polls_of(summaries):
    """They come a minute apart."""
    snapshot = snapshot_of(*LIVE_NODE, *deployment(), pod(spec=using(), metadata=OF_WEB), claim(phase="Bound"))
    snapshot.previous_poll_at = NOW
    for minute, each in enumerate(summaries):
        now = NOW + timedelta(minutes=minute)
        each["node"]["memory"] = {"time": now.isoformat()}
        reading = NodeReadings(parse_summary(json.dumps(each).encode())[1])
        snapshot.readings["worker-1"] = followed("worker-1", snapshot.readings.get("worker-1"), reading, snapshot)
        yield findings_in(snapshot, now)


def forecasts_after(summaries):
    *_, found = polls_of(summaries)
    return [each for (rule, _), each in found.items() if rule == "running-out"]


FILLING = [summary(disk(n)) for n in CLIMB]
FORECASTS = {
    "a volume fills": (FILLING, ["data volume warning"]),
    "with files": ([summary(disk(5, files=n)) for n in CLIMB], ["data volume warning"]),
    "high and steady": ([summary(disk(80)) for _ in CLIMB], []),
    "it was expanded": ([*FILLING, summary(disk(82, 300))], []),
    "a raw block device": ([summary({"capacityBytes": GIB}) for _ in CLIMB], []),
    "a folder on the node's disk": (
        [summary(disk(n), root=disk(n), images=disk(1, 50)) for n in CLIMB],
        ["worker-1 node-disk warning"],
    ),
    "a container fills the image disk": (
        [summary(images=disk(n), written=n - 30) for n in CLIMB],
        ["worker-1 image-disk warning"],
    ),
    "images do, which the kubelet clears": ([summary(images=disk(n)) for n in CLIMB], ["worker-1 image-disk info"]),
}


@pytest.mark.parametrize(("summaries", "expected"), **cases(FORECASTS))
def test_forecast(summaries, expected):
    assert [f"{each.name} {each.cause} {each.severity}" for each in forecasts_after(summaries)] == expected


def test_a_volumes_forecast_gives_the_time_and_belongs_to_its_workload():
    (finding,) = forecasts_after(FILLING)

    assert finding.summary == "Claim shop/data runs out of space at about 2030-01-01 12:30:00 UTC"
    assert finding.workload_name == "web"


def test_a_volumes_forecast_stands_until_its_being_full_is_an_alarm():
    polls = list(polls_of(summary(disk(min(n, 100))) for n in range(40, 108, 2)))

    alarms = [[each for each in found.values() if each.name == "data" and each.severity.is_alarm] for found in polls]

    assert [each.rule for (each,) in alarms[-5:]] == ["running-out"] * 3 + ["volume-full"] * 2
    assert len({each.group for (each,) in alarms[-5:]}) == 1
