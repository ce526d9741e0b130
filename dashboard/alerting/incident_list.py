"""The list of incidents."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.db.models import F, QuerySet

from alerts.filters import IncidentFilter
from alerts.history.review.figures import in_words
from alerts.history.waits import waits_of
from alerts.ordering import badge_of, ids_worst_first
from alerts.queries import first_mail_states, lacks_of_incidents, visible_incidents, visible_messages
from dashboard.alerting.mail import mail_setup
from dashboard.listing import form_for
from dashboard.page_context import Content, Visit, page
from dashboard.paging import Page, first_rows, page_of
from dashboard.totals import Total
from health.downtime.wording import Lack, in_brief
from store.models import Role
from store.queries.parameters import EARLIEST, TimeRange, time_from, value_of

LATEST_MESSAGES = 10


@page("incidents.html")
def incidents(visit: Visit) -> Content:
    viewpoint, parameters, viewer = visit.viewpoint, visit.parameters, visit.viewpoint.viewer
    rows = IncidentFilter(parameters, visible_incidents(viewpoint)).filtered()
    has_period = bool(value_of(parameters, "since") or value_of(parameters, "until"))
    state = value_of(parameters, "state") or ("all" if has_period else "open")
    # Of an earlier time, only the worst severity up to then is known.
    shown = rows.defer(None).annotate(
        is_over=F("is_over"),
        worst_severity=F("worst_severity"),
        shown_severity=F("worst_severity" if viewpoint.at else "severity"),
    )
    lacks = lacks_of_incidents(viewpoint)
    found = _worst_first(visit, shown, lacks) if state == "open" else page_of(shown, parameters)
    mail_states = first_mail_states(found, viewer)
    return mail_setup(viewer) | {
        "page": found,
        "incidents": [
            (each, badge_of(each, viewpoint), in_brief(lacks[each.pk]), mail_states[each.pk]) for each in found
        ],
        "form": form_for(visit, IncidentFilter, "severity", "rule", "team", "namespace"),
        "more_totals": _waits(visit, rows) if has_period else [],
        "states": IncidentFilter.base_filters["state"].choices,
        "state": state,
        "latest": first_rows(visible_messages(viewer).defer("text"), LATEST_MESSAGES),
        "may_operate": viewer.has_role(Role.OPERATOR),
    }


def _worst_first(visit: Visit, rows: QuerySet[Any], lacks: Mapping[str, list[Lack]]) -> Page[Any]:
    found: Page[Any] = page_of(ids_worst_first(rows, visit.viewpoint, lacks), visit.parameters)
    return replace(found, rows=sorted(rows.filter(pk__in=found.rows), key=lambda row: found.rows.index(row.pk)))


def _waits(visit: Visit, rows: QuerySet[Any]) -> list[Total]:
    since, until = (time_from(visit.parameters, name) for name in ("since", "until"))
    waits = waits_of(rows, TimeRange(since or EARLIEST, min(until or visit.now, visit.now)))
    known = {name: seconds for name, seconds in waits._asdict().items() if seconds is not None}
    return [Total(name, f"Median time to {name}", in_words(seconds, "seconds")) for name, seconds in known.items()]
