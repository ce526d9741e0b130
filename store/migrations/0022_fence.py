"""Rename the columns without which a worker of 0.2 can neither store a poll nor keep a cluster to itself."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0021_team_grants")]

    operations = [
        migrations.AlterField("cluster", "claim", models.TextField(db_column="claim_token", default="")),
        migrations.AlterField("workerslot", "seen_at", models.DateTimeField(db_column="last_seen_at", null=True)),
    ]
