"""Delete old incidents, messages and silences. They are kept as long as findings are."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from alerts.channels.eml_files import eml_path
from alerts.models import IncidentRecord, Message, Silence
from alerts.models.incidents import open_threads
from store.config import Config

BATCH_SIZE = 500


def delete_expired(config: Config, now: datetime) -> None:
    """One small batch of each. What is open or unsent stays, however old."""
    cutoff = now - config.retention.findings
    messages = Message.objects.filter(created_at__lt=cutoff, is_refreshed=False).exclude(
        state__in=[Message.State.PENDING, Message.State.HELD]
    )
    # Only these messages say which alerts a pager has open.
    threads = open_threads(ended_since=cutoff)
    firsts = Message.objects.filter(message_id__in=set().union(*threads.values())).exclude(alert_key="")
    messages = messages.exclude(alert_key__in=firsts.values("alert_key"))
    for message_id in messages.order_by("pk").values_list("message_id", flat=True)[:BATCH_SIZE]:
        eml_path(message_id).unlink(missing_ok=True)
    incidents = IncidentRecord.objects.filter(opened_at__lt=cutoff, ended_at__lt=cutoff)
    for expired in (messages, incidents, Silence.objects.filter(ends_at__lt=cutoff)):
        _delete_batch(expired)


def _delete_batch(expired: QuerySet[Any]) -> None:
    if batch := list(expired.order_by("pk").values_list("pk", flat=True)[:BATCH_SIZE]):
        expired.filter(pk__in=batch).delete()
