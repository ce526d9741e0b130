"""Incidents, silences and the outbox. `alerts.deciding.state` explains the columns that it mirrors."""

from collections import defaultdict
from dataclasses import fields
from datetime import datetime
from typing import Self

import msgspec
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Coalesce

from alerts.deciding.matching import Matchers
from alerts.deciding.state import Incident, Standing, Stint
from health.engine.endings import ENDINGS, Ending
from health.findings import Severity
from store.models import Cluster, FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT

STANDINGS = {
    Standing.WAITING: "Waiting, in case it clears",
    Standing.TOLD: "Handed to the outbox",
    Standing.SILENCED: "Not sent: silenced",
    Standing.NO_ROUTE: "Not sent: no route matches",
    Standing.CLEARED: "Not sent: it cleared during the wait",
    Standing.FOLDED: "Folded into its root's incident",
    Standing.CLUSTER_REMOVED: "Ended: its cluster is no longer watched",
}


class Pulse(models.Model):
    """One row."""

    # The last cycle that a worker ran, noted only now and then.
    cycled_at = models.DateTimeField()
    digest_on = models.DateField(null=True)
    review_on = models.DateField(null=True)

    def __str__(self) -> str:
        return f"last cycle at {self.cycled_at}"


class Bookmark(models.Model):
    """What a cluster's last decision rested on. While none of it changes there is nothing to decide."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="+")
    decided_at = models.DateTimeField()
    findings_changed_at = models.DateTimeField(null=True)
    # A digest of the settings, the silences in force, and the cluster's acknowledgements and `cluster-blind` version.
    basis = models.TextField()
    wake_at = models.DateTimeField(null=True)
    wake_at_poll = models.DateTimeField(null=True)
    has_blind_incident = models.BooleanField()

    def __str__(self) -> str:
        return f"cluster {self.cluster_id} decided at {self.decided_at}"


class CycleFailure(models.Model):
    """An error that keeps a cluster's alerts from going out. The row is deleted once a cycle succeeds."""

    # A name, or empty if it is the digest or a summary that fails.
    cluster = models.TextField(unique=True)
    since = models.DateTimeField()
    # Only the exception's class. Its text could quote anything, so that goes to the log alone.
    error = models.TextField()

    def __str__(self) -> str:
        return f"{self.error} in {self.cluster}"


class IncidentRecord(models.Model):
    # Whether it reaches beyond the namespaces of the viewer that it was loaded for.
    is_shared = False

    id = models.TextField(primary_key=True)
    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False, related_name="+")
    key = models.TextField()
    opened_at = models.DateTimeField()
    finding_id = models.TextField()
    rule = models.TextField()
    title = models.TextField()
    severity = models.TextField(choices=[(severity.value, severity.value) for severity in Severity])
    # When it first was critical. `severity` can be lowered again.
    critical_at = models.DateTimeField(null=True)
    alarm_count = models.IntegerField()
    standing = models.TextField(choices=[(standing.value, label) for standing, label in STANDINGS.items()])
    rootless_since = models.DateTimeField(null=True)
    quiet_since = models.DateTimeField(null=True)
    began_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)
    stints = models.JSONField(default=list, db_default=[])
    notices = models.JSONField()
    group = models.TextField(default="", db_default="")
    ending = models.TextField(default="", db_default="")
    left_open = models.JSONField(default=list, db_default=[])

    class Meta:
        indexes = [
            models.Index(fields=["cluster", "ended_at"], name="incident_open"),
            models.Index(fields=["opened_at"], name="incident_time"),
            models.Index(fields=["group"], name="incident_group"),
        ]

    def __str__(self) -> str:
        return self.title

    @classmethod
    def of(cls, incident: Incident, cluster_id: int) -> Self:
        nested = msgspec.to_builtins({"notices": incident.notices, "stints": incident.stints})
        return cls(cluster_id=cluster_id, **msgspec.structs.asdict(incident) | nested)

    @classmethod
    def having_a_finding(cls, wanted: Q) -> Q:
        during = (CURRENT & OPEN) | Q(valid_to__gt=OuterRef("opened_at"))
        during &= Q(valid_from__lte=Coalesce(OuterRef("closed_at"), "valid_from", output_field=models.DateTimeField()))
        versions = FindingVersion.objects.filter(wanted, during)
        # What its root left behind is in groups of its own.
        alarms = (table.objects.filter(incident=OuterRef(OuterRef("pk"))) for table in (MemberRecord, FormerMember))
        of_members = (Exists(versions.filter(finding_id__in=each.values("finding_id"))) for each in alarms)
        is_left_behind = Q(stints__1__isnull=False) & Q(*of_members, _connector=Q.OR)
        return Exists(versions.filter(group=OuterRef("group"))) | is_left_behind

    @property
    def its_downtime(self) -> Q:
        """Selects from `DowntimeSpell`."""
        found = Q(pk__in=[])
        for stint in msgspec.convert(self.stints, list[Stint]):
            until = stint.until or self.closed_at
            found |= Q(group=stint.group, blamed_at__gte=stint.since) & (Q(blamed_at__lt=until) if until else Q())
        return found

    @property
    def gravest(self) -> str:
        return Severity.CRITICAL.value if self.critical_at else self.severity

    @property
    def why_it_ended(self) -> str:
        """Empty unless it ended without a recovery."""
        if self.standing == Standing.FOLDED:
            return STANDINGS[Standing.FOLDED]
        return ENDINGS.get(Ending.UNWATCHED if self.standing == Standing.CLUSTER_REMOVED else Ending(self.ending), "")

    @property
    def is_left_open(self) -> bool:
        return bool(self.left_open)

    @property
    def acknowledged(self) -> "Acknowledgement | None":
        """Unless it has turned critical since."""
        given: Acknowledgement | None = getattr(self, "acknowledgement", None)
        return given if given and given.severity in (self.severity, Severity.CRITICAL) else None


def open_threads(ended_since: datetime) -> defaultdict[str, set[str]]:
    """By recipient, the Message-IDs of the first messages about open incidents, and about alerts left open."""
    threads = defaultdict(set)
    incidents = IncidentRecord.objects.filter(Q(ended_at=None) | (Q(ended_at__gt=ended_since) & ~Q(left_open=[])))
    for notices, left_open in incidents.values_list("notices", "left_open"):
        for recipient in left_open or notices:
            threads[recipient].update(notices[recipient]["thread"])
    return threads


class MemberRecord(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False, related_name="+")
    finding_id = models.TextField()
    incident = models.ForeignKey(IncidentRecord, models.CASCADE, null=True, related_name="members")
    waiting_since = models.DateTimeField()
    has_been_critical = models.BooleanField()
    gone_at = models.DateTimeField(null=True)
    event_version = models.BigIntegerField(null=True)
    event_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "finding_id"], name="member_once")]

    def __str__(self) -> str:
        return self.finding_id


class FormerMember(models.Model):
    """An alarm that was part of an incident. `MemberRecord` holds only those that the cycle still follows."""

    incident = models.ForeignKey(IncidentRecord, models.CASCADE, db_index=False, related_name="former_members")
    finding_id = models.TextField()
    joined_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["incident", "finding_id"], name="former_member_once")]

    def __str__(self) -> str:
        return self.finding_id


class Acknowledgement(models.Model):
    """Someone is on it, so it is not repeated. One given to a warning does not cover it turning critical."""

    incident = models.OneToOneField(IncidentRecord, models.CASCADE, primary_key=True, related_name="acknowledgement")
    severity = models.TextField()
    author = models.TextField()
    at = models.DateTimeField()
    comment = models.TextField()
    # The `author`, `at` and `comment` of someone else's that this one took over from.
    replaced = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"acknowledged by {self.author}"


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

    def __str__(self) -> str:
        return f"{self.kind} at {self.at}"


class Silence(models.Model):
    # A name, or empty for all.
    cluster = models.TextField(blank=True)
    namespace = models.TextField(blank=True)
    name = models.TextField(blank=True)
    node = models.TextField(blank=True)
    rule = models.TextField(blank=True)
    severity = models.TextField(blank=True)
    labels = models.JSONField(default=dict, blank=True)
    group = models.TextField(blank=True, default="", db_default="")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    author = models.TextField()
    reason = models.TextField()
    # Ended by hand. Unlike `ends_at`, this holds when our clock is put back.
    is_cancelled = models.BooleanField(default=False)

    def __str__(self) -> str:
        names = [field.name for field in fields(Matchers) if field.name != "labels"]
        given = [f"{name}={value}" for name in names if (value := getattr(self, name))]
        return ", ".join(given + [f"label {key}={value}" for key, value in self.labels.items()])

    @property
    def matchers(self) -> Matchers:
        return Matchers(**{field.name: getattr(self, field.name) for field in fields(Matchers)})

    def state_at(self, now: datetime) -> str:
        if self.is_cancelled or self.ends_at <= now:
            return "ended"
        return "active" if self.starts_at <= now else "scheduled"


def in_force(now: datetime) -> Q:
    return Q(starts_at__lte=now, ends_at__gt=now, is_cancelled=False)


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
    subject = models.TextField()
    # The body, as its channel rendered it.
    text = models.TextField()
    html = models.TextField()
    references = models.JSONField(default=list)
    created_at = models.DateTimeField(db_index=True)
    state = models.TextField(choices=State, default=State.PENDING)
    due_at = models.DateTimeField()
    attempts = models.IntegerField(default=0)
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
        ]

    def __str__(self) -> str:
        return self.subject
