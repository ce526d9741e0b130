"""So that a team's part of an incident is found without reading the other teams'."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0025_sqlite_periods"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="downtimespell",
            name="downtime_group",
        ),
        migrations.RemoveIndex(
            model_name="findingversion",
            name="finding_group",
        ),
        migrations.AddIndex(
            model_name="downtimespell",
            index=models.Index(fields=["group", "namespace", "blamed_at"], name="downtime_group"),
        ),
        migrations.AddIndex(
            model_name="findingversion",
            index=models.Index(fields=["group", "namespace"], name="finding_group"),
        ),
    ]
