"""Turn a letter into a message for one recipient, with the body that their channel gives it."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from email.utils import parseaddr

from django.conf import settings

from alerts.channels.catalogue import CHANNELS
from alerts.messages.letter import Letter
from alerts.models import Message
from health.text.words import one_line
from store.config.routes import channel_of

MOST_REFERENCES = 10


def render(
    letter: Letter, recipient: str, now: datetime, references: Sequence[str] = (), alert_key: str = ""
) -> Message:
    """Not yet saved."""
    channel = CHANNELS[channel_of(recipient)]
    namespaces = {namespace for _, namespace in letter.places}
    message = Message(
        message_id=f"<{secrets.token_hex(12)}@{parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition('@')[2]}>",
        kind=letter.kind,
        channel=channel_of(recipient),
        recipient=recipient,
        severity=letter.severity or "",
        cluster=min(letter.clusters) if len(letter.clusters) == 1 else "",
        subject=header_text(letter.subject),
        namespace=min(namespaces) if len(namespaces) == 1 else "",
        places="\n".join(map("/".join, sorted(letter.places))) if len(letter.places) > 1 else "",
        # An ending waits for the alarms that it refers to, and a pager's must overtake none.
        references=list(references if channel.keeps_state else references[:MOST_REFERENCES]),
        is_refreshed=channel.refresh_every is not None and bool(alert_key),
        alert_key=alert_key,
        created_at=now,
        due_at=now,
    )
    body = channel.render(letter, message)
    message.text, message.html = body.text, body.html
    return message


def header_text(subject: str) -> str:
    """A mail program would decode `=?` as the start of an encoded word, which can hold anything."""
    return one_line(subject, 300).replace("=?", "= ?")
