"""Things that happened to pods. They outlive the pods and the events that told of them."""

from django.db import models
from django.db.models.lookups import Exact

from health.pods.evictions import Eviction
from store.labels import labels_from_text
from store.models.clusters import Cluster

# One row in so many. A prime, so that it doesn't keep step with a workload's number of replicas.
SAMPLE_ONE_IN = 17
IN_SAMPLE = models.Q(Exact(models.F("id") % SAMPLE_ONE_IN, 0))


class PodRecord(models.Model):
    NAMESPACE_COLUMN = "namespace"

    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False, related_name="+")
    # On the cluster's clock.
    at = models.DateTimeField()
    # The poll that first saw it, on our clock.
    recorded_at = models.DateTimeField()
    namespace = models.TextField()
    name = models.TextField()
    uid = models.TextField()
    node = models.TextField()
    workload_kind = models.TextField()
    workload_name = models.TextField()

    class Meta:
        abstract = True
        indexes = [
            models.Index(fields=["cluster", "at"], name="%(class)s_time"),
            models.Index(fields=["at"], name="%(class)s_at"),
            models.Index(fields=["name"], name="%(class)s_pod"),
            models.Index(fields=["at"], condition=models.Q(workload_name=""), name="%(class)s_bare"),
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name} at {self.at}"


class EvictionRecord(PodRecord):
    eviction_id = models.TextField()
    cause = models.TextField()
    reason = models.TextField()
    message = models.TextField()
    # The pod's labels; see `store.labels`.
    label_text = models.TextField(default="")

    class Meta(PodRecord.Meta):
        constraints = [models.UniqueConstraint(fields=["cluster", "eviction_id"], name="eviction_once")]

    def as_eviction(self) -> Eviction:
        fields = {name: getattr(self, name) for name in Eviction.__struct_fields__ if name not in ("id", "labels")}
        return Eviction(id=self.eviction_id, labels=labels_from_text(self.label_text), **fields)


class ProbeFailureRecord(PodRecord):
    container = models.TextField()
    probe = models.TextField()
    # Failures since the record before. A lower bound: the kubelet drops events beyond 25 a pod.
    count = models.BigIntegerField()
    message = models.TextField()

    class Meta(PodRecord.Meta):
        indexes = [*PodRecord.Meta.indexes, models.Index(fields=["namespace", "at"], name="probefailure_namespace")]


class RestartRecord(PodRecord):
    container = models.TextField()
    count = models.BigIntegerField()
    reason = models.TextField()

    class Meta(PodRecord.Meta):
        indexes = [*PodRecord.Meta.indexes, models.Index(fields=["namespace", "at"], name="restart_namespace")]


class TerminationRecord(PodRecord):
    requested_at = models.DateTimeField()
    seconds = models.FloatField()
    grace_seconds = models.BigIntegerField()
    kubelet_version = models.TextField()
    runtime_version = models.TextField()
    # If not, `at` is the poll that found the pod gone, and `seconds` is an upper bound.
    is_exact = models.BooleanField(db_default=False)

    class Meta(PodRecord.Meta):
        indexes = [
            # With this a rewound list is counted without reading its rows, of which this ledger has the most.
            models.Index(fields=["cluster", "at", "recorded_at"], name="terminationrecord_time"),
            *PodRecord.Meta.indexes[1:],
            models.Index(fields=["namespace", "at"], name="termination_namespace"),
            models.Index(fields=["seconds", "at"], name="termination_length"),
            models.Index(fields=["kubelet_version", "at"], name="termination_kubelet"),
            models.Index(
                fields=["at", "recorded_at", "cluster", "kubelet_version", "seconds"],
                condition=IN_SAMPLE,
                name="termination_sample",
            ),
        ]
