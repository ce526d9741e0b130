"""Who is on which open incident."""

from collections import defaultdict

from alerts.deciding.state import Acknowledged
from alerts.models import Acknowledgement, PartAcknowledgement
from health.findings import Severity


def acknowledged_by_cluster() -> dict[int, dict[str, list[Acknowledged]]]:
    """And then by incident."""
    columns = ("incident__cluster", "incident", "severity", "at", "namespaces")
    whole, parts = (
        each.objects.filter(incident__ended_at=None).values_list(*columns)
        for each in (Acknowledgement, PartAcknowledgement)
    )
    found: defaultdict[int, dict[str, list[Acknowledged]]] = defaultdict(dict)
    for cluster_id, incident_id, severity, at, namespaces in whole.union(parts, all=True).order_by("at"):
        found[cluster_id].setdefault(incident_id, []).append(Acknowledged(Severity(severity), at, namespaces))
    return found
