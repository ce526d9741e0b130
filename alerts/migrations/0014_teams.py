"""Give incidents a team, and the ids of those before them."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0013_drop_kept_impact"),
    ]

    operations = [
        migrations.AddField(
            model_name="incidentrecord",
            name="earlier",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="incidentrecord",
            name="team",
            field=models.TextField(db_default="", default=""),
        ),
    ]
