"""Note when each stored incident first was critical."""

from typing import Any

from django.db import migrations, models
from django.db.models import Min, Q


def fill(apps: Any, schema_editor: Any) -> None:
    incidents = apps.get_model("alerts", "IncidentRecord").objects
    critical = apps.get_model("store", "FindingVersion").objects.filter(severity="critical", resolved_at=None)
    for incident in incidents.only("finding_id", "opened_at", "ended_at", "severity", "notices"):
        during = critical.filter(Q(valid_to=None) | Q(valid_to__gt=incident.opened_at))
        during = during.filter(valid_from__lt=incident.ended_at) if incident.ended_at else during
        members = incident.members.values("finding_id").union(incident.former_members.values("finding_id"))
        own = during.filter(Q(finding_id=incident.finding_id) | Q(finding_id__in=members))
        first = own.aggregate(at=Min("valid_from"))["at"]
        # Its findings may have expired.
        if first or "critical" in (incident.severity, *(each["severity"] for each in incident.notices.values())):
            incidents.filter(pk=incident.pk).update(critical_at=max(first or incident.opened_at, incident.opened_at))


class Migration(migrations.Migration):
    dependencies = [("alerts", "0010_mask_stored_text"), ("store", "0014_drop_deletion_index")]

    operations = [
        migrations.AddField(model_name="incidentrecord", name="critical_at", field=models.DateTimeField(null=True)),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
