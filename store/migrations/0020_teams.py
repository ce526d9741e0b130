"""Give findings a team. The next poll fills it in for those that are open."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0019_downtime"),
    ]

    operations = [
        migrations.AddField(
            model_name="findingversion",
            name="team",
            field=models.TextField(db_default="", default=""),
        ),
    ]
