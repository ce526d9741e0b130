"""How many incidents there were, of what, and how long they took."""

from collections import Counter
from dataclasses import replace
from typing import Any

from django.db.models import F, QuerySet

from alerts.deciding.state import Standing
from alerts.filters import IncidentFilterWithLeads
from alerts.history.review.figures import Figure, Section
from alerts.history.review.period import Key, Review, ranked
from alerts.history.waits import waits_of
from alerts.queries import visible_incidents
from health.findings import Severity
from store.queries.parameters import TimeRange

# One that was folded is part of its root's incident.
UNFOLDED = ",".join(each.value for each in Standing if each is not Standing.FOLDED)
_COUNTED = {"state": "all", "standing": UNFOLDED}


def incident_sections(review: Review) -> list[Section]:
    periods = [(_incidents(review, span), span) for span in review.periods]
    kinds = [list(rows.values_list(F("lead_rule"), F("lead_cause"), F("worst_severity"))) for rows, _ in periods]
    causes = [Counter[Key](row[:2] for row in rows) for rows in kinds]
    critical = [sum(row[2] == Severity.CRITICAL for row in rows) for rows in kinds]
    waits = [waits_of(*period) for period in periods]

    def count(label: str, values: list[int], **parameters: str) -> Figure:
        figure = review.figure(label, values, "count", "alerts", **_COUNTED | parameters)
        return figure if values[0] or review.known_since < review.span.end else replace(figure, value=None)

    def wait(until: str) -> Figure:
        values = [getattr(each, until) for each in waits]
        figure = review.figure(f"Median time to {until}", values, "seconds", "alerts", **_COUNTED)
        return replace(figure, measure=until)

    def of_cause(key: Key) -> Figure:
        return count(": ".join(key), [each[key] for each in causes], rule=key[0], cause=key[1])

    totals = [
        count("Open at some time", [len(rows) for rows in kinds]),
        count("Critical", critical, severity=Severity.CRITICAL.value),
        wait("acknowledge"),
        wait("recover"),
    ]
    return [Section.of("Incidents", totals), ranked("Incidents by cause", causes[0], of_cause)]


def _incidents(review: Review, span: TimeRange) -> QuerySet[Any]:
    """As the list that the figures link to has them."""
    incidents = IncidentFilterWithLeads(review.filters(span) | _COUNTED, visible_incidents(review.viewpoint))
    return incidents.filtered().order_by()
