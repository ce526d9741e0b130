"""One poll at a time for each cluster, whatever the broker repeats and however many workers there are."""

import secrets
import time
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from health.text.words import one_line
from store.models import Cluster
from store.our_clock import still_waiting
from store.prepared import Prepared

CLAIM_LENGTH = timedelta(seconds=15)
RENEW_EVERY_SECONDS = 3
# Short, so that a cluster which comes back is seen well inside the minute that makes it blind.
LONGEST_BACKOFF = timedelta(seconds=20)
BACKOFF_STEP = timedelta(seconds=5)
LONGEST_RETRY_AFTER = timedelta(seconds=45)


class ClaimLostError(Exception):
    """Another poll has taken over, so this one must store nothing."""


class Claim:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._renewed = time.monotonic()

    @classmethod
    def take(cls, cluster_id: int, turn: str | None = None) -> "Claim | None":
        """With `turn`, only if no poll has begun since `turn_after` gave that."""
        now = timezone.now()
        with transaction.atomic():
            # A poll that is storing holds the row's lock, even if its claim has run out meanwhile.
            cluster = _claimable.first(cluster_id, now)
            if cluster is None or turn not in (None, turn_after(cluster.attempted_at)):
                return None
            cluster.claim, cluster.claimed_until, cluster.attempted_at = secrets.token_hex(8), now + CLAIM_LENGTH, now
            cluster_row.update(cluster_id, claim=cluster.claim, claimed_until=cluster.claimed_until, attempted_at=now)
        return cls(cluster)

    def renew(self, *, progress: bool) -> bool:
        """Whether it was time to. Progress also counts as not being blind."""
        if time.monotonic() - self._renewed < RENEW_EVERY_SECONDS:
            return False
        now = timezone.now()
        # Polls that always get halfway and then fail are no progress. One failure doesn't show that.
        counts = progress and self.cluster.failures <= 1
        self.update(claimed_until=now + CLAIM_LENGTH, **({"progress_at": now} if counts else {}))
        self._renewed = time.monotonic()
        return True

    def update(self, **fields: object) -> None:
        """Inside a transaction this is the fence: it locks the row, and fails if the claim is no longer ours."""
        if not _claimed.update(self.cluster.pk, self.cluster.claim, **fields):
            raise ClaimLostError(self.cluster.name)

    def fail(self, cause: str, error: str, retry_after: timedelta = timedelta(), stranger: str = "") -> None:
        backoff = max(min(BACKOFF_STEP * self.cluster.failures, LONGEST_BACKOFF), min(retry_after, LONGEST_RETRY_AFTER))
        _claimed.update(
            self.cluster.pk,
            self.cluster.claim,
            failures=self.failures_with(cause),
            error_cause=cause,
            error=one_line(error, 500),
            stranger=stranger,
            retry_at=timezone.now() + backoff,
            claim="",
            claimed_until=None,
        )

    def failures_with(self, cause: str) -> int:
        """Refusals are counted afresh: a restarting API server is first away, and then refuses for a moment."""
        is_first_refusal = cause == "forbidden" and self.cluster.error_cause != "forbidden"
        return 1 if is_first_refusal else self.cluster.failures + 1


@Prepared
def cluster_row(cluster_id: int) -> QuerySet[Cluster]:
    return Cluster.objects.filter(pk=cluster_id)


@Prepared
def _claimable(cluster_id: int, now: datetime) -> QuerySet[Cluster]:
    return Cluster.objects.select_for_update(skip_locked=True).filter(is_due(now), pk=cluster_id)


@Prepared
def _claimed(cluster_id: int, claim: str) -> QuerySet[Cluster]:
    return Cluster.objects.filter(pk=cluster_id, claim=claim)


def turn_after(attempted_at: datetime | None) -> str:
    """Names a cluster's next poll. All tasks that are queued until it begins are for that one, so none pile up."""
    return attempted_at.isoformat() if attempted_at else ""


def is_due(now: datetime) -> Q:
    """Watched, unclaimed and not backing off."""
    claimed = still_waiting("claimed_until", now, CLAIM_LENGTH)
    backing_off = still_waiting("retry_at", now, LONGEST_RETRY_AFTER)
    return Q(demo=False, removed_at__isnull=True) & ~claimed & ~backing_off
