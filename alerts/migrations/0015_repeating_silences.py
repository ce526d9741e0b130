"""Let a silence repeat every week."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0014_teams"),
    ]

    operations = [
        migrations.AddField(
            model_name="silence",
            name="hours",
            field=models.JSONField(blank=True, null=True),
        ),
    ]
