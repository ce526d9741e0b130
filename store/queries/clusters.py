"""Each cluster's health, and how current and complete its data is."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from django.db.models import Count, QuerySet, Sum

from health.objects.kinds import without_optional
from store.config.file import current_config
from store.models import Cluster, Gap, NodeState, NodeVersion, PodVersion
from store.queries.parameters import TimeRange
from store.queries.replicas import UNFINISHED
from store.queries.viewpoint import Viewpoint

SHORTEST_STALE = timedelta(seconds=60)


class Sight(StrEnum):
    LIVE = "live"
    # Live, but a kind that every release's role grants can't be read, so some rules are off.
    PARTIAL = "partial"
    STALE = "stale"
    FORBIDDEN = "forbidden"
    # No poll had finished yet.
    WAITING = "waiting"
    REMOVED = "removed"


@dataclass(frozen=True, slots=True)
class ClusterStatus:
    cluster: Cluster
    sight: Sight
    # The time of the data that is shown; None if there is none.
    data_at: datetime | None
    critical: int
    warning: int
    info: int
    # None if unknown.
    nodes: int | None
    nodes_ready: int | None
    # Unfinished pods on those nodes.
    pods: int | None

    @property
    def name(self) -> str:
        return self.cluster.name

    @property
    def lacking(self) -> dict[str, str]:
        """The kinds that can't be read, with the reasons. Optional ones are left to the cluster's `not_checked`."""
        return {kind: self.cluster.missing[kind] for kind in without_optional(self.cluster.missing)}

    @property
    def health(self) -> str:
        """`critical`, `warning`, `healthy`, or `unknown` when the data is too old or incomplete to tell."""
        if self.sight is Sight.REMOVED:
            return "unknown"
        if self.critical or self.warning:
            return "critical" if self.critical else "warning"
        return "healthy" if self.sight in (Sight.LIVE, Sight.PARTIAL) else "unknown"


def cluster_statuses(viewpoint: Viewpoint) -> list[ClusterStatus]:
    severities: defaultdict[int, Counter[str]] = defaultdict(Counter)
    findings = viewpoint.open_findings().order_by().values_list("cluster", "severity").annotate(Count("pk"))
    for cluster_id, severity, count in findings:
        severities[cluster_id][severity] = count
    states: defaultdict[int, Counter[str]] = defaultdict(Counter)
    pods: Counter[int] = Counter()
    nodes = viewpoint.versions(NodeVersion).values_list("cluster", "state").annotate(Count("pk"), Sum("pod_count"))
    for cluster_id, state, count, pod_count in nodes:
        states[cluster_id][state] = count
        pods[cluster_id] += pod_count or 0
    if viewpoint.viewer.namespaces is not None:
        own = viewpoint.versions(PodVersion).filter(UNFINISHED).exclude(node="").order_by()
        pods = Counter(dict(own.values_list("cluster").annotate(Count("pk"))))
    gaps = _gaps_around(viewpoint)

    statuses = []
    for pk, cluster in viewpoint.clusters.items():
        sight, data_at = _sight_of(cluster, viewpoint, gaps.get(pk), has_nodes=pk in states)
        has_data = data_at is not None and (sight is not Sight.REMOVED or pk in states)
        knows_nodes = has_data and (pk in states or "Node" not in cluster.missing)
        statuses.append(
            ClusterStatus(
                cluster=cluster,
                sight=sight,
                data_at=data_at,
                critical=severities[pk]["critical"],
                warning=severities[pk]["warning"],
                info=severities[pk]["info"],
                nodes=states[pk].total() if knows_nodes else None,
                nodes_ready=states[pk][NodeState.READY] if knows_nodes else None,
                pods=pods[pk] if knows_nodes and "Pod" not in cluster.missing else None,
            )
        )
    return statuses


def gaps_in(viewpoint: Viewpoint, time_range: TimeRange) -> QuerySet[Gap]:
    """Newest first."""
    return viewpoint.rows(Gap).filter(start__lt=time_range.end, end__gt=time_range.start).order_by("-start", "-pk")


def _gaps_around(viewpoint: Viewpoint) -> dict[int, Gap]:
    if viewpoint.at is None:
        return {}
    return {gap.cluster_id: gap for gap in viewpoint.rows(Gap).filter(start__lt=viewpoint.at, end__gt=viewpoint.at)}


def _sight_of(
    cluster: Cluster, viewpoint: Viewpoint, gap: Gap | None, *, has_nodes: bool
) -> tuple[Sight, datetime | None]:
    at = viewpoint.at
    if not viewpoint.is_watched(cluster):
        return Sight.REMOVED, cluster.polled_at
    if cluster.polled_at is None:
        return Sight.WAITING, None
    if at is not None and at < cluster.polled_at:
        if not has_nodes:
            return Sight.WAITING, None
        return (Sight.STALE, gap.start) if gap else (Sight.LIVE, at)
    stale_after = max(SHORTEST_STALE, 3 * current_config().poll_interval)
    if not cluster.demo and viewpoint.moment - cluster.polled_at > stale_after:
        return Sight.STALE, cluster.polled_at
    if cluster.error_cause == "forbidden":
        return Sight.FORBIDDEN, cluster.polled_at
    return Sight.PARTIAL if without_optional(cluster.missing) else Sight.LIVE, cluster.polled_at
