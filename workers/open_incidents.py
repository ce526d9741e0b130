"""Whether people are still being alerted about a cluster."""

from django.db.models import Q

from alerts.models import IncidentRecord


def has_open_incident(cluster: str) -> bool:
    """One that has ended counts while its alert is left open in a pager."""
    incidents = IncidentRecord.objects.filter(cluster__name=cluster, cluster__demo=False)
    return incidents.filter(Q(ended_at=None) | ~Q(left_open=[])).exists()
