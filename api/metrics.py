"""Findings and poll health for Prometheus. No label names a node or a pod, so the number of series stays small."""

from collections.abc import Iterator

from django.db.models import Count
from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from rest_framework.request import Request

from api.base import ApiView
from api.parameters import CLUSTER
from health.findings import Severity
from store.queries.clusters import ClusterStatus, Sight, cluster_statuses
from store.queries.incidents import SEVERITIES
from store.queries.viewpoint import Viewpoint

CLUSTER_GAUGES = {
    "cluster_up": "1 if the cluster's data is current, else 0.",
    "last_poll_timestamp_seconds": "When the last poll was stored.",
    "poll_duration_seconds": "How long the last poll took.",
    "poll_failures": "Polls that have failed in a row.",
    "missing_kinds": "Kinds that could not be read, without optional ones that are forbidden or not served.",
    "nodes": "Nodes.",
    "nodes_ready": "Nodes that are Ready and heartbeat.",
    "pods": "Unfinished pods on nodes.",
}


class FleetCollector(Collector):
    def __init__(self, viewpoint: Viewpoint) -> None:
        self.viewpoint = viewpoint

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = {name: _gauge(name, meaning) for name, meaning in CLUSTER_GAUGES.items()}
        totals = _gauge("cluster_findings", "Open findings of each severity, zero included.", "severity")
        for status in cluster_statuses(self.viewpoint):
            if status.sight is Sight.REMOVED:
                continue
            for name, value in _figures(status).items():
                if value is not None:
                    gauges[name].add_metric([status.name], value)
            for severity in Severity:
                totals.add_metric([status.name, severity], getattr(status, severity))
        yield from (self._findings(), totals, *gauges.values())

    def _findings(self) -> GaugeMetricFamily:
        gauge = _gauge("findings", "Open findings.", "rule", "cause", "severity")
        # An index has all of these columns.
        groups = self.viewpoint.open_findings().order_by().values_list("cluster", "rule", "cause", "severity_rank")
        counts = ((*group, SEVERITIES[rank], count) for *group, rank, count in groups.annotate(Count("kind")))
        for cluster_id, rule, cause, severity, count in sorted(counts):
            gauge.add_metric([self.viewpoint.clusters[cluster_id].name, rule, cause, severity], count)
        return gauge


class Metrics(ApiView):
    schema = None
    parameters = (CLUSTER,)

    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(FleetCollector(self.viewpoint)), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"kubevitals_{name}", meaning, labels=["cluster", *labels])


def _figures(status: ClusterStatus) -> dict[str, float | None]:
    cluster = status.cluster
    return {
        "cluster_up": status.sight in (Sight.LIVE, Sight.PARTIAL),
        "last_poll_timestamp_seconds": cluster.last_seen.timestamp() if cluster.last_seen else None,
        "poll_duration_seconds": cluster.poll_seconds,
        "poll_failures": cluster.failures,
        "missing_kinds": len(status.lacking),
        "nodes": status.nodes,
        "nodes_ready": status.nodes_ready,
        "pods": status.pods,
    }
