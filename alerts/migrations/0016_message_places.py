"""Say which namespaces a message is about, if there are several."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0015_repeating_silences"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="places",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("places", ""), _negated=True), fields=["id"], name="message_of_places"
            ),
        ),
    ]
