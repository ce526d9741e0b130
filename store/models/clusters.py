"""A watched cluster, and what is kept about it as a whole."""

from datetime import datetime

from django.db import models
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

# `Cluster.last_seen`, for a query.
LAST_SEEN = Least("polled_at", Coalesce("seen_at", "polled_at"))


class Cluster(models.Model):
    name = models.TextField()
    # Demo and real clusters are never shown together, and demo clusters are never polled or mailed.
    demo = models.BooleanField(default=False)
    context = models.TextField(default="")
    # The one that the last stored poll used.
    polled_context = models.TextField(default="")
    watched_since = models.DateTimeField(default=timezone.now)
    # Set while it is no longer configured. Its history stays until that expires.
    removed_at = models.DateTimeField(null=True)

    # The last stored poll. It only ever grows, so it also serves as the generation of the cluster's versions.
    polled_at = models.DateTimeField(null=True)
    # The same poll by the clock alone, which differs after that was set back. Read `last_seen`.
    seen_at = models.DateTimeField(null=True)
    # When its data was noticed to be stale. Only a stored poll clears it, so no change of the clock makes it live.
    overdue_since = models.DateTimeField(null=True)
    poll_seconds = models.FloatField(null=True)
    attempted_at = models.DateTimeField(null=True)
    progress_at = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)
    error_cause = models.TextField(default="")
    error = models.TextField(default="")
    retry_at = models.DateTimeField(null=True)
    claim = models.TextField(default="", db_column="claim_token")
    claimed_until = models.DateTimeField(null=True)
    # The number of the `WorkerSlot` that its polls go to, so that only one worker keeps it in memory.
    worker = models.IntegerField(null=True)

    # The parts of its `store.polls.identity.Identity`.
    identity = models.TextField(default="")
    address = models.TextField(default="")
    # The identity of another cluster that its name has led to, and of the one that a person allowed to take over.
    stranger = models.TextField(default="")
    accepted = models.TextField(default="")
    # The first poll of the cluster that last took over the name. Older rows are about an earlier cluster.
    replaced_at = models.DateTimeField(null=True)
    server_version = models.TextField(default="")
    # The API server's clock minus ours.
    clock_offset_seconds = models.FloatField(default=0)
    api_back_at = models.DateTimeField(null=True)
    # The resourceVersion to resume each kind's watch from.
    cursors = models.JSONField(default=dict)
    # A `WatchProof` for each cursor.
    watch_proofs = models.JSONField(default=dict)
    # Kinds that could not be read, each with the reason.
    missing = models.JSONField(default=dict)
    not_checked = models.JSONField(default=list)
    advice_refreshed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "demo"], name="cluster_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def last_seen(self) -> datetime | None:
        """When its data was read. `polled_at` can be far ahead of that."""
        return self.polled_at and min(self.polled_at, self.seen_at or self.polled_at)


class WorkerSlot(models.Model):
    """A polling worker's own queue. Later workers take up the numbers again, so no queue is left behind for good."""

    number = models.IntegerField(primary_key=True)
    # When its worker was last seen to run a task, on the database's clock.
    seen_at = models.DateTimeField(null=True, db_column="last_seen_at")
    # When it started, or came back after being away.
    joined_at = models.DateTimeField(null=True)
    # The names in its worker's configuration. Null until it has said so.
    clusters = models.JSONField(null=True)
    # The names that were taken out of that configuration.
    dropped = models.JSONField(default=list)
    # Whether `kubevitals run` started its worker.
    is_of_run = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"worker {self.number}"


class ClusterMemory(models.Model):
    """The large parts of a cluster's state, apart so that lists of clusters don't load them."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="memory")
    # `store.polls.memory.PollMemory`, as JSON.
    history = models.TextField(default="{}")
    # The latest heartbeat of each node; see `store.polls.leases`.
    heartbeats = models.BinaryField(default=b"")

    def __str__(self) -> str:
        return f"memory of cluster {self.cluster_id}"


class NodeReading(models.Model):
    """A node's latest usage and kubelet figures. `UsageStep` has their history."""

    # Its body names every pod of the node, so only predictions read it, and narrow what they show.
    NAMESPACE_COLUMN = None

    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False)
    node = models.TextField()
    at = models.DateTimeField()
    # `health.usage.readings.NodeReadings`, as JSON.
    body = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "node"], name="reading_node")]

    def __str__(self) -> str:
        return self.node


class Gap(models.Model):
    """A time in which objects may have come and gone unseen."""

    NAMESPACE_COLUMN = None

    class Reason(models.TextChoices):
        NOT_POLLED = "not-polled", "The cluster was not polled"
        RELISTED = "relisted", "The API server no longer had the changes"
        REBUILT = "rebuilt", "The cluster was rebuilt, restored or replaced"
        WATCH_BEHIND = "watch-behind", "A watch did not deliver the changes"

    cluster = models.ForeignKey(Cluster, models.CASCADE)
    start = models.DateTimeField()
    end = models.DateTimeField()
    reason = models.TextField(choices=Reason)

    def __str__(self) -> str:
        return f"{self.reason} from {self.start} to {self.end}"


# In the other gaps, polls went on.
UNWATCHED = (Gap.Reason.NOT_POLLED, Gap.Reason.REBUILT)


class Sample(models.Model):
    """The peak of each figure over `seconds` from `at`. Null is unknown, which is not zero."""

    NAMESPACE_COLUMN = None
    # These count what is in every namespace.
    OF_ALL_NAMESPACES = ("pods", "pods_pending", "pods_terminating", "pods_stuck", "critical", "warning")
    FIGURES = (
        "nodes",
        "nodes_down",
        "pods",
        "pods_pending",
        "pods_terminating",
        "pods_stuck",
        "critical",
        "warning",
        "lease_age_median",
        "lease_age_max",
        "cpu_requests",
        "cpu_allocatable",
        "memory_requests",
        "memory_allocatable",
    )

    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False)
    at = models.DateTimeField()
    seconds = models.IntegerField()
    nodes = models.IntegerField(null=True)
    nodes_down = models.IntegerField(null=True)
    pods = models.IntegerField(null=True)
    pods_pending = models.IntegerField(null=True)
    pods_terminating = models.IntegerField(null=True)
    pods_stuck = models.IntegerField(null=True)
    critical = models.IntegerField(null=True)
    warning = models.IntegerField(null=True)
    lease_age_median = models.IntegerField(null=True)
    lease_age_max = models.IntegerField(null=True)
    cpu_requests = models.BigIntegerField(null=True)
    cpu_allocatable = models.BigIntegerField(null=True)
    memory_requests = models.BigIntegerField(null=True)
    memory_allocatable = models.BigIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["cluster", "at"], name="sample_time")]

    def __str__(self) -> str:
        return f"sample at {self.at}"
