"""Add a poll's readings to the usage history."""

from datetime import datetime, timedelta

from health.usage.figures import figures_since, note_skipped
from health.usage.survey import fullest_nodes
from store.bulk import Row
from store.models.usage import packed
from store.polls.mirror import Mirror

# A little under the minute between two readings of one node.
_SHORTEST_STEP = timedelta(seconds=55)
_LONGEST_STEP = timedelta(minutes=30)
_PODS_PER_SECOND = 120


def usage_rows(mirror: Mirror, at: datetime) -> list[Row]:
    """Call it when readings have come. It takes a pass over all pods, so a larger cluster gets longer steps."""
    snapshot, memory = mirror.snapshot, mirror.memory
    step = max(_SHORTEST_STEP, timedelta(seconds=len(snapshot.pods) / _PODS_PER_SECOND))
    passed = at - memory.usage_kept_at if memory.usage_kept_at else step
    memory.fullest_nodes = fullest_nodes(snapshot)
    if timedelta() <= passed < step:
        note_skipped(snapshot, memory.usage_read_at)
        return []
    span = {
        "start": int(at.timestamp()),
        "seconds": int((passed if step <= passed < _LONGEST_STEP else step).total_seconds()),
    }
    rows = [
        ref._asdict() | span | {"readings": 1, "tier": 0, "body": packed(figures)}
        for ref, figures in figures_since(snapshot, memory.usage_read_at)
    ]
    # A kubelet's clock can be ahead.
    times = [each.usage.at for each in snapshot.readings.values() if each.usage and each.usage.at]
    memory.usage_read_at = min(max(times), snapshot.polled_at or at) if times else None
    memory.usage_kept_at = at
    return rows
