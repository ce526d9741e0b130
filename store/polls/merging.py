"""The first step of a poll: merge what it saw into the mirror. No database, network or clock."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from health.state.absorb import Delta, absorb
from health.state.snapshot import Snapshot
from health.usage.following import followed
from health.usage.pool_capacity import follow_pools
from health.util.progress import OnProgress, reporting, unreported
from store.models import Cluster, Gap
from store.models.clusters import UNWATCHED
from store.our_clock import next_in_order
from store.polls.api_outage import was_api_away
from store.polls.mirror import Mirror
from store.polls.observation import Observation

# A pause between polls that is long enough to show as a gap, unless they are set to come that rarely.
LONGEST_PAUSE = timedelta(seconds=60)
# Leaves room for one version between two polls' versions.
HALF_STEP = timedelta(microseconds=500)
# Changed objects in one poll.
_FLOOD = 10_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Merged:
    seen: Observation
    # When its versions become valid, on our clock.
    at: datetime
    # A `Gap.Reason`, or empty.
    gap: str
    delta: Delta
    # The snapshot of the cluster whose name this one has just taken over.
    predecessor: Snapshot | None
    # So much of a known cluster has changed that judging it will take long.
    is_flood: bool


def merge(
    cluster: Cluster,
    mirror: Mirror,
    seen: Observation,
    on_progress: OnProgress = unreported,
    poll_interval: timedelta = timedelta(),
) -> Merged:
    """In place, since a copy would cost what exists. Commit the poll, or drop the mirror."""
    gap = _gap_before(cluster, seen, max(LONGEST_PAUSE, 2 * poll_interval))
    was_away = was_api_away(cluster, mirror, seen, gap)
    predecessor = mirror.start_afresh() if seen.is_successor else None
    snapshot, memory = mirror.snapshot, mirror.memory
    if was_away:
        snapshot.api_back_at = seen.server_time
    readings_before = {name: snapshot.readings.get(name) for name in seen.readings}
    seen.lay_over(snapshot)
    # Without the pods or the nodes, as much goes unseen as with no poll.
    if gap in UNWATCHED or {"Node", "Pod"} & {*seen.missing, *cluster.missing}:
        memory.watched_since = seen.server_time
    memory.watched_since = memory.watched_since or snapshot.polled_at or seen.server_time
    memory.shapes, memory.refusals, memory.unreadable = seen.shapes, seen.refusals, seen.unreadable
    memory.lookups = seen.lookups
    first_poll = seen.is_successor or not any(name.partition("/")[0] == "Event" for name in cluster.cursors)
    delta = absorb(snapshot, seen.updates, seen.server_time, first_poll=first_poll, on_progress=on_progress)
    for name in reporting(list(seen.readings), on_progress):
        snapshot.readings[name] = followed(name, readings_before[name], seen.readings[name], snapshot)
    follow_pools(snapshot, seen.server_time)

    at = next_in_order(cluster.polled_at, seen.our_time, step=2 * HALF_STEP)
    is_flood = cluster.polled_at is not None and not predecessor and len(delta.current) > _FLOOD
    return Merged(seen=seen, at=at, gap=gap, delta=delta, predecessor=predecessor, is_flood=is_flood)


def _gap_before(cluster: Cluster, seen: Observation, longest_pause: timedelta) -> str:
    if seen.is_successor:
        return Gap.Reason.REBUILT
    last_seen = cluster.last_seen
    if last_seen is None or cluster.demo or seen.gap == Gap.Reason.REBUILT:
        return seen.gap
    pause = seen.our_time - last_seen - timedelta(seconds=seen.seconds + (cluster.poll_seconds or 0))
    # If our clock was set back meanwhile, the pause was at least as long as polls have been overdue.
    overdue_for = seen.our_time - (cluster.overdue_since or seen.our_time)
    return Gap.Reason.NOT_POLLED if max(pause, overdue_for) > longest_pause else seen.gap
