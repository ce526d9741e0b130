"""Delete what has expired, in batches small enough that no poll waits for long."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Max, Min, Q, QuerySet

from store.bulk import BATCH_SIZE
from store.config import Retention
from store.models import (
    ChangeRecord,
    Cluster,
    DowntimeSpell,
    EvictionRecord,
    FindingVersion,
    FormReceipt,
    Gap,
    ProbeFailureRecord,
    RestartRecord,
    Sample,
    TerminationRecord,
    UsageStep,
)
from store.polls.rows import OBJECT_TABLES
from store.upkeep.usage_steps import TIERS, merge_oldest_steps

SECONDS_A_RUN = 15
# A pause between batches gives a waiting poll its turn: SQLite has one writer at a time, and no queue.
PAUSE_SECONDS = 0.02
FINE_SAMPLES_KEPT = timedelta(days=2)
HOUR = timedelta(hours=1)


def delete_expired(retention: Retention, now: datetime) -> bool:
    """Returns whether it finished in time. What is left is deleted at the next run."""
    deadline = time.monotonic() + SECONDS_A_RUN
    return all(time.monotonic() <= deadline for _ in _delete_in_steps(retention, now))


def _delete_in_steps(retention: Retention, now: datetime) -> Iterator[None]:
    clusters = list(Cluster.objects.values_list("pk", flat=True))
    for rows in _expired(clusters, retention, now):
        while batch := list(rows.values_list("pk", flat=True)[:BATCH_SIZE]):
            rows.model._default_manager.filter(pk__in=batch).delete()
            yield
            time.sleep(PAUSE_SECONDS)
    while _downsample_oldest_hours(clusters, now):
        yield
    for cluster_id in clusters:
        while merge_oldest_steps(cluster_id, now):
            yield


def _expired(clusters: list[int], retention: Retention, now: datetime) -> Iterator[QuerySet[Any]]:
    # This filter excludes nothing, but it lets the database use its (cluster, time) indexes.
    anywhere = Q(cluster__in=clusters)
    for table in OBJECT_TABLES:
        yield table._default_manager.filter(anywhere, valid_to__lt=now - retention.objects)
    yield FindingVersion.objects.filter(anywhere, valid_to__lt=now - retention.findings)
    yield FindingVersion.objects.filter(anywhere, valid_from__lt=now - retention.findings, resolved_at__isnull=False)
    for ledger in (ChangeRecord, EvictionRecord, ProbeFailureRecord, RestartRecord, TerminationRecord):
        yield ledger.objects.filter(anywhere, at__lt=now - retention.ledger, recorded_at__lt=now - retention.ledger)
    # An incident's impact is read from it for as long as the incident is kept.
    oldest = now - max(retention.ledger, retention.findings)
    yield DowntimeSpell.objects.filter(anywhere, end__lt=oldest.timestamp())
    yield Sample.objects.filter(anywhere, at__lt=now - retention.series)
    yield UsageStep.objects.filter(
        anywhere, tier__in=range(len(TIERS) + 1), start__lt=(now - retention.series).timestamp()
    )
    yield Gap.objects.filter(end__lt=now - retention.series)
    yield Session.objects.filter(expire_date__lt=now)
    yield FormReceipt.objects.filter(at__lt=now - timedelta(seconds=settings.SESSION_COOKIE_AGE))

    longest = max(retention.objects, retention.findings, retention.ledger, retention.series)
    if long_gone := list(Cluster.objects.filter(removed_at__lt=now - longest).values_list("pk", flat=True)):
        for table in OBJECT_TABLES:
            yield table._default_manager.filter(cluster__in=long_gone)
        yield FindingVersion.objects.filter(cluster__in=long_gone)
        yield Cluster.objects.filter(pk__in=long_gone)


def _downsample_oldest_hours(clusters: list[int], now: datetime) -> bool:
    """Replace the oldest hour's samples by their peaks. Returns whether there were any to replace."""
    cutoff = _hour_of(now - FINE_SAMPLES_KEPT)
    fine = Sample.objects.filter(cluster__in=clusters, at__lt=cutoff, seconds__lt=HOUR.total_seconds())
    first = fine.aggregate(first=Min("at"))["first"]
    if first is None:
        return False
    oldest = _hour_of(first)
    with transaction.atomic():
        rows = fine.filter(at__lt=oldest + HOUR)
        peaks = list(rows.values_list("cluster").annotate(*(Max(name) for name in Sample.FIGURES)))
        # If another worker got there first, there is nothing left to delete, and nothing to add.
        if rows.delete()[0]:
            Sample.objects.bulk_create(
                Sample(cluster_id=pk, at=oldest, seconds=3600, **dict(zip(Sample.FIGURES, figures, strict=True)))
                for pk, *figures in peaks
            )
    return True


def _hour_of(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)
