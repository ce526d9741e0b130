"""Object versions. Each row is one state of one object, with the columns that lists filter and sort by."""

from functools import cached_property
from typing import Any, ClassVar

import msgspec
from django.db import models
from django.db.models import Q

from health.objects.decode import decode_object
from health.objects.kinds import type_of
from health.objects.meta import Ref
from health.pods.requests import NodeLoad
from store.labels import labels_from_text
from store.models.clusters import Cluster

CURRENT = Q(valid_to__isnull=True)
# At the end of an index, these find the versions of one moment without reading the others.
_PERIOD = ["valid_to", "valid_from"]
# Lets PostgreSQL find a text by its start, whatever the database's collation.
_BY_PREFIX = "text_pattern_ops"


class Versioned(models.Model):
    """True from `valid_from` up to, not including, `valid_to`, on our clock.

    The last state of a pod or node that went has an empty interval: no poll showed it, but its page can.
    """

    # See `store.scope.rows`.
    NAMESPACE_COLUMN: ClassVar[str | None] = "namespace"

    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False, related_name="+")
    valid_from = models.DateTimeField()
    valid_to = models.DateTimeField(null=True)
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    # See `store.labels`.
    label_text = models.TextField()

    class Meta:
        abstract = True
        indexes = [
            models.Index(fields=["cluster", "valid_from"], name="%(class)s_from"),
            models.Index(fields=["cluster", "valid_to"], name="%(class)s_to"),
        ]

    def __str__(self) -> str:
        return str(self.ref)

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace, self.name)

    @property
    def labels(self) -> dict[str, str]:
        return labels_from_text(self.label_text)


class ObjectVersion(Versioned):
    # `Kind/namespace/name`
    key = models.TextField()
    uid = models.TextField()
    created_at = models.DateTimeField(null=True)
    # The fields declared in `health.objects`, as JSON in the API's shape.
    body = models.TextField()

    class Meta(Versioned.Meta):
        abstract = True
        constraints = [models.UniqueConstraint(fields=["key", "cluster"], condition=CURRENT, name="%(class)s_current")]

    @cached_property
    def object(self) -> Any:
        return decode_object(type_of(self.kind), self.body)


class NodeState(models.TextChoices):
    READY = "ready"
    SILENT = "silent"
    NOT_READY = "not-ready"
    UNREACHABLE = "unreachable"
    POWERED_OFF = "powered-off"
    OUT_OF_SERVICE = "out-of-service"
    UNKNOWN = "unknown"


SILENT_NODES = Q(silent_since__isnull=False) | Q(state=NodeState.UNREACHABLE.value)


class NodeVersion(ObjectVersion):
    """There is also a new version when the node falls silent or speaks again, and when its load changes."""

    NAMESPACE_COLUMN = None

    state = models.TextField(choices=NodeState)
    # The last heartbeat, while the node is silent.
    silent_since = models.DateTimeField(null=True)
    cordoned = models.BooleanField()
    # `cloud-shutdown`, `out-of-service` or empty.
    shutdown_taint = models.TextField()
    zone = models.TextField()
    pool = models.TextField()
    kubelet_version = models.TextField()
    runtime_version = models.TextField()
    kernel_version = models.TextField()
    # Millicores and bytes.
    cpu_capacity = models.BigIntegerField(null=True)
    memory_capacity = models.BigIntegerField(null=True)
    cpu_allocatable = models.BigIntegerField(null=True)
    memory_allocatable = models.BigIntegerField(null=True)
    pods_allocatable = models.BigIntegerField(null=True)
    # Null while pods can't be read.
    cpu_requests = models.BigIntegerField(null=True)
    memory_requests = models.BigIntegerField(null=True)
    cpu_limits = models.BigIntegerField(null=True)
    memory_limits = models.BigIntegerField(null=True)
    pod_count = models.IntegerField(null=True)
    terminating_count = models.IntegerField(null=True)
    # Requests over allocatable, for whichever of CPU and memory is fuller.
    commitment = models.FloatField(null=True)
    load_json = models.TextField()

    class Meta(ObjectVersion.Meta):
        indexes = [
            *Versioned.Meta.indexes,
            models.Index(fields=["key", "valid_from"], opclasses=[_BY_PREFIX, ""], name="nodeversion_history"),
            models.Index(fields=_PERIOD, condition=SILENT_NODES, name="nodeversion_silent"),
        ]

    @cached_property
    def load(self) -> NodeLoad | None:
        return msgspec.json.decode(self.load_json, type=NodeLoad) if self.load_json else None


class PodVersion(ObjectVersion):
    node = models.TextField()
    phase = models.TextField()
    # `Pod.display_status`
    status = models.TextField()
    ready = models.BooleanField()
    restarts = models.BigIntegerField()
    # The deadline, not the time of the request.
    deletion_at = models.DateTimeField(null=True)
    workload_kind = models.TextField()
    workload_name = models.TextField()
    cpu_requests = models.BigIntegerField()
    memory_requests = models.BigIntegerField()
    # Whether it can keep other pods off its node, by required anti-affinity or by a host port.
    repels_others = models.BooleanField(db_default=False)
    repels_other_namespaces = models.BooleanField(db_default=False)
    holds_host_port = models.BooleanField(db_default=False)

    class Meta(ObjectVersion.Meta):
        indexes = [
            *Versioned.Meta.indexes,
            models.Index(fields=["key", "valid_from"], name="podversion_history"),
            models.Index(fields=["name"], opclasses=[_BY_PREFIX], name="podversion_name"),
            models.Index(fields=["node", *_PERIOD], name="podversion_node"),
            models.Index(fields=["namespace", "workload_name", *_PERIOD], name="podversion_workload"),
            models.Index(fields=_PERIOD, condition=Q(repels_others=True), name="podversion_repelling"),
            models.Index(fields=["-restarts", "key"], condition=CURRENT, name="podversion_restarts"),
            models.Index(
                fields=_PERIOD, condition=Q(ready=False) | Q(deletion_at__isnull=False), name="podversion_trouble"
            ),
            # In a storm, it lists and counts them without reading them.
            models.Index(
                fields=["deletion_at", "key", "cluster", "namespace"],
                condition=CURRENT & Q(deletion_at__isnull=False),
                name="podversion_terminating",
            ),
        ]


class WorkloadVersion(ObjectVersion):
    desired = models.BigIntegerField()
    available = models.BigIntegerField()
    # Its controller, such as a ReplicaSet's Deployment.
    owner_kind = models.TextField()
    owner_name = models.TextField()
    # `Complete` or `Failed`, once a Job has ended.
    outcome = models.TextField(db_default="")

    class Meta(ObjectVersion.Meta):
        indexes = [
            *Versioned.Meta.indexes,
            models.Index(fields=["key", "valid_from"], name="workloadversion_history"),
            models.Index(fields=["name"], opclasses=[_BY_PREFIX], name="workloadversion_name"),
            models.Index(fields=["namespace", "owner_name"], opclasses=[_BY_PREFIX] * 2, name="workloadversion_owner"),
        ]


class EventVersion(ObjectVersion):
    # The `key` of the object that the event is about.
    about = models.TextField()

    class Meta(ObjectVersion.Meta):
        indexes = [*Versioned.Meta.indexes, models.Index(fields=["about"], name="eventversion_about")]

    @classmethod
    def visible_given(cls, own: Q) -> Q:
        """The events of nodes and volumes are filed under the namespace `default`, but can be about anyone's pods."""
        return own & ~Q(about__startswith="Node/") & ~Q(about__startswith="PersistentVolume/")


class OtherVersion(ObjectVersion):
    """Every kind that has no table of its own, such as budgets, claims and Services."""

    class Meta(ObjectVersion.Meta):
        indexes = [*Versioned.Meta.indexes, models.Index(fields=["kind"], condition=CURRENT, name="otherversion_kind")]
