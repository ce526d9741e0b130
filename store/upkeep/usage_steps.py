"""Merge old usage steps into longer ones."""

from collections import defaultdict
from datetime import datetime

from django.db import transaction
from django.db.models import Min

from health.usage.figures import merged
from store.bulk import insert_rows
from store.models import UsageStep
from store.models.usage import packed, unpacked

_HOUR, _DAY = 3600, 86400
# For each tier: the age at which its steps are merged, and the length that they then have.
TIERS = ((_HOUR, 600), (6 * _HOUR, _HOUR), (3 * _DAY, 6 * _HOUR), (21 * _DAY, _DAY))


def merge_oldest_steps(cluster_id: int, now: datetime) -> bool:
    """Returns whether there were any."""
    for tier, (age, length) in enumerate(TIERS):
        cutoff = (int(now.timestamp()) - age) // length * length
        due = UsageStep.objects.filter(cluster=cluster_id, tier=tier, start__lt=cutoff)
        if (first := due.aggregate(first=Min("start"))["first"]) is None:
            continue
        start = first // length * length
        period, groups = due.filter(start__lt=start + length), defaultdict(list)
        for *ref, seconds, readings, body in period.values_list(
            "kind", "namespace", "name", "seconds", "readings", "body"
        ):
            groups[tuple(ref)].append((seconds, readings, body))
        rows = [
            dict(zip(("kind", "namespace", "name"), ref, strict=True))
            | {
                # Only the time that was measured.
                "seconds": min(length, sum(seconds for seconds, _, _ in steps)),
                "readings": sum(readings for _, readings, _ in steps),
                "body": packed(merged([(readings, unpacked(body)) for _, readings, body in steps])),
            }
            for ref, steps in groups.items()
        ]
        with transaction.atomic():
            # If another worker got there first, there is nothing left to delete, and nothing to add.
            if period.delete()[0]:
                insert_rows(UsageStep, rows, cluster_id=cluster_id, start=start, tier=tier + 1)
        return True
    return False
