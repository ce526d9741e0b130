"""Tie incidents and silences to the groups of findings, and keep the members of incidents that have ended."""

from hashlib import blake2b

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models


def _fill_groups(apps: Apps, _: object) -> None:
    """The key of an incident is the subject that `health.engine.grouping` makes a group from."""
    table = apps.get_model("alerts", "IncidentRecord")
    incidents = list(table.objects.exclude(key="").select_related("cluster").only("key", "cluster__name"))
    for incident in incidents:
        subject = f"{incident.cluster.name}\0{incident.key}"
        incident.group = blake2b(subject.encode(errors="replace"), digest_size=10).hexdigest()
    table.objects.bulk_update(incidents, ["group"], batch_size=300)


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0002_channels_and_cycle_failures"),
    ]

    operations = [
        migrations.AddField(
            model_name="incidentrecord",
            name="group",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="silence",
            name="group",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.CreateModel(
            name="FormerMember",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("finding_id", models.TextField()),
                ("joined_at", models.DateTimeField()),
                (
                    "incident",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="former_members",
                        to="alerts.incidentrecord",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("incident", "finding_id"), name="former_member_once")],
            },
        ),
        migrations.RunPython(_fill_groups, migrations.RunPython.noop),
    ]
