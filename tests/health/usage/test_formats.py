import json

import pytest

from health.dumps.reader import read_dump
from health.usage.formats import parse_configz, parse_probe_metrics, parse_summary, usage_from_metrics
from health.usage.readings import KUBELET_SUMMARY, METRICS_API, ProbeCounter, Usage
from health.util.quantity import MIB
from tests.support.builders import NOW, ago, node, pod, snapshot_of
from tests.support.command_line import saved

WEB = {"name": "web-1", "namespace": "shop"}
SUMMARY = {
    "node": {"nodeName": "worker-1", "memory": {"time": ago(0), "availableBytes": 7, "workingSetBytes": 900}},
    "pods": [
        {"podRef": WEB, "startTime": ago(5), "memory": {"workingSetBytes": 300}, "cpu": {"usageNanoCores": 1_500_000}},
        {"podRef": WEB, "startTime": ago(500), "memory": {"workingSetBytes": 1}},
        {"podRef": {"name": "new", "namespace": "shop"}, "memory": None},
    ],
}
CONFIGZ = {"kubeletconfig": {"port": 10250, "evictionHard": {"memory.available": "100Mi"}}}
LABELS = 'container="app",namespace="shop",pod="web-1",pod_uid="uid-pod-web-1",probe_type="Liveness"'
PROBES = f"""# HELP prober_probe_total [BETA] Cumulative number of probes by result.
# TYPE prober_probe_total counter
prober_probe_total{{{LABELS},result="failed"}} 41
prober_probe_total{{{LABELS},result="successful"}} 9
"""
COUNTERS = (ProbeCounter("uid-pod-web-1", "app", "liveness", 41),)
CONTAINERS = [{"usage": {"cpu": "487558164n", "memory": "1024Ki"}}, {"usage": {"cpu": "0", "memory": "2Mi"}}]


def metrics(kind, *items):
    return json.dumps({"kind": f"{kind}List", "apiVersion": f"{METRICS_API}/v1beta1", "items": items}).encode()


NODE_METRICS = metrics("NodeMetrics", {"metadata": {"name": "worker-2"}, "usage": {"cpu": "1", "memory": "5Mi"}})
POD_METRICS = metrics("PodMetrics", {"metadata": WEB, "containers": CONTAINERS}, {"metadata": {"name": "unknown"}})


def test_a_summary_gives_working_sets_and_prefers_the_newer_of_two_namesakes():
    name, usage = parse_summary(json.dumps(SUMMARY).encode())

    assert (name, usage.at, usage.node) == ("worker-1", NOW, Usage(900))
    assert usage.pods == {"shop/web-1": Usage(300, 2), "shop/new": Usage()}


def test_only_failed_probes_are_counted():
    assert parse_probe_metrics(PROBES.encode()) == COUNTERS
    assert parse_probe_metrics(b"# TYPE process_start_time_seconds gauge\nprocess_start_time_seconds 1\n") == ()


def test_metrics_sum_containers_and_are_filed_under_the_pods_node():
    usage = usage_from_metrics(NODE_METRICS, POD_METRICS, snapshot_of(pod()))

    assert usage["worker-1"].pods == {"shop/web-1": Usage(3 * MIB, 488)}
    assert (usage["worker-1"].node, usage["worker-2"].node) == (Usage(), Usage(5 * MIB, 1000))


@pytest.mark.parametrize("junk", [b"", b"<html>", b"{}", b"[]", b"\xff", b'prober_probe_total{a="', b"[" * 5000])
@pytest.mark.parametrize(
    "parse",
    [parse_summary, parse_configz, parse_probe_metrics, lambda data: usage_from_metrics(data, data, snapshot_of())],
)
def test_junk_is_a_value_error(parse, junk):
    with pytest.raises(ValueError, match=r"not a|decode"):
        parse(junk)


def test_readings_in_a_dump_reach_their_nodes(tmp_path):
    saved(tmp_path, node(), node("worker-2"), pod())
    files = {
        "kubelet/summary.json": json.dumps(SUMMARY),
        "kubelet/configz.json": json.dumps(CONFIGZ),
        "kubelet/probes.txt": PROBES,
        "worker-2/configz.json": json.dumps({"kubeletconfig": {"shutdownGracePeriod": "30s"}}),
        "configz.json": json.dumps(CONFIGZ),
        "metrics.json": (NODE_METRICS + POD_METRICS).decode(),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    dump = read_dump([str(tmp_path)], now=NOW)

    first, second = dump.snapshot.readings["worker-1"], dump.snapshot.readings["worker-2"]
    assert (first.usage.source, second.usage.source) == (KUBELET_SUMMARY, METRICS_API)
    assert (first.config.eviction_hard, first.probe_counters) == ({"memory.available": "100Mi"}, COUNTERS)
    assert second.config is not None
    assert ["doesn't name its node" in note for note in dump.notes] == [True]
