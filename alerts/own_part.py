"""A team's part of an incident."""

from django.db.models import Q

from alerts.models import IncidentRecord
from store.models import DowntimeSpell, FindingVersion


def own_part(incident: IncidentRecord) -> list[str] | None:
    """The viewer's namespaces that have an alarm in it, lost a replica to it or were told of it. None for all of it."""
    if incident.has_namespace is None:
        return None
    members = (Q(finding_id__in=each.values("finding_id")) for each in (incident.members, incident.former_members))
    findings = FindingVersion.objects.filter(Q(*members, _connector=Q.OR) | Q(finding_id=incident.finding_id))
    found = {name for pair in findings.values_list("namespace", "backed_by").distinct() for name in pair}
    found.update(DowntimeSpell.objects.filter(incident.its_downtime).values_list("namespace", flat=True).distinct())
    found.update(name for notice in incident.told.values() for name in notice.namespaces or ())
    return sorted(name for name in found if name and incident.has_namespace(name))
