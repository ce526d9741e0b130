"""Until when an incident's warnings wait for their routes' hours."""

from datetime import datetime

from alerts.deciding.matching import as_if_nobodys, takes, with_teams_copies
from alerts.deciding.state import Standing
from alerts.models import IncidentRecord, MemberRecord
from alerts.state.load_and_save import namespace_labels_of, read_alarms
from store.config.file import current_config
from store.models import FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT


def held_until(incident: IncidentRecord, now: datetime) -> datetime | None:
    """When the first of those hours begin. None if it is not waiting for any."""
    if incident.standing != Standing.OUT_OF_HOURS:
        return None
    members = MemberRecord.objects.filter(incident=incident).values("finding_id")
    alarms = with_teams_copies(list(read_alarms(FindingVersion.objects.filter(CURRENT, OPEN, finding_id__in=members))))
    routes = current_config().alerts.routes
    labels = namespace_labels_of(incident.cluster_id) if any(each.reads_namespace_labels for each in routes) else {}
    # What no route takes as a team's goes to the routes for what has no team.
    for offered in (alarms, as_if_nobodys(alarms)):
        openings = [
            route.hours.next_from(now)
            for route in routes
            if route.hours
            and any(takes(route, incident.cluster.name, each, labels.get(each.namespace, {})) for each in offered)
        ]
        if openings:
            return min(openings)
    return None
