"""Keep each cluster's `cluster-blind` finding and `overdue_since` current. This runs outside polls, as it reports their
absence.
"""

from copy import copy
from datetime import datetime
from functools import lru_cache

from django.db import transaction

from health.engine.context import Context
from health.engine.endings import Ending
from health.engine.finding_index import FindingIndex
from health.engine.grouping import form_groups
from health.engine.judging import finding_from
from health.engine.outcomes import Outcomes
from health.findings import Finding
from health.objects.meta import Ref
from health.rules.cluster.cluster_blind import CLUSTER_BLIND, PollState, judge
from health.state.snapshot import Snapshot
from store.bulk import insert_rows
from store.config import Config
from store.models import Cluster, FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.our_clock import CLOCK_LEEWAY, next_in_order, was_set_back
from store.polls.claims import CLAIM_LENGTH
from store.polls.cluster_sync import watched_clusters
from store.polls.placement import unlisted_clusters
from store.polls.rows import finding_row
from store.polls.staleness import looks_stale
from store.polls.writing import close_versions


def review_blindness(config: Config, now: datetime, cluster_id: int | None = None) -> None:
    """For one cluster or all. Safe to call from many processes at once; it writes only on a change."""
    clusters = watched_clusters().defer("cursors", "watch_proofs", "missing", "not_checked")
    if cluster_id is not None:
        clusters = clusters.filter(pk=cluster_id)
    blind = FindingVersion.objects.filter(CURRENT, OPEN, rule=CLUSTER_BLIND.id, kind="Cluster")
    watched = list(clusters)
    stored = {version.cluster_id: version for version in blind.filter(name__in=[c.name for c in watched])}
    for cluster in watched:
        earlier = stored[cluster.pk].as_finding() if cluster.pk in stored else None
        if _is_newly_overdue(cluster, config, now) or _judged(cluster, earlier, config, now) != earlier:
            with transaction.atomic():
                if locked := clusters.select_for_update(skip_locked=True).filter(pk=cluster.pk).first():
                    if _is_newly_overdue(locked, config, now):
                        locked.overdue_since = now
                        locked.save(update_fields=["overdue_since"])
                    _store(locked, blind.filter(cluster=locked).first(), config, now)


def _is_newly_overdue(cluster: Cluster, config: Config, now: datetime) -> bool:
    if cluster.overdue_since:
        return was_set_back(cluster.overdue_since, now + CLOCK_LEEWAY)
    return looks_stale(cluster.last_seen or cluster.watched_since, now, config)


# Each cluster is judged every few seconds, and making its indexes was most of the cost.
_empty_snapshot = lru_cache(maxsize=1024)(Snapshot)


def _context_of(cluster: Cluster, earlier: Finding | None, config: Config, now: datetime) -> Context:
    snapshot = copy(_empty_snapshot(cluster.name, cluster.context))
    snapshot.findings = FindingIndex([earlier] if earlier else [])
    return Context(snapshot, now, config.policy_for(cluster.name))


def _judged(cluster: Cluster, earlier: Finding | None, config: Config, now: datetime) -> Finding | None:
    context = _context_of(cluster, earlier, config, now)
    polls = PollState(
        Ref("Cluster", "", cluster.name),
        cluster.watched_since,
        cluster.progress_at,
        cluster.attempted_at,
        cluster.failures,
        cluster.error_cause,
        cluster.error,
        is_polling=cluster.claimed_until is not None and now < cluster.claimed_until <= now + 2 * CLAIM_LENGTH,
        overdue_since=cluster.overdue_since,
        is_unlisted=bool(cluster.overdue_since and unlisted_clusters([cluster.name])),
    )
    verdict = judge(polls, context) if context.policy.is_enabled(CLUSTER_BLIND.id) else None
    if verdict is None:
        return None
    context.found.put(finding_from(CLUSTER_BLIND, polls.ref, verdict, context))
    form_groups(cluster.name, context.found, {})
    return context.found.get(CLUSTER_BLIND.id, polls.ref)


def _store(cluster: Cluster, version: FindingVersion | None, config: Config, now: datetime) -> None:
    earlier = version.as_finding() if version else None
    finding = _judged(cluster, earlier, config, now)
    latest = finding or earlier
    if latest is None or finding == earlier:
        return
    at = next_in_order(version.valid_from if version else None, now)
    close_versions(FindingVersion, cluster.pk, "finding_id", [latest.id], at)
    row = finding_row(latest, version.opened_at if version else at, None if finding else at)
    if finding is None:
        endings = Outcomes(_context_of(cluster, earlier, config, now), {}).of_just_ended()
        was_replaced = (
            cluster.replaced_at is not None and version is not None and version.opened_at <= cluster.replaced_at
        )
        row["ending"] = str(Ending.CLUSTER_REPLACED if was_replaced else endings.get(latest.id, ""))
    insert_rows(FindingVersion, [row], cluster_id=cluster.pk, valid_from=at)
