"""What people did about an incident."""

from django.db import models

from alerts.models.incidents import IncidentRecord


class AnyAcknowledgement(models.Model):
    """Someone is on it, so it is not repeated. One given to a warning does not cover it turning critical."""

    severity = models.TextField()
    author = models.TextField()
    at = models.DateTimeField()
    comment = models.TextField()
    # The `author`, `at` and `comment` of someone else's that this one took over from.
    replaced = models.JSONField(null=True)
    # Set if its author is limited to some namespaces: those that the incident was in. It covers no other.
    namespaces = models.JSONField(null=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"acknowledged by {self.author}"


class Acknowledgement(AnyAcknowledgement):
    """By someone who could see all of the incident."""

    incident = models.OneToOneField(IncidentRecord, models.CASCADE, primary_key=True, related_name="acknowledgement")


class PartAcknowledgement(AnyAcknowledgement):
    """By a team, of its own part of a shared incident."""

    incident = models.ForeignKey(IncidentRecord, models.CASCADE, related_name="part_acknowledgements")


class IncidentEvent(models.Model):
    """What people did about an incident, and the messages that told of it."""

    class Kind(models.TextChoices):
        NOTE = "note"
        ACKNOWLEDGED = "acknowledged"
        WITHDRAWN = "withdrawn"
        MESSAGE = "message"

    incident = models.ForeignKey(IncidentRecord, models.CASCADE, related_name="events")
    at = models.DateTimeField()
    kind = models.TextField(choices=Kind)
    author = models.TextField(default="")
    # For a message, its Message-ID.
    text = models.TextField(default="")
    # As in an acknowledgement.
    namespaces = models.JSONField(null=True)
    # For a note: it is for all who can see the incident, and went to those who were told of it.
    notify = models.BooleanField(default=False, db_default=False)

    def __str__(self) -> str:
        return f"{self.kind} at {self.at}"
