"""What one round of alerting leaves for the next."""

from django.db import models

from store.models import Cluster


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
