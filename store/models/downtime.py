"""The one ledger of when workloads and nodes were down."""

from datetime import UTC, datetime

from django.db import models
from django.db.models import Q

from health.objects.meta import Ref
from store.models.clusters import Cluster

LASTING = Q(end__isnull=True)
OF_A_NODE = Q(kind="Node", namespace="")


class DowntimeSpell(models.Model):
    """A `health.downtime.spells.Spell`, which explains the columns of the same names."""

    NAMESPACE_COLUMN = "namespace"

    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False, related_name="+")
    # `Kind/namespace/name`
    key = models.TextField()
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    # Unix times on our clock, which both databases can clip and add up.
    start = models.FloatField()
    end = models.FloatField(null=True)
    available = models.BigIntegerField()
    desired = models.BigIntegerField()
    outage = models.DateTimeField()
    is_watched = models.BooleanField()
    node = models.TextField()
    group = models.TextField()
    recorded_at = models.DateTimeField()
    blamed_at = models.DateTimeField(null=True)
    # The poll that saw its end.
    closed_at = models.DateTimeField(null=True)
    # Only of a node: its pool, and the namespaces that had pods on it, as `,one,two,`.
    pool = models.TextField()
    tenants = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["cluster", "end", "start"], name="downtime_end"),
            models.Index(fields=["end"], condition=Q(available=0), name="downtime_down"),
            models.Index(fields=["start"], name="downtime_start"),
            models.Index(fields=["key", "start"], name="downtime_subject"),
            models.Index(fields=["group", "namespace", "blamed_at"], name="downtime_group"),
        ]

    def __str__(self) -> str:
        return f"{self.key} from {self.started_at}"

    @classmethod
    def visible_given(cls, own: Q) -> Q:
        return own | OF_A_NODE

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace, self.name)

    @property
    def started_at(self) -> datetime:
        return datetime.fromtimestamp(self.start, UTC)

    @property
    def ended_at(self) -> datetime | None:
        return None if self.end is None else datetime.fromtimestamp(self.end, UTC)

    @property
    def state(self) -> str:
        return "unknown" if not self.is_watched else "short" if self.available else "down"
