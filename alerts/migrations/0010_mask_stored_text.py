"""Mask the credentials in stored incidents and messages."""

from typing import Any

from django.db import migrations, models

from store.upkeep.masking import in_html, in_json, in_values, mask_rows

_PLAIN_TEXT = ("mail", "apprise")


def mask(apps: Any, schema_editor: Any) -> None:
    mask_rows(apps.get_model("alerts", "IncidentRecord").objects.all(), title=in_values)
    messages = apps.get_model("alerts", "Message").objects
    mask_rows(messages.filter(channel__in=_PLAIN_TEXT), subject=in_values, text=in_values, html=in_html)
    mask_rows(messages.exclude(channel__in=_PLAIN_TEXT), subject=in_values, text=in_json())


class Migration(migrations.Migration):
    dependencies = [("alerts", "0009_alert_keys_and_retries")]

    operations = [
        migrations.AlterField(
            model_name="message",
            name="kind",
            field=models.TextField(
                choices=[
                    ("alarm", "Alarm"),
                    ("resolved", "Resolved"),
                    ("vanished", "Vanished"),
                    ("closed", "Closed"),
                    ("acknowledged", "Acknowledged"),
                    ("summary", "Summary"),
                    ("digest", "Digest"),
                    ("test", "Test"),
                    ("notice", "Notice"),
                ]
            ),
        ),
        migrations.RunPython(mask, migrations.RunPython.noop),
    ]
