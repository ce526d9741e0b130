"""The order of open incidents, which is Fleet's."""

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
    keys: Iterable[tuple[Any, ...]] = rows.values_list("pk", "shown_severity", "alarm_count", "opened_at")
    if limited_reader_of(rows):
        keys = (
            (each.pk, badge_of(each, viewpoint), each.alarm_count, each.opened_at) for each in rows.defer("notices")
        )
    places = {
        pk: incident_order(Severity(severity).rank, lacks[pk], size, opened_at, pk)
        for pk, severity, size, opened_at in keys
    }
    return sorted(places, key=places.__getitem__)
