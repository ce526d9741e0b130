"""Keep the key of a pager's alert with each message, and what retries need."""

import json
from typing import Any

from django.db import migrations, models


def add_keys(apps: Any, schema_editor: Any) -> None:
    """The key was the id of the incident, which is in the body."""
    messages = apps.get_model("alerts", "Message").objects
    unkeyed = messages.filter(channel__in=["pagerduty", "alertmanager"], alert_key="").exclude(kind="test")
    for pk, channel, text in unkeyed.values_list("pk", "channel", "text"):
        body = json.loads(text)
        if channel == "pagerduty":
            key = body[0]["dedup_key"].removeprefix("kubevitals-")
        else:
            key = next((alert["labels"]["incident"] for alert in body["firing"] + body["ended"]), f"message-{pk}")
        messages.filter(pk=pk).update(alert_key=key)


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0008_weekly_review"),
    ]

    operations = [
        migrations.AddField(
            model_name="incidentrecord",
            name="left_open",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="message",
            name="alert_key",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="message",
            name="is_final",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="message",
            name="unanswered",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["alert_key", "recipient"], name="message_alert"),
        ),
        migrations.RunPython(add_keys, migrations.RunPython.noop),
    ]
