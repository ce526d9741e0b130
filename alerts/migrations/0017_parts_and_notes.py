"""Let a team acknowledge its own part of an incident, keep that part's history, and let a note be sent on."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0016_message_places"),
    ]

    operations = [
        migrations.AddField(
            model_name="incidentrecord",
            name="episodes",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="acknowledgement",
            name="namespaces",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="incidentevent",
            name="namespaces",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="incidentevent",
            name="notify",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="message",
            name="kind",
            field=models.TextField(
                choices=[
                    ("alarm", "Alarm"),
                    ("resolved", "Resolved"),
                    ("vanished", "Vanished"),
                    ("closed", "Closed"),
                    ("acknowledged", "Acknowledged"),
                    ("note", "Note"),
                    ("summary", "Summary"),
                    ("digest", "Digest"),
                    ("test", "Test"),
                    ("notice", "Notice"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="PartAcknowledgement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("severity", models.TextField()),
                ("author", models.TextField()),
                ("at", models.DateTimeField()),
                ("comment", models.TextField()),
                ("replaced", models.JSONField(null=True)),
                ("namespaces", models.JSONField(null=True)),
                (
                    "incident",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="part_acknowledgements",
                        to="alerts.incidentrecord",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
