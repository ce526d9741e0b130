"""The ledger of changes, whole and for one object."""

from dataclasses import replace

from django.db.models import Count

from alerts.filters import IncidentFilter
from alerts.queries import visible_incidents
from dashboard.charts.marks import MOST_MARKS, Mark, marked
from dashboard.charts.time import tally_chart, watched_range
from dashboard.listing import listing
from dashboard.page_context import Content, Visit, page
from dashboard.paging import first_rows
from health.objects.meta import Ref
from store.queries.changes import ChangeFilter
from store.queries.tallies import tally_over_time

_SHOWN_BESIDE_AN_OBJECT = 10
_ALL_THAT_IS_KEPT = "365d"


@page("changes.html", needs=("Node", "Deployment"))
def changes(visit: Visit) -> Content:
    content = listing(
        visit, ChangeFilter, visit.within_range(visit.viewpoint.changes()), "kind", "namespace", "name", "by"
    )
    span = watched_range(visit)
    over_time = tally_over_time(content["rows"], "kind", span, Count("*"))
    chart = tally_chart(visit, "Changes and incidents", over_time, "changes", "kind")
    incidents = visible_incidents(visit.viewpoint).filter(opened_at__range=(span.start, span.end))
    whose = {name: ",".join(visit.filters.get(name, ())) for name in ("namespace", "team")}
    incidents = IncidentFilter({"state": "all", **whose}, incidents).filtered()[: MOST_MARKS + 1]
    marks = [Mark(each.opened_at, each.title, visit.links.to_page("incident", each.pk)) for each in incidents]
    if visit.filters.keys() - {*whose, "since", "until"}:
        chart = replace(
            chart, note=f"{chart.note}. Of the filters, only the namespace and the team narrow the incidents"
        )
    return content | {"charts": [marked(chart, "Incident", "critical", marks)], "list_size": over_time.in_all}


def changes_of(visit: Visit, subject: Ref) -> Content:
    """For `parts/object_changes.html`."""
    named = subject._asdict()
    return {
        "changes": first_rows(visit.viewpoint.changes().filter(**named), _SHOWN_BESIDE_AN_OBJECT),
        "all_changes_url": visit.links.to_list("changes", **named, range=_ALL_THAT_IS_KEPT),
    }
