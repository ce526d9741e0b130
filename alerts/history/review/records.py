"""Who had the most restarts, OOM kills and evictions."""

from dataclasses import replace
from typing import Any

from django.db.models import Aggregate, Case, Count, F, QuerySet, Sum, TextField, Value, When

from alerts.history.review.figures import Figure, Section
from alerts.history.review.period import Key, Review, Totals, ranked
from health.text.saying import say
from store.models import EvictionRecord, RestartRecord

_OWNERLESS_POD = Case(When(workload_name="", then=F("name")), default=Value(""), output_field=TextField())


def workload_records(review: Review) -> list[Section]:
    restarts, evictions = _records(review, RestartRecord), _records(review, EvictionRecord)
    kills = restarts.filter(reason="OOMKilled")
    return [
        _by_workload(review, "Workloads by restarts", restarts, Sum("count"), "restarts"),
        _by_workload(review, "Workloads by OOM kills", kills, Sum("count"), "restarts", reason="OOMKilled"),
        _by_workload(review, "Workloads by evictions", evictions, Count("*"), "evictions"),
    ]


def node_records(review: Review) -> list[Section]:
    on_nodes = _records(review, EvictionRecord).exclude(node="").values_list("cluster", "node")
    return [
        review.worst("Nodes by evictions", _totals(review, on_nodes, Count("*")), ("node",), "count", "evictions", {})
    ]


def _records(review: Review, table: type[Any]) -> QuerySet[Any]:
    return review.narrowed(review.viewpoint.records(table)).order_by()


def _totals(review: Review, groups: QuerySet[Any], total: Aggregate) -> list[Totals]:
    span = review.span
    periods = (
        groups.filter(at__gte=span.start, at__lte=span.end),
        groups.filter(at__gte=review.earlier.start, at__lt=span.start),
    )
    return [{row[:-1]: row[-1] for row in rows.annotate(sum=total)} for rows in periods[: len(review.periods)]]


def _by_workload(
    review: Review, title: str, records: QuerySet[Any], total: Aggregate, page: str, **parameters: str
) -> Section:
    """A pod that has no owner stands for itself."""
    groups = records.values_list("cluster", "namespace", "workload_kind", "workload_name", _OWNERLESS_POD)
    totals = _totals(review, groups, total)

    def figure_of(key: Key) -> Figure:
        cluster_id, namespace, kind, name, pod = key
        link = {"name": pod, "owned": "false"} if pod else {"workload_kind": kind, "workload_name": name}
        link |= {"cluster": review.viewpoint.clusters[cluster_id].name, "namespace": namespace, **parameters}
        label = review.in_cluster(cluster_id, f"{namespace}/{pod or name}")
        figure = review.figure(label, [each.get(key, 0) for each in totals], "count", page, **link)
        return replace(figure, note=say("A pod with no known owner")) if pod else figure

    return ranked(title, totals[0], figure_of)
