"""No metrics-server or kubelet runs here, so the proxy gives their answers."""

import msgspec
import pytest

from health.usage.readings import KUBELET_SUMMARY, METRICS_API, NodeReadings
from store.models import NodeReading
from tests.support.polling import Watcher
from tests.support.proxy import answer
from workers.reading.usage import KUBELETS_PER_POLL

pytestmark = pytest.mark.django_db


def readings():
    return {row.node: msgspec.json.decode(row.body, type=NodeReadings) for row in NodeReading.objects.all()}


def test_usage_comes_from_the_metrics_api_at_most_once_a_minute(lab, proxy):
    lab.add_node("worker-1")
    lab.add_pod("web", "worker-1")
    used = {"cpu": "487558164n", "memory": "64Mi"}
    pod = {"metadata": {"name": "web", "namespace": "default"}, "containers": [{"name": "app", "usage": used}]}
    proxy.inject(answer(200, {"items": [pod]}), "metrics.k8s.io/v1/pods")
    proxy.inject(answer(200, {"items": [{"metadata": {"name": "worker-1"}, "usage": used}]}), "metrics.k8s.io/v1/nodes")
    proxy.inject(answer(200, {"preferredVersion": {"groupVersion": "metrics.k8s.io/v1"}}), "metrics.k8s.io")
    watcher = Watcher(proxy.kubeconfig)

    for _ in range(3):
        watcher.poll()

    usage = readings()["worker-1"].usage
    assert (usage.source, usage.pods["default/web"].memory_bytes) == (METRICS_API, 64 * 2**20)
    assert len([path for _, path in proxy.requests if "metrics.k8s.io/v1/pods" in path]) == 1
    assert not [path for _, path in proxy.requests if "/proxy/" in path]


def test_kubelets_are_asked_only_if_opted_in_and_a_few_at_a_poll(lab, proxy):
    for number in range(KUBELETS_PER_POLL + 1):
        lab.add_node(f"worker-{number}")
    proxy.inject(answer(403), f"worker-{KUBELETS_PER_POLL}/proxy/")
    summary = {"node": {"nodeName": "any", "memory": {"workingSetBytes": 1000}}, "pods": []}
    proxy.inject(answer(200, summary), "/proxy/stats/summary")
    proxy.inject(answer(200, {"kubeletconfig": {"kubeReserved": {"memory": "300Mi"}}}), "/proxy/configz")
    proxy.inject(answer(200, b"# TYPE process_start_time_seconds gauge\n"), "/proxy/")
    watcher = Watcher(proxy.kubeconfig, kubelet_stats=True)

    watcher.poll()
    watcher.poll()
    assert len(readings()) == KUBELETS_PER_POLL
    assert watcher.poll()

    first = readings()["worker-0"]
    assert (first.usage.source, first.config.kube_reserved) == (KUBELET_SUMMARY, {"memory": "300Mi"})
    assert any(
        f"kubelet on worker-{KUBELETS_PER_POLL} could not be read" in note for note in watcher.cluster.not_checked
    )


@pytest.mark.parametrize(
    ("path", "fault", "lost"),
    [
        ("configz", answer(405), "config"),
        ("configz", answer(200, b"<html>"), "config"),
        ("metrics/probes", answer(404), "probe_counters"),
        ("stats/summary", answer(500), "usage"),
    ],
)
def test_one_failing_path_of_a_kubelet_loses_only_its_own_reading(lab, proxy, path, fault, lost):
    lab.add_node("worker-1")
    counter = b'prober_probe_total{container="app",pod_uid="1",probe_type="Liveness",result="failed"} 3\n'
    proxy.inject(fault, f"/proxy/{path}")
    proxy.inject(answer(200, {"node": {"nodeName": "worker-1"}, "pods": []}), "/proxy/stats/summary")
    proxy.inject(answer(200, {"kubeletconfig": {}}), "/proxy/configz")
    proxy.inject(answer(200, counter), "/proxy/metrics/probes")
    watcher = Watcher(proxy.kubeconfig, kubelet_stats=True)

    watcher.poll()
    watcher.poll()

    kept = readings()["worker-1"]
    assert [field for field in ("usage", "config", "probe_counters") if not getattr(kept, field)] == [lost]
    assert any(f"{path} of the kubelet on worker-1" in note for note in watcher.cluster.not_checked)
