"""The outbox."""

from django.db import models
from django.db.models import Q


class Message(models.Model):
    """One message to one recipient. It is complete when stored, so each try sends the same."""

    class State(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        FAILED = "failed"
        HELD = "held", "Held: over the hourly cap"
        SUMMARIZED = "summarized", "Over the hourly cap: listed in a summary"

    class Kind(models.TextChoices):
        ALARM = "alarm"
        RESOLVED = "resolved"
        VANISHED = "vanished"
        CLOSED = "closed"
        ACKNOWLEDGED = "acknowledged"
        NOTE = "note"
        SUMMARY = "summary"
        DIGEST = "digest"
        TEST = "test"
        # About kubevitals' own configuration.
        NOTICE = "notice"

    ENDINGS = (Kind.RESOLVED, Kind.VANISHED, Kind.CLOSED)

    message_id = models.TextField(unique=True)
    kind = models.TextField(choices=Kind)
    channel = models.TextField(default="mail")
    recipient = models.TextField()
    # That of its worst incident. Empty if it raises no alarm, as with "Resolved", a summary or a digest.
    severity = models.TextField(default="")
    # Empty unless it is about exactly one cluster. Only those who see all clusters see such a message.
    cluster = models.TextField()
    # Empty unless it names nothing outside this one namespace. Only those who see all namespaces see the others.
    namespace = models.TextField(default="", db_default="")
    # For a team's message that those two can't place: each `cluster/namespace` that it is about, one a line.
    places = models.TextField(default="", db_default="")
    subject = models.TextField()
    # The body, as its channel rendered it.
    text = models.TextField()
    html = models.TextField()
    references = models.JSONField(default=list)
    created_at = models.DateTimeField(db_index=True)
    state = models.TextField(choices=State, default=State.PENDING)
    due_at = models.DateTimeField()
    attempts = models.IntegerField(default=0, db_column="tries")
    attempted_at = models.DateTimeField(null=True)
    error = models.TextField(default="")
    # The process that is trying it. While there is one, `due_at` is when its claim runs out.
    sender = models.TextField(default="", db_default="")
    # It has failed, and someone has taken it off the banner.
    is_dismissed = models.BooleanField(default=False, db_default=False)
    # What the service calls it, if later messages must refer to that.
    receipt = models.TextField(default="", db_default="")
    # It is sent again and again, as its service forgets an alert that isn't.
    is_refreshed = models.BooleanField(default=False, db_default=False)
    # The alert that it opens, updates or ends, if its service keeps state.
    alert_key = models.TextField(default="", db_default="")
    # How many tries got no answer, and may have arrived.
    unanswered = models.IntegerField(default=0, db_default=0)
    # It has failed and no longer matters, so it is not tried again unless someone asks.
    is_final = models.BooleanField(default=False, db_default=False)

    class Meta:
        indexes = [
            models.Index(fields=["state", "due_at"], name="message_due"),
            models.Index(fields=["recipient", "created_at"], name="message_recipient"),
            models.Index(fields=["attempted_at"], condition=Q(is_refreshed=True), name="message_refreshed"),
            models.Index(fields=["alert_key", "recipient"], name="message_alert"),
            models.Index(fields=["id"], condition=~Q(places=""), name="message_of_places"),
        ]

    def __str__(self) -> str:
        return self.subject
