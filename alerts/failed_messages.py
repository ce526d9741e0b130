"""Send failed messages again, or take them off the banner."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from alerts.channels.alert_history import SUPERSEDED
from alerts.models import Message
from health.text.words import count_of
from store.accounts.viewer import Viewer, audit


def send_again(messages: QuerySet[Message], viewer: Viewer, now: datetime) -> int:
    """How many went back into the outbox. They keep their text and Message-ID."""
    queued = {"state": Message.State.PENDING, "due_at": now, "is_dismissed": False, "is_final": False}
    return _change(messages.exclude(SUPERSEDED), viewer, "mail.retry", **queued)


def dismiss(messages: QuerySet[Message], viewer: Viewer) -> int:
    return _change(messages.filter(is_dismissed=False), viewer, "mail.dismiss", is_dismissed=True)


@transaction.atomic
def _change(messages: QuerySet[Message], viewer: Viewer, action: str, **fields: object) -> int:
    failed = messages.filter(state=Message.State.FAILED)
    latest = failed.first()
    changed = failed.update(**fields)
    if latest and changed:
        audit(viewer.name, action, f"{latest.recipient}: {latest.subject}", count_of(changed, "message"))
    return changed
