"""Who is looking, at which clusters, and as of when."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from django.conf import settings
from django.db.models import F, FloatField, Model, Q, QuerySet
from django.db.models.functions import Cast, NullIf
from django.utils import timezone

from health.objects.meta import Ref
from store.accounts.viewer import Viewer
from store.models import (
    ChangeRecord,
    Cluster,
    EvictionRecord,
    FindingVersion,
    NodeVersion,
    ObjectVersion,
    PodVersion,
    ProbeFailureRecord,
    TerminationRecord,
    WorkloadVersion,
)
from store.models.findings import OPEN
from store.models.ledgers import PodRecord
from store.models.versions import CURRENT, Versioned
from store.polls.rows import TABLES
from store.queries.dialects import (
    cluster_for_lookups,
    in_clusters,
    sorted_after_filtering,
    valid_at,
    valid_at_by_columns,
)
from store.queries.impacts import finding_impact
from store.queries.trouble_ranks import (
    are_many_unsettled,
    is_on_one_of,
    ranked_nodes,
    ranked_pods,
    ranked_workloads,
)
from store.scope.rows import restricted

M = TypeVar("M", bound=Model)
V = TypeVar("V", bound=Versioned)
R = TypeVar("R", bound=PodRecord | ChangeRecord)

# A node whose clock is ahead, before we know that, can date a record later than the poll that stored it. This is the
# most that we allow for.
CLOCK_ALLOWANCE = timedelta(hours=2)


@dataclass(frozen=True)
class Viewpoint:
    """Limits queries to the viewer's scope and to one moment. For a row's cluster, use `cluster_of`."""

    viewer: Viewer
    # None for now.
    at: datetime | None = None
    # Empty for all that the viewer may see.
    cluster_names: Collection[str] = ()

    @property
    def moment(self) -> datetime:
        return min(self.at, self.present) if self.at and settings.DEMO else self.at or self.present

    @property
    def present(self) -> datetime:
        """The demo's clock stops where its recordings end. Otherwise deadlines would pass that no rule has seen."""
        polls = [cluster.polled_at for cluster in self.clusters.values() if cluster.demo and cluster.polled_at]
        return max(polls) if polls else timezone.now()

    @cached_property
    def clusters(self) -> dict[int, Cluster]:
        """By id, in the order of their names. Includes those that are no longer configured."""
        clusters = Cluster.objects.filter(demo=settings.DEMO).order_by("name")
        if self.viewer.scope.clusters is not None:
            clusters = clusters.filter(name__in=self.viewer.scope.clusters)
        return {c.pk: c for c in clusters if not self.cluster_names or c.name in self.cluster_names}

    @cached_property
    def of_all_namespaces(self) -> "Viewpoint":
        """For working out an answer. What is shown of it must be narrowed again."""
        viewer = self.viewer
        if viewer.namespaces is None:
            return self
        wider = replace(self, viewer=Viewer(viewer.name, viewer.role, viewer.scope.clusters))
        vars(wider)["clusters"] = self.clusters
        return wider

    def has_namespace(self, namespace: str) -> bool:
        """In each of its clusters, so narrow to one first."""
        scope = self.viewer.scope
        return bool(self.clusters) and all(scope.in_cluster(pk).has_namespace(namespace) for pk in self.clusters)

    def narrowed_to(self, *cluster_names: str) -> "Viewpoint":
        return replace(self, cluster_names=cluster_names)

    def cluster_of(self, row: Versioned | PodRecord | ChangeRecord) -> Cluster:
        return self.clusters[row.cluster_id]

    def is_watched(self, cluster: Cluster) -> bool:
        return cluster.removed_at is None or (self.at is not None and self.at < cluster.removed_at)

    def rows(self, table: type[M]) -> QuerySet[M]:
        """Every row that the viewer may see, whatever its time."""
        return self._visible(table).filter(in_clusters(list(self.clusters)))

    def versions(self, table: type[V]) -> QuerySet[V]:
        """The state at this time. A removed cluster's last state is out of date, so it shows only if asked for."""
        return self._shown(table, CURRENT if self.at is None else valid_at(self.at))

    def pods_to_narrow(self) -> QuerySet[PodVersion]:
        """As `versions`, but quick only once it is narrowed to some nodes, workloads or troubled pods."""
        return self._shown(PodVersion, CURRENT if self.at is None else valid_at_by_columns(self.at))

    def _shown(self, table: type[V], valid: Q) -> QuerySet[V]:
        return self._visible(table).filter(valid, in_clusters(self._shown_clusters))

    def _to_look_up(self, table: type[V]) -> QuerySet[V]:
        """As `versions`, for a subquery that matches a name, and its `home` to the outer row's cluster."""
        rows: QuerySet[Any] = self._visible(table).alias(home=cluster_for_lookups())
        return rows.filter(CURRENT if self.at is None else valid_at(self.at), home__in=self._shown_clusters)

    def _visible(self, table: type[M]) -> QuerySet[M]:
        return self.built_once(Viewpoint._restricted, table)

    def _restricted(self, table: type[M]) -> QuerySet[M]:
        return restricted(table._default_manager.all(), self.viewer.scope)

    def built_once(self, build: Callable[..., QuerySet[M]], *arguments: object) -> QuerySet[M]:
        """`build(self, *arguments)`. A limited reader's query takes longer to build than to run."""
        if (key := (build, *arguments)) not in self._built:
            self._built[key] = build(self, *arguments)
        return self._built[key]

    @cached_property
    def _built(self) -> dict[tuple[object, ...], QuerySet[Any]]:
        return {}

    @property
    def _shown_clusters(self) -> list[int]:
        return [pk for pk, cluster in self.clusters.items() if self.cluster_names or self.is_watched(cluster)]

    @property
    def _alarms(self) -> QuerySet[FindingVersion]:
        """For ranking. Whoever may see a node, a pod or a workload may see its alarms, so these need no limit."""
        return self.of_all_namespaces._to_look_up(FindingVersion).filter(OPEN)  # noqa: SLF001

    def past_versions(self, table: type[V]) -> QuerySet[V]:
        """Every state up to this time, oldest first."""
        rows = self.rows(table).order_by("valid_from", "pk")
        return rows.filter(valid_from__lte=self.at) if self.at else rows

    def records(self, table: type[R]) -> QuerySet[R]:
        rows = self.rows(table).order_by("-at", "-pk")
        if self.at is None:
            return rows
        # `recorded_at` decides what is shown. The bound on `at` is only there so that its index can skip later rows.
        ahead = timedelta(seconds=max([0, *(cluster.clock_offset_seconds for cluster in self.clusters.values())]))
        return rows.filter(recorded_at__lte=self.at, at__lte=self.at + ahead + CLOCK_ALLOWANCE)

    def last_known(self, ref: Ref) -> ObjectVersion | None:
        """The object at this time or, if it has gone, its last state. Narrow to one cluster first."""
        return self.past_versions(TABLES[ref.kind]).filter(key=str(ref)).last()

    def has_gone(self, version: Versioned) -> bool:
        """Whether the object of a row from `last_known` had been deleted by this time."""
        return version.valid_to is not None and (self.at is None or version.valid_to <= self.at)

    def nodes(self) -> QuerySet[NodeVersion]:
        return self._nodes.all()

    def pods(self) -> QuerySet[PodVersion]:
        return self._pods.all()

    def unranked_pods(self) -> QuerySet[PodVersion]:
        """As `pods`, for counting: their ranks take long to build."""
        pods: QuerySet[PodVersion] = self.versions(PodVersion).alias(
            has_node=is_on_one_of(self._to_look_up(NodeVersion))
        )
        return pods

    def pods_to_list(self) -> QuerySet[PodVersion]:
        """As `pods`, and quicker to sort by trouble in a storm."""
        is_storm = are_many_unsettled(self.of_all_namespaces.pods_to_narrow())
        return self._ranked_pods(is_storm=True) if is_storm else self.pods()

    def workloads(self) -> QuerySet[WorkloadVersion]:
        """Leaves out the ReplicaSets that only stand between a Deployment and its pods."""
        workloads = self.versions(WorkloadVersion).exclude(kind="ReplicaSet", owner_kind="Deployment")
        return ranked_workloads(workloads, self._alarms).order_by("key", "cluster")

    def findings(self) -> QuerySet[FindingVersion]:
        """Open and resolved, worst first: by severity, then by impact."""
        findings = self.versions(FindingVersion).alias(harm=finding_impact(self._to_look_up(WorkloadVersion)))
        return findings.order_by("-severity_rank", "-harm", "since", "finding_id")

    def open_findings(self) -> QuerySet[FindingVersion]:
        """For looking some up. It spares the work of ordering them by impact."""
        return self.versions(FindingVersion).filter(OPEN).order_by("-severity_rank", "since", "finding_id")

    def evictions(self) -> QuerySet[EvictionRecord]:
        return self.records(EvictionRecord)

    def probe_failures(self) -> QuerySet[ProbeFailureRecord]:
        return self.records(ProbeFailureRecord)

    def terminations(self) -> QuerySet[TerminationRecord]:
        return self.records(TerminationRecord)

    def changes(self) -> QuerySet[ChangeRecord]:
        standing = Q(superseded_at=None) | Q(superseded_at__gt=self.at) if self.at else Q(superseded_at=None)
        return self.records(ChangeRecord).filter(standing)

    # The aliases of these are for filters and orders. They cost a query nothing unless it uses them.
    @cached_property
    def _nodes(self) -> QuerySet[NodeVersion]:
        nodes = ranked_nodes(self.versions(NodeVersion), self._alarms)
        return nodes.alias(cpu_share=_share("cpu"), memory_share=_share("memory")).order_by("key", "cluster")

    @cached_property
    def _pods(self) -> QuerySet[PodVersion]:
        return self._ranked_pods(is_storm=False)

    def _ranked_pods(self, *, is_storm: bool) -> QuerySet[PodVersion]:
        nodes, workloads = self._to_look_up(NodeVersion), self._to_look_up(WorkloadVersion)
        pods = ranked_pods(
            self.unranked_pods(), self.pods_to_narrow(), nodes, workloads, self._alarms, is_storm=is_storm
        )
        pods = pods.order_by("key", "cluster")
        # In the order of an index, the whole history of other teams' pods would come before their own.
        return sorted_after_filtering(pods) if self.at and self.viewer.namespaces is not None else pods


def _share(resource: str) -> Cast:
    """Requests over allocatable."""
    share = Cast(f"{resource}_requests", FloatField()) / NullIf(F(f"{resource}_allocatable"), 0)
    return Cast(share, FloatField(null=True))
