"""Note whose settings are in force, and rename the column without which a process of 0.2 can't take a message.

It can still mark as sent the message that it has in hand, so that is not sent again.
"""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("alerts", "0017_parts_and_notes")]

    operations = [
        migrations.AddField("pulse", "settings_digest", models.TextField(db_default="", default="")),
        migrations.AddField("pulse", "settings_since", models.DateTimeField(null=True)),
        migrations.AlterField("message", "attempts", models.IntegerField(db_column="tries", default=0)),
    ]
