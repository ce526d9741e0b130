"""Who had the most restarts, OOM kills and evictions."""

from typing import Any

from django.db.models import Aggregate, Count, QuerySet, Sum

from alerts.history.review.figures import Section
from alerts.history.review.period import Review, Totals
from store.models import EvictionRecord, RestartRecord

_WORKLOAD = ("namespace", "workload_kind", "workload_name")


def workload_records(review: Review) -> list[Section]:
    restarts, evictions = review.rows(RestartRecord), review.rows(EvictionRecord)
    kills = restarts.filter(reason="OOMKilled")
    return [
        _most(review, "Workloads by restarts", restarts, _WORKLOAD, Sum("count"), "restarts"),
        _most(review, "Workloads by OOM kills", kills, _WORKLOAD, Sum("count"), "restarts", reason="OOMKilled"),
        _most(review, "Workloads by evictions", evictions, _WORKLOAD, Count("*"), "evictions"),
    ]


def node_records(review: Review) -> list[Section]:
    return [_most(review, "Nodes by evictions", review.rows(EvictionRecord), ("node",), Count("*"), "evictions")]


def _most(
    review: Review,
    title: str,
    records: QuerySet[Any],
    columns: tuple[str, ...],
    total: Aggregate,
    page: str,
    **parameters: str,
) -> Section:
    named = records.exclude(**{columns[-1]: ""}).order_by().values_list("cluster", *columns)
    periods = (named.filter(at__gte=span.start, at__lte=span.end) for span in (review.span, review.earlier))
    totals: list[Totals] = [{row[:-1]: row[-1] for row in rows.annotate(sum=total)} for rows in periods]
    return review.worst(title, totals, columns, "count", page, parameters)
