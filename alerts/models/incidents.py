"""Incidents and their alarms. `alerts.deciding.state` explains the columns that it mirrors."""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Self

import msgspec
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Coalesce

from alerts.deciding.state import Incident, Notice, Standing, Stint
from alerts.models.stints import InSomeStint, WasBlamedInTheStint
from health.engine.endings import ENDINGS, Ending
from health.findings import Severity
from store.models import Cluster, DowntimeSpell, FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT

if TYPE_CHECKING:
    from alerts.models.handling import AnyAcknowledgement

STANDINGS = {
    Standing.WAITING: "Waiting, in case it clears",
    Standing.OUT_OF_HOURS: "Waiting for its route's hours",
    Standing.TOLD: "Handed to the outbox",
    Standing.SILENCED: "Not sent: silenced",
    Standing.NO_ROUTE: "Not sent: no route matches",
    Standing.CLEARED: "Not sent: it cleared during the wait",
    Standing.FOLDED: "Folded into its root's incident",
    Standing.CLUSTER_REMOVED: "Ended: its cluster is no longer watched",
}
_NESTED = ("notices", "former_notices", "episodes", "stints", "returns")


class IncidentRecord(models.Model):
    # Whether it reaches beyond the namespaces of the viewer that it was loaded for.
    is_shared = False
    # Whether that viewer has a namespace. None if they have all.
    has_namespace: Callable[[str], bool] | None = None

    id = models.TextField(primary_key=True)
    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False, related_name="+")
    key = models.TextField()
    opened_at = models.DateTimeField()
    finding_id = models.TextField()
    rule = models.TextField()
    title = models.TextField()
    severity = models.TextField(choices=[(severity.value, severity.value) for severity in Severity])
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
    team = models.TextField(default="", db_default="")
    earlier = models.JSONField(default=list, db_default=[])
    longest_gap = models.DurationField(default=timedelta, db_default=timedelta())
    returns = models.JSONField(default=list, db_default=[])
    former_notices = models.JSONField(default=dict, db_default={})
    episodes = models.JSONField(default=dict, db_default={})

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
        nested = {name: msgspec.to_builtins(getattr(incident, name)) for name in _NESTED}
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

    @classmethod
    def having_a_loss(cls, wanted: Q) -> Q:
        """It cost one of the wanted workloads a replica."""
        return Q(InSomeStint(Exists(DowntimeSpell.objects.filter(WasBlamedInTheStint(), wanted))))

    @cached_property
    def visible_severity(self) -> str | None:
        """That of the worst alarm which the viewer that it was loaded for may see. None if they may see none."""
        return self.severity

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
    def lull(self) -> str:
        """What to call it while it is open with no alarm. Otherwise empty."""
        if self.ended_at or not self.quiet_since:
            return ""
        return "Quiet for now" if self.longest_gap else "Recovering"

    @property
    def is_left_open(self) -> bool:
        return bool(self.left_open)

    @cached_property
    def own_severity(self) -> str:
        """That of the viewer's own part."""
        return self.severity

    def is_own(self, namespaces: Collection[str] | None) -> bool:
        """Whether the viewer has all of these. None stands for the whole cluster."""
        return self.has_namespace is None or (bool(namespaces) and all(map(self.has_namespace, namespaces or ())))

    @cached_property
    def acknowledgements(self) -> "list[AnyAcknowledgement]":
        """That of the whole, then those of the viewer's parts. Left out is what has turned critical since."""
        whole: AnyAcknowledgement | None = getattr(self, "acknowledgement", None)
        given = [whole] if whole and whole.severity in (self.severity, Severity.CRITICAL) else []
        parts = self.part_acknowledgements.all()
        given += (each for each in parts if not self.has_namespace or each.severity in (self.own_severity, "critical"))
        # That of the whole is another team's if it dates from when the incident was theirs alone.
        return [each for each in given if not (self.is_shared and each.namespaces) or self.is_own(each.namespaces)]

    @property
    def own_acknowledgement(self) -> "AnyAcknowledgement | None":
        """The one that the viewer may withdraw or take over."""
        if self.is_shared:
            return next((each for each in self.acknowledgements if self.is_own(each.namespaces)), None)
        return next((each for each in self.acknowledgements if each is getattr(self, "acknowledgement", None)), None)

    @property
    def acknowledged(self) -> "AnyAcknowledgement | None":
        """The one that says that someone is on it for the viewer."""
        return self.own_acknowledgement or next((each for each in self.acknowledgements if not each.namespaces), None)

    @property
    def told(self) -> dict[str, Notice]:
        """By recipient, what each was last told while it was open, even if their part has ended since."""
        return msgspec.convert(self.former_notices | self.notices, dict[str, Notice])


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
