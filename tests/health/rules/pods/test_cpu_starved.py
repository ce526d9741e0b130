"""When `probe-failing` puts a timeout down to a CPU limit."""

from datetime import timedelta

import pytest

from health.usage.readings import METRICS_API, NodeReadings, NodeUsage, Usage
from tests.support.builders import NOW, findings_in, merged, snapshot_of
from tests.support.cluster_part_builders import autoscaler, capped
from tests.support.pod_builders import (
    HTTP_PROBE,
    LIVE_NODE,
    OF_WEB,
    cases,
    deployment,
    pod_with,
    probe_failure,
    running,
)

LIMITED = {"readinessProbe": HTTP_PROBE, "resources": {"limits": {"cpu": "500m"}}}
SLOW = pod_with(running(), unready_for=200, container=LIMITED, metadata=OF_WEB)
WITH_SIDECAR = merged(SLOW, {"spec": {"containers": [*SLOW["spec"]["containers"], {"name": "mesh"}]}})
TIMEOUT = probe_failure(SLOW, "Readiness", output="context deadline exceeded")


def using(millicores, age=10, **containers):
    each = {f"shop/web-1/{name}": used for name, used in containers.items()}
    pods = {"shop/web-1": Usage(cpu_millicores=millicores)}
    return {
        "worker-1": NodeReadings(NodeUsage(METRICS_API, NOW - timedelta(seconds=age), pods=pods, container_cpu=each))
    }


def detail_in(snapshot, readings):
    snapshot.readings = readings
    return findings_in(snapshot)["probe-failing", "web-1"].detail


DETAILS = {
    "at nine tenths": ([SLOW, TIMEOUT], using(450), "cpu-starved"),
    "below": ([SLOW, TIMEOUT], using(449), "timeout"),
    "an old reading": ([SLOW, TIMEOUT], using(500, age=900), "timeout"),
    "no reading": ([SLOW, TIMEOUT], {}, "timeout"),
    "by its autoscaler's figure": (
        [SLOW, TIMEOUT, *deployment(), autoscaler(capped(), percent=499)],
        {},
        "cpu-starved",
    ),
    "beside an idle sidecar": ([WITH_SIDECAR, TIMEOUT], using(510, app=500, mesh=10), "cpu-starved"),
    "beside a busy sidecar": ([WITH_SIDECAR, TIMEOUT], using(510, app=10, mesh=500), "timeout"),
    "it answers with an error": ([SLOW, probe_failure(SLOW, "Readiness")], using(500), "unhealthy"),
}


@pytest.mark.parametrize(("items", "readings", "detail"), **cases(DETAILS))
def test_detail(items, readings, detail):
    assert detail_in(snapshot_of(*LIVE_NODE, *items), readings) == detail


def test_it_outlasts_a_wobble_but_not_an_idle_spell():
    snapshot = snapshot_of(*LIVE_NODE, SLOW, TIMEOUT)

    assert [detail_in(snapshot, using(each)) for each in (500, 400, 20)] == ["cpu-starved", "cpu-starved", "timeout"]
