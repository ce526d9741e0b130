"""The ledger of when workloads and nodes were down."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0018_certainty"),
    ]

    operations = [
        migrations.CreateModel(
            name="DowntimeSpell",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("start", models.FloatField()),
                ("end", models.FloatField(null=True)),
                ("available", models.BigIntegerField()),
                ("desired", models.BigIntegerField()),
                ("outage", models.DateTimeField()),
                ("is_watched", models.BooleanField()),
                ("node", models.TextField()),
                ("group", models.TextField()),
                ("recorded_at", models.DateTimeField()),
                ("blamed_at", models.DateTimeField(null=True)),
                ("closed_at", models.DateTimeField(null=True)),
                ("pool", models.TextField()),
                ("tenants", models.TextField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="store.cluster",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["cluster", "end"], name="downtime_end"),
                    models.Index(fields=["key", "start"], name="downtime_subject"),
                    models.Index(fields=["group", "blamed_at"], name="downtime_group"),
                ],
            },
        ),
    ]
