"""The first half of a poll: work out what it means. No database, network or clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from health.engine.diagnosis import Diagnosis, diagnose
from health.engine.endings import Ending
from health.findings import Finding
from health.objects.meta import Ref
from health.policy import Policy
from health.rules.catalogue import rules_for
from health.state.absorb import Delta, absorb
from health.state.snapshot import Snapshot
from health.usage.following import followed
from health.usage.pool_capacity import follow_pools
from health.usage.survey import settings_groups
from health.util.progress import OnProgress, reporting, unreported
from store.bulk import Row
from store.models import Cluster, Gap
from store.models.clusters import UNWATCHED
from store.our_clock import age_of, next_in_order
from store.polls.api_outage import was_api_away
from store.polls.mirror import Mirror
from store.polls.observation import Observation
from store.polls.usage import usage_rows

# A pause between polls that is long enough to show as a gap, unless they are set to come that rarely.
LONGEST_PAUSE = timedelta(seconds=60)
ADVICE_INTERVAL = timedelta(minutes=5)
# Below this many pods the costly rules take only moments, so they run at every poll.
SMALL_CLUSTER = 500
# Changed objects in one poll.
_FLOOD = 10_000
# They need no other rule's findings.
_ROOT_RULES = ("mass-heartbeat-loss", "node-down", "shutdown-taint")
_STEP = timedelta(microseconds=500)


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    seen: Observation
    # When its versions become valid, on our clock.
    at: datetime
    # A `Gap.Reason`, or empty.
    gap: str
    delta: Delta
    diagnosis: Diagnosis
    not_checked: list[str]
    advice_refreshed_at: datetime | None
    usage_rows: Sequence[Row] = ()


def evaluate(
    cluster: Cluster,
    mirror: Mirror,
    seen: Observation,
    policy: Policy,
    on_progress: OnProgress = unreported,
    poll_interval: timedelta = timedelta(),
    store_ahead: Callable[[list[Finding], datetime], None] | None = None,
) -> Evaluation:
    """It merges `seen` into `mirror`, since a copy would cost what exists. Commit the result, or drop the mirror.

    If so much has changed that the rest will take long, `store_ahead` first gets the new findings on dead nodes.
    """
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

    at = next_in_order(cluster.polled_at, seen.our_time, step=2 * _STEP)
    if store_ahead and cluster.polled_at and not predecessor and len(delta.current) > _FLOOD:
        rules = [rule for rule in rules_for(policy) if rule.id in _ROOT_RULES]
        roots = diagnose(snapshot, seen.server_time, policy, rules=rules, on_progress=on_progress).findings
        if new := [root for root in roots if root.id not in snapshot.open_findings]:
            store_ahead(new, at - _STEP)

    is_advice_fresh = age_of(cluster.advice_refreshed_at, seen.our_time) < ADVICE_INTERVAL and not delta.reread
    skip_costly = is_advice_fresh and not predecessor and len(snapshot.pods) >= SMALL_CLUSTER
    changed = (
        {*delta.current, *(Ref("Pod", *key.split("/", 1)) for key, _ in seen.logs)} if seen.logs else delta.current
    )
    if predecessor:
        diagnosis = _diagnose_successor(snapshot, predecessor, seen.server_time, policy, on_progress)
    else:
        diagnosis = diagnose(
            snapshot, seen.server_time, policy, skip_costly=skip_costly, changed=changed, on_progress=on_progress
        )
    memory.away_nodes = diagnosis.downtime.away_nodes
    if not skip_costly:
        memory.advice_notes = diagnosis.advice_notes
        memory.settings_groups = settings_groups(snapshot)
    return Evaluation(
        seen=seen,
        at=at,
        gap=gap,
        delta=delta,
        diagnosis=diagnosis,
        not_checked=list(dict.fromkeys([*diagnosis.not_checked, *seen.notes, *memory.advice_notes])),
        advice_refreshed_at=cluster.advice_refreshed_at if skip_costly else seen.our_time,
        usage_rows=usage_rows(mirror, seen.our_time) if seen.readings else (),
    )


def _diagnose_successor(
    snapshot: Snapshot, predecessor: Snapshot, now: datetime, policy: Policy, on_progress: OnProgress
) -> Diagnosis:
    """The rules are not shown the earlier findings. They would keep some open, which would then seem to recover."""
    diagnosis = diagnose(snapshot, now, policy, on_progress=on_progress)
    # Storing compares with these.
    snapshot.findings = predecessor.findings
    return replace(
        diagnosis,
        endings=dict.fromkeys(snapshot.open_findings.keys() - diagnosis.found.by_id.keys(), Ending.CLUSTER_REPLACED),
        settled=dict.fromkeys(predecessor.unconfirmed, Ending.CLUSTER_REPLACED),
    )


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
