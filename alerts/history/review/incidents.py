"""How many incidents there were, of what, and how long they took."""

from collections import Counter
from statistics import median
from typing import Any

from django.db.models import F, Min, Q

from alerts.deciding.state import Standing
from alerts.filters import IncidentFilter
from alerts.history.review.figures import Figure, Section
from alerts.history.review.period import Review
from alerts.models import IncidentEvent
from alerts.queries import visible_incidents
from health.findings import Severity
from store.queries.parameters import TimeRange

_COUNTED = ",".join(each.value for each in Standing if each is not Standing.FOLDED)


def incident_sections(review: Review) -> list[Section]:
    periods = [_incidents(review, span) for span in (review.span, review.earlier)]
    causes = [Counter((row["rule"], row["first_cause"]) for row in rows) for rows in periods]

    def figure(label: str, values: list[Any], unit: str = "count", **parameters: str) -> Figure:
        return review.figure(label, values, unit, "alerts", standing=_COUNTED, **parameters)

    def typical(column: str, **wanted: str) -> list[float | None]:
        ends = [
            [
                row
                for row in rows
                if row[column] and span.start <= row[column] <= span.end and wanted.items() <= row.items()
            ]
            for rows, span in zip(periods, (review.span, review.earlier), strict=True)
        ]
        waits = [[(row[column] - row["opened_at"]).total_seconds() for row in rows] for rows in ends]
        return [median(each) if each else None for each in waits]

    critical = [sum(row["severity"] == Severity.CRITICAL for row in rows) for rows in periods]
    return [
        Section(
            "Incidents",
            [
                figure("Open at some time", [len(rows) for rows in periods]),
                figure("Critical", critical, severity="critical"),
                figure("Median time to acknowledge", typical("taken_at"), "seconds"),
                figure("Median time to recover", typical("ended_at", ending=""), "seconds", state="ended"),
            ],
        ),
        Section(
            "Incidents by cause",
            [
                figure(f"{rule}: {cause or 'unknown'}", [count, causes[1][rule, cause]], rule=rule, cause=cause)
                for (rule, cause), count in causes[0].most_common()
            ],
        ).cut(),
    ]


def _incidents(review: Review, span: TimeRange) -> list[dict[str, Any]]:
    """As the list that the figures link to has them."""
    filters = review.filters(span) | {"standing": _COUNTED}
    taken_at = Min("events__at", filter=Q(events__kind=IncidentEvent.Kind.ACKNOWLEDGED))
    rows = IncidentFilter(filters, visible_incidents(review.viewpoint)).filtered().order_by("pk")
    rows = rows.annotate(first_cause=F("cause"), taken_at=taken_at)
    return list(rows.values("pk", "rule", "first_cause", "severity", "opened_at", "ended_at", "ending", "taken_at"))
