"""What a search finds besides the present lists: objects that have gone, and workloads of other kinds."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from health.objects.meta import Ref
from store.models import NodeVersion, ObjectVersion, OtherVersion, PodVersion, WorkloadVersion
from store.queries.dialects import in_outer_cluster
from store.queries.filter_types import StrictFilterSet
from store.queries.filters import WORKLOAD_KINDS, NodeFilter, PodFilter, WorkloadFilter
from store.queries.viewpoint import Viewpoint

V = TypeVar("V", bound=ObjectVersion)

_SEARCHED_IN_FULL = 30_000
_MOST_OLD_NAMES = 200


class Found(NamedTuple):
    cluster_id: int
    ref: Ref
    # When a poll found it gone.
    gone_at: datetime | None = None
    # The latest time to which one can rewind and see it. None if it came and went between two polls.
    last_moment: datetime | None = None

    @property
    def namespace(self) -> str:
        return self.ref.namespace


def name_in(words: str) -> str:
    """Of `kind/name` or `namespace/name`, the name."""
    return words.lower().replace("/", " ").strip().rpartition(" ")[2]


def deleted_pods(viewpoint: Viewpoint, words: str, most: int) -> list[PodVersion]:
    return _deleted(viewpoint, viewpoint.rows(PodVersion), PodFilter, words, most)


def deleted_nodes(viewpoint: Viewpoint, words: str, most: int) -> list[NodeVersion]:
    return _deleted(viewpoint, viewpoint.rows(NodeVersion), NodeFilter, words, most)


def deleted_workloads(viewpoint: Viewpoint, words: str, most: int) -> list[ObjectVersion]:
    """A CronJob's runs are many, and come last."""
    workloads = viewpoint.rows(WorkloadVersion).exclude(kind="ReplicaSet", owner_kind="Deployment")
    cron_jobs = viewpoint.rows(OtherVersion).filter(kind="CronJob")
    latest = _deleted(viewpoint, workloads, WorkloadFilter, words, most)
    runs = [row for row in latest if row.owner_kind == "CronJob"]
    if runs and len(latest) == most:
        latest = _deleted(viewpoint, workloads.exclude(owner_kind="CronJob"), WorkloadFilter, words, most)
    lasting: list[ObjectVersion] = [row for row in latest if row not in runs]
    lasting += _deleted(viewpoint, cron_jobs, WorkloadFilter, words, most)
    lasting.sort(key=lambda row: row.valid_to or viewpoint.moment, reverse=True)
    return [*lasting, *runs][:most]


def other_workloads(viewpoint: Viewpoint, words: str, pods: Iterable[PodVersion], most: int) -> list[Found]:
    """CronJobs, and operators' own kinds. Those are known only as owners of `pods`, and went with the last of them."""
    cron_jobs = viewpoint.versions(OtherVersion).filter(kind="CronJob").defer("body").order_by("key", "cluster")
    found = [Found(row.cluster_id, row.ref) for row in WorkloadFilter({"search": words}, cron_jobs).filtered()[:most]]
    owners: dict[tuple[int, Ref], Found] = {}
    for pod in pods:
        if pod.workload_kind not in ("", "CronJob", *WORKLOAD_KINDS) and name_in(words) in pod.workload_name:
            ref = Ref(pod.workload_kind, pod.namespace, pod.workload_name)
            owners.setdefault((pod.cluster_id, ref), as_found(viewpoint, pod)._replace(ref=ref))
    return [*found, *owners.values()]


def as_found(viewpoint: Viewpoint, row: ObjectVersion) -> Found:
    if row.valid_to is None or not viewpoint.has_gone(row):
        return Found(row.cluster_id, row.ref)
    was_polled = getattr(row, "was_polled", True)
    return Found(
        row.cluster_id, row.ref, row.valid_to, row.valid_to - timedelta(microseconds=1) if was_polled else None
    )


def _deleted(viewpoint: Viewpoint, rows: QuerySet[V], filters: type[StrictFilterSet], words: str, most: int) -> list[V]:
    """The last state of those that have gone and match the words, the latest to go first."""
    closed = rows.filter(valid_to__lte=viewpoint.moment).defer("body").order_by("-valid_to")
    versions = viewpoint.of_all_namespaces.past_versions(rows.model)
    its_own = versions.filter(in_outer_cluster(), key=OuterRef("key"))
    # Versions follow one another in time, and so the index finds the next one at once.
    later = its_own.filter(valid_from__gte=OuterRef("valid_to"), pk__gt=OuterRef("pk"))
    matching = filters({"search": words}, closed).filtered()
    matching = matching.annotate(
        was_polled=Exists(its_own.filter(valid_to=OuterRef("valid_to"), valid_from__lt=F("valid_to")))
    )
    all_closed = viewpoint.rows(rows.model).filter(valid_to__lte=viewpoint.moment).order_by("-valid_to")
    edge = all_closed.values_list("valid_to", flat=True)[_SEARCHED_IN_FULL:].first()
    gone = matching.exclude(Exists(later))
    if not edge:
        return list(gone[:most])
    # Where most of them match, this bound lets the database read all the later versions once and not look up each.
    found = list(matching.filter(valid_to__gte=edge).exclude(Exists(later.filter(valid_from__gte=edge)))[:most])
    if len(found) < most and (name := name_in(words)):
        found += _named_like(gone.filter(valid_to__lt=edge), name)[: most - len(found)]
    return found


def _named_like(rows: QuerySet[V], name: str) -> QuerySet[V]:
    """Beyond the latest versions, only what an index can answer is asked."""
    every, named = rows.model._default_manager.all(), Q(name__startswith=name)
    if rows.model is PodVersion:
        # Too many to sort are read from the latest on, until there are enough.
        is_common = every.filter(named)[_SEARCHED_IN_FULL:].exists()
        return rows.filter(named).order_by("-valid_to") if is_common else rows.filter(named)
    named = Q(key__startswith=f"Node/{name}") if rows.model is NodeVersion else named | Q(namespace__startswith=name)
    return rows.filter(key__in=list(every.filter(named).values_list("key", flat=True).distinct()[:_MOST_OLD_NAMES]))
