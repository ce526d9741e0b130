"""The fleet, and one cluster."""

from collections.abc import Iterable, Mapping

from django.conf import settings
from django.db.models import Exists, Q

from alerts.models import IncidentRecord
from alerts.models.stints import IsOfItsGroups
from alerts.queries import handling_by_group, incidents_by_group, visible_incidents
from dashboard.charts.marks import with_rollouts
from dashboard.charts.trends import COMMITMENT, trend_charts
from dashboard.node_bands import COLOURINGS, node_map
from dashboard.page_context import Content, Visit, page
from dashboard.paging import Page, page_number
from health.downtime.wording import Lack, losses_line
from health.findings import Severity
from health.text.parts import Text
from store.models import Role
from store.queries.clusters import ClusterStatus, Sight
from store.queries.downtime import lacks_by_incident
from store.queries.incidents import open_incidents
from store.queries.parameters import ParameterError, value_of

INCIDENTS_ON_A_PAGE = 20
WORST_FIRST = ("critical", "warning", "unknown", "healthy")


@page("fleet.html", needs=("Node", "Pod"))
def fleet(visit: Visit) -> Content:
    statuses = sorted(visit.statuses.values(), key=lambda status: WORST_FIRST.index(status.health))
    return {
        **_incidents(visit, INCIDENTS_ON_A_PAGE),
        "statuses": statuses,
        "totals": _totals(visit, [status for status in statuses if status.sight is not Sight.REMOVED]),
        "charts": trend_charts(visit, "Open alarms"),
    }


@page("cluster.html", needs=("Node", "Pod"))
def cluster(visit: Visit) -> Content:
    colouring = value_of(visit.parameters, "colour") or "state"
    if colouring not in COLOURINGS:
        raise ParameterError("colour", f"it must be one of {', '.join(COLOURINGS)}")
    has_no_history = colouring == "lease" and visit.viewpoint.at is not None
    status = visit.statuses[visit.cluster.pk]
    alarms, *trends = trend_charts(visit, "Open alarms", "Pending and terminating pods", "Lease age", COMMITMENT)
    return {
        "status": status,
        "totals": _totals(visit, [status]),
        **_incidents(visit, INCIDENTS_ON_A_PAGE // 2),
        "colourings": COLOURINGS,
        "colouring": colouring,
        "map": None if has_no_history else node_map(visit, colouring),
        "charts": [with_rollouts(visit, alarms, visit.viewpoint.changes()), *trends],
    }


def _incidents(visit: Visit, size: int) -> Content:
    number = page_number(visit.parameters)
    handled = handling_by_group(visit.viewpoint)
    records = incidents_by_group(visit.viewpoint)
    lacks = lacks_by_incident(visit.viewpoint, records)
    start, stop = (number - 1) * size, number * size + 1
    found = open_incidents(visit.viewpoint, start, stop, last=handled, records=records, lacks=lacks)
    rows = [(incident, handled.get(incident.root.group)) for incident in found[:size]]
    may_silence = visit.viewpoint.viewer.has_role(Role.OPERATOR) and not (visit.viewpoint.at or settings.DEMO)
    return {
        "page": Page(rows, number, has_next=len(found) > size),
        "without_an_alarm": _without_an_alarm(visit, lacks, size) if number == 1 and records else [],
        "may_silence": may_silence,
        "records": records,
    }


def _without_an_alarm(visit: Visit, lacks: Mapping[str, list[Lack]], most: int) -> list[tuple[IncidentRecord, Text]]:
    """Those with no alarm that the reader may see, which have a workload down or short, or keep coming back."""
    if visit.viewpoint.at:
        return []
    alarms = visit.viewpoint.open_findings().filter(IsOfItsGroups(), severity_rank__gt=Severity.INFO.rank)
    is_hidden = Q() if visit.viewpoint.viewer.namespaces is None else ~Exists(alarms)
    quiet = visible_incidents(visit.viewpoint).filter(Q(quiet_since__isnull=False) | is_hidden, ended_at=None)
    rows = quiet.values_list("pk", "quiet_since", "longest_gap")
    waiting = [pk for pk, quiet_since, longest_gap in rows if pk in lacks or (quiet_since and longest_gap)][:most]
    shown = visible_incidents(visit.viewpoint).filter(pk__in=waiting) if waiting else ()
    return [(incident, losses_line(lacks[incident.pk])) for incident in shown]


def _totals(visit: Visit, statuses: list[ClusterStatus]) -> dict[str, int | None]:
    """No node counts as ready on the word of old data, and finding nothing in old data is unknown, not zero."""
    totals = {name: _sum(getattr(status, name) for status in statuses) for name in ("nodes", "pods")}
    for severity in Severity:
        found = [(getattr(status, severity), visit.is_live(status.cluster.pk)) for status in statuses]
        totals[severity] = _sum(count for count, is_live in found if count or is_live)
    seen = [status for status in statuses if visit.is_live(status.cluster.pk, "Node")]
    return totals | {"nodes_ready": _sum(status.nodes_ready for status in seen)}


def _sum(numbers: Iterable[int | None]) -> int | None:
    known = [number for number in numbers if number is not None]
    return sum(known) if known else None
