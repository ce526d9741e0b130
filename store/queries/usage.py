"""The usage history of one object, and what the last poll found of all nodes."""

from datetime import timedelta

import msgspec
from django.db.models import F, QuerySet, Sum

from health.objects.meta import Ref
from health.usage.sizing import Sizing, sizings
from health.usage.survey import NodePeaks, SettingsGroup
from health.usage.trends import Trail
from store.models import Cluster, ClusterMemory, RestartRecord, UsageStep
from store.queries.parameters import TimeRange
from store.queries.replicas import owned_by
from store.queries.viewpoint import Viewpoint

SIZED_BY = timedelta(days=14)


class Survey(msgspec.Struct):
    """The part of `PollMemory` that names no pod."""

    settings_groups: list[SettingsGroup] = []
    fullest_nodes: list[NodePeaks] = []
    pool_trails: dict[str, Trail] = {}


def surveys(viewpoint: Viewpoint) -> list[tuple[Cluster, Survey]]:
    """Only the latest is kept, so a rewound viewpoint has none."""
    watched = [pk for pk, cluster in viewpoint.clusters.items() if viewpoint.is_watched(cluster) and not viewpoint.at]
    stored = dict(ClusterMemory.objects.filter(cluster__in=watched).values_list("cluster", "history"))
    return [
        (viewpoint.clusters[pk], msgspec.json.decode(stored[pk] or "{}", type=Survey)) for pk in watched if pk in stored
    ]


def usage_steps(viewpoint: Viewpoint, ref: Ref, span: TimeRange) -> QuerySet[UsageStep]:
    steps = viewpoint.rows(UsageStep).filter(**ref._asdict()).alias(end=F("start") + F("seconds"))
    return steps.filter(end__gte=span.start.timestamp(), start__lte=span.end.timestamp()).order_by("start", "pk")


def sizings_of(viewpoint: Viewpoint, workload: Ref) -> list[Sizing]:
    span = TimeRange(viewpoint.moment - SIZED_BY, viewpoint.moment)
    steps = [(timedelta(seconds=step.seconds), step.figures) for step in usage_steps(viewpoint, workload, span)]
    kills = viewpoint.records(RestartRecord).filter(reason="OOMKilled", at__gte=span.start)
    kills = kills.filter(owned_by(workload))
    return sizings(steps, kills.aggregate(all=Sum("count"))["all"] or 0) if steps else []
