"""Rename the column without which a process of 0.2 can't take a message.

It can still mark as sent the message that it has in hand, so that is not sent again.
"""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("alerts", "0017_parts_and_notes")]

    operations = [
        migrations.AlterField("message", "attempts", models.IntegerField(db_column="tries", default=0)),
    ]
