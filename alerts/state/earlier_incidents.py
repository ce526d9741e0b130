"""The past week's incidents of the groups that may be about to open one."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

import msgspec
from django.db.models import Q

from alerts.deciding.recurrence import REMEMBERED_FOR
from alerts.deciding.state import EarlierIncident, Episode, Standing
from alerts.models import IncidentRecord
from store.bulk import batches


def earlier_incidents(groups: Collection[str], now: datetime) -> dict[str, list[EarlierIncident]]:
    """By group, newest first. One may still be open, for what its root left behind."""
    recent = IncidentRecord.objects.filter(Q(ended_at=None) | Q(ended_at__gt=now - REMEMBERED_FOR))
    recent = recent.exclude(standing=Standing.FOLDED).order_by("-opened_at")
    columns = ("group", "pk", "opened_at", "returns", "rootless_since", "ended_at", "longest_gap", "episodes")
    found = defaultdict(list)
    for batch in batches(groups):
        rows = recent.filter(group__in=batch).values_list(*columns)
        for group, pk, opened_at, returns, rootless_since, ended_at, gap, stored in rows:
            times = [opened_at, *map(datetime.fromisoformat, returns)]
            episodes = msgspec.convert(stored, dict[str, list[Episode]])
            found[group].append(EarlierIncident(pk, times, ended_at or rootless_since or now, gap, episodes))
    return found
