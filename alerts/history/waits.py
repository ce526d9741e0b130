"""How long incidents typically waited for someone, and for their recovery."""

from datetime import datetime
from statistics import median
from typing import Any, NamedTuple

from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from alerts.deciding.state import Standing
from alerts.models import IncidentEvent
from store.queries.parameters import TimeRange


class Waits(NamedTuple):
    """Medians, in seconds. None if no incident has one."""

    acknowledge: float | None
    recover: float | None


def waits_of(incidents: QuerySet[Any], span: TimeRange) -> Waits:
    """Each incident counts in the period in which it was acknowledged, and in that in which it recovered."""
    taken = IncidentEvent.objects.filter(incident=OuterRef("pk"), kind=IncidentEvent.Kind.ACKNOWLEDGED).order_by("at")
    incidents = incidents.order_by()
    recovered = incidents.filter(ending="").exclude(standing__in=(Standing.FOLDED, Standing.CLUSTER_REMOVED))
    return Waits(
        _median_within(span, incidents.values_list("opened_at", Subquery(taken.values("at")[:1]))),
        _median_within(span, recovered.values_list(Coalesce("began_at", "opened_at"), "ended_at")),
    )


def _median_within(span: TimeRange, waits: QuerySet[Any, tuple[datetime, datetime | None]]) -> float | None:
    seconds = [(end - start).total_seconds() for start, end in waits if end and span.start <= end <= span.end]
    return median(seconds) if seconds else None
