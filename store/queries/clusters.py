"""Each cluster's health, and how current and complete its data is."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from django.db.models import Count, Q, QuerySet, Sum

from health.findings import Severity
from health.objects.kinds import SPECS, without_optional
from health.rules.cluster.cluster_blind import ANOTHER_CLUSTER
from health.state.absence import Absence
from store.config.file import current_config
from store.models import Cluster, Gap, NodeState, NodeVersion
from store.polls.staleness import looks_stale
from store.queries.parameters import TimeRange
from store.queries.replicas import PLACED
from store.queries.viewpoint import Viewpoint


class Sight(StrEnum):
    LIVE = "live"
    # Live, but a kind that should be readable is not, so some rules are off.
    PARTIAL = "partial"
    STALE = "stale"
    FORBIDDEN = "forbidden"
    # No poll had finished yet.
    WAITING = "waiting"
    REMOVED = "removed"


class _Nodes(NamedTuple):
    size: int = 0
    ready: int = 0
    pods: int = 0


@dataclass(frozen=True)
class _Counts:
    """By cluster. Each is read when it is first asked for: most pages only need to know how current their data is."""

    viewpoint: Viewpoint

    @cached_property
    def findings(self) -> Counter[tuple[int, int]]:
        """By the rank of their severity, which an index has."""
        groups = (
            self.viewpoint.open_findings().order_by().values_list("cluster", "severity_rank").annotate(Count("kind"))
        )
        return Counter({(cluster_id, rank): count for cluster_id, rank, count in groups})

    @cached_property
    def nodes(self) -> dict[int, _Nodes]:
        ready, pods = Count("pk", filter=Q(state=NodeState.READY)), Sum("pod_count", default=0)
        groups = self.viewpoint.versions(NodeVersion).values_list("cluster")
        return {pk: _Nodes(*sums) for pk, *sums in groups.annotate(size=Count("pk"), ready=ready, pods=pods)}

    @cached_property
    def pods(self) -> Counter[int]:
        if self.viewpoint.viewer.namespaces is None:
            return Counter({pk: nodes.pods for pk, nodes in self.nodes.items()})
        placed = self.viewpoint.unranked_pods().filter(PLACED)
        return Counter(dict(placed.values_list("cluster").annotate(Count("pk"))))


@dataclass(frozen=True, slots=True)
class ClusterStatus:
    cluster: Cluster
    sight: Sight
    # The time of the data that is shown; None if there is none.
    data_at: datetime | None
    _counts: _Counts

    @property
    def critical(self) -> int:
        return self._counts.findings[self.cluster.pk, Severity.CRITICAL.rank]

    @property
    def warning(self) -> int:
        return self._counts.findings[self.cluster.pk, Severity.WARNING.rank]

    @property
    def info(self) -> int:
        return self._counts.findings[self.cluster.pk, Severity.INFO.rank]

    @property
    def nodes(self) -> int | None:
        """None if unknown, as for the next two."""
        return self._nodes and self._nodes.size

    @property
    def nodes_ready(self) -> int | None:
        return self._nodes and self._nodes.ready

    @property
    def pods(self) -> int | None:
        """Unfinished pods on those nodes."""
        return self._counts.pods[self.cluster.pk] if self._nodes and "Pod" not in self.cluster.missing else None

    @property
    def _nodes(self) -> _Nodes | None:
        if self.data_at is None:
            return None
        has_none = self.sight is not Sight.REMOVED and "Node" not in self.cluster.missing
        return self._counts.nodes.get(self.cluster.pk, _Nodes() if has_none else None)

    @property
    def name(self) -> str:
        return self.cluster.name

    @property
    def lacking(self) -> dict[str, str]:
        return _lacking(self.cluster)

    @property
    def health(self) -> str:
        """`critical`, `warning`, `healthy`, or `unknown` when the data is too old or incomplete to tell."""
        if self.sight is Sight.REMOVED:
            return "unknown"
        if self.critical or self.warning:
            return "critical" if self.critical else "warning"
        return "healthy" if self.sight in (Sight.LIVE, Sight.PARTIAL) else "unknown"


def cluster_statuses(viewpoint: Viewpoint) -> list[ClusterStatus]:
    gaps, counts = _gaps_around(viewpoint), _Counts(viewpoint)
    return [
        ClusterStatus(cluster, *_sight_of(cluster, counts, gaps.get(pk)), counts)
        for pk, cluster in viewpoint.clusters.items()
    ]


def gaps_in(viewpoint: Viewpoint, time_range: TimeRange) -> QuerySet[Gap]:
    """Newest first."""
    return viewpoint.rows(Gap).filter(start__lt=time_range.end, end__gt=time_range.start).order_by("-start", "-pk")


def _lacking(cluster: Cluster) -> dict[str, str]:
    """The kinds that can't be read, with the reasons. An optional one that is forbidden or not served doesn't count."""
    expected = without_optional(cluster.missing)
    return {
        kind: reason
        for kind, reason in cluster.missing.items()
        if kind in expected or (kind in SPECS and reason not in (absence.of(SPECS[kind]) for absence in Absence))
    }


def _gaps_around(viewpoint: Viewpoint) -> dict[int, Gap]:
    if viewpoint.at is None:
        return {}
    return {gap.cluster_id: gap for gap in viewpoint.rows(Gap).filter(start__lt=viewpoint.at, end__gt=viewpoint.at)}


def _sight_of(cluster: Cluster, counts: _Counts, gap: Gap | None) -> tuple[Sight, datetime | None]:
    viewpoint = counts.viewpoint
    at, last_seen = viewpoint.at, cluster.last_seen
    if not viewpoint.is_watched(cluster):
        return Sight.REMOVED, last_seen
    if last_seen is None:
        return Sight.WAITING, None
    if at is not None and at < last_seen:
        if cluster.pk not in counts.nodes:
            return Sight.WAITING, None
        return (Sight.STALE, gap.start) if gap else (Sight.LIVE, at)
    is_known_stale = at is None and (cluster.overdue_since or cluster.error_cause == ANOTHER_CLUSTER)
    if not cluster.demo and (is_known_stale or looks_stale(last_seen, viewpoint.moment, current_config())):
        return Sight.STALE, last_seen
    if cluster.error_cause == "forbidden":
        return Sight.FORBIDDEN, last_seen
    return Sight.PARTIAL if _lacking(cluster) else Sight.LIVE, last_seen
