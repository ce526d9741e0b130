"""The order of open incidents, which is Fleet's: those with no alarm left come last."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db.models import QuerySet

from health.downtime.wording import Lack
from health.engine.grouping import incident_order
from health.findings import Severity
from store.queries.viewpoint import Viewpoint
from store.scope.rows import limited_reader_of


def badge_of(incident: Any, viewpoint: Viewpoint) -> str:
    """It goes by the alarms that the reader may see, as Fleet and their messages do."""
    return str((None if viewpoint.at else incident.visible_severity) or incident.shown_severity)


def ids_worst_first(rows: QuerySet[Any], viewpoint: Viewpoint, lacks: Mapping[str, list[Lack]]) -> list[str]:
    """The rows have a `shown_severity`. They are loaded only if they must be worded for the reader."""
    columns = ("pk", "shown_severity", "alarm_count", "opened_at", "quiet_since")
    keys: Iterable[tuple[Any, ...]] = rows.values_list(*columns)
    if limited_reader_of(rows):
        keys = (
            (each.pk, badge_of(each, viewpoint), each.alarm_count, each.opened_at, each.quiet_since)
            for each in rows.defer("notices", "former_notices", "episodes", "earlier").prefetch_related(None)
        )
    places = {
        pk: (bool(quiet and not viewpoint.at), incident_order(Severity(severity).rank, lacks[pk], size, opened_at, pk))
        for pk, severity, size, opened_at, quiet in keys
    }
    return sorted(places, key=places.__getitem__)
