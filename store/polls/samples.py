"""The figures that trend charts are drawn from."""

from collections import Counter
from datetime import datetime, timedelta

from django.db.models import QuerySet

from health.objects.pod import PENDING_PODS, TERMINATING_PODS
from health.state.snapshot import OTHER_PODS
from health.util.quantity import LARGEST, amounts_of
from store.models import Cluster, Sample
from store.polls.mirror import Mirror
from store.prepared import Prepared

SAMPLE_SECONDS = 60


def record_sample(cluster: Cluster, mirror: Mirror, server_now: datetime, at: datetime) -> None:
    """Polls share a row for a minute, which keeps their peaks, so a short spike still shows."""
    figures = _figures(mirror, server_now)
    # The demo has only a few captures of each incident, so each is a point of its own.
    running = None if cluster.demo else _latest_since.first(cluster.pk, at - timedelta(seconds=SAMPLE_SECONDS))
    if running is None:
        Sample.objects.create(cluster=cluster, at=at, seconds=SAMPLE_SECONDS, **figures)
    elif peaks := {name: value for name, value in figures.items() if value > _or_below_zero(getattr(running, name))}:
        Sample.objects.filter(pk=running.pk).update(**peaks)


@Prepared
def _latest_since(cluster_id: int, since: datetime) -> QuerySet[Sample]:
    return Sample.objects.filter(cluster=cluster_id, at__gt=since).order_by("-at")


def _or_below_zero(value: int | None) -> int:
    return -1 if value is None else value


def _figures(mirror: Mirror, server_now: datetime) -> dict[str, int]:
    snapshot = mirror.snapshot
    severities = Counter[str]([finding.severity for finding in snapshot.open_findings.values()])
    rules = Counter([finding.rule for finding in snapshot.open_findings.values()])
    figures = {"critical": severities["critical"], "warning": severities["warning"]}
    if snapshot.knows("Node"):
        figures |= {"nodes": len(snapshot.nodes), "nodes_down": rules["node-down"]}
        allocatable = [amounts_of(node.status.allocatable) for node in snapshot.nodes.values()]
        loads = [extras.load for extras in mirror.node_extras.values() if extras.load]
        for resource in ("cpu", "memory"):
            figures[f"{resource}_allocatable"] = min(sum(amounts.get(resource, 0) for amounts in allocatable), LARGEST)
            if snapshot.knows("Pod") and snapshot.knows(OTHER_PODS):
                figures[f"{resource}_requests"] = min(sum(load.requests.get(resource, 0) for load in loads), LARGEST)
    if snapshot.knows("Pod"):
        figures |= {
            "pods": len(snapshot.pods),
            "pods_pending": len(snapshot.indexed(PENDING_PODS)),
            "pods_terminating": len(snapshot.indexed(TERMINATING_PODS)),
            "pods_stuck": rules["pod-stuck-terminating"],
        }
    if beats := sorted(beat.at for name, beat in snapshot.heartbeats.items() if name in snapshot.nodes):
        for name, beat_at in (("lease_age_max", beats[0]), ("lease_age_median", beats[len(beats) // 2])):
            figures[name] = min(max(0, round((server_now - beat_at).total_seconds())), 2**31 - 1)
    return figures
