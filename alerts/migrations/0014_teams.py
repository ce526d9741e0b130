"""Give incidents a team, and what tells that they keep coming back."""

import datetime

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
            name="former_notices",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="incidentrecord",
            name="longest_gap",
            field=models.DurationField(db_default=datetime.timedelta(0), default=datetime.timedelta),
        ),
        migrations.AddField(
            model_name="incidentrecord",
            name="returns",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="incidentrecord",
            name="team",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AlterField(
            model_name="incidentrecord",
            name="standing",
            field=models.TextField(
                choices=[
                    ("waiting", "Waiting, in case it clears"),
                    ("out-of-hours", "Waiting for its route's hours"),
                    ("told", "Handed to the outbox"),
                    ("silenced", "Not sent: silenced"),
                    ("no-route", "Not sent: no route matches"),
                    ("cleared", "Not sent: it cleared during the wait"),
                    ("folded", "Folded into its root's incident"),
                    ("cluster-removed", "Ended: its cluster is no longer watched"),
                ]
            ),
        ),
    ]
