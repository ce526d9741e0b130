"""The second half of a poll: store what `evaluate` made of it in one transaction."""

import time
from datetime import datetime, timedelta
from functools import partial

import msgspec
from django.db import transaction
from django.db.models import F

from health.engine.finding_index import FindingIndex
from health.findings import Finding
from health.policy import Policy
from health.util.progress import OnProgress, unreported
from store.bulk import insert_rows
from store.models import Cluster, ClusterMemory, Gap, UsageStep
from store.polls import writing
from store.polls.claims import Claim
from store.polls.downtime import DowntimeWriter
from store.polls.earlier_outages import earlier_outages
from store.polls.evaluation import LONGEST_PAUSE, Evaluation, evaluate
from store.polls.leases import pack_heartbeats
from store.polls.mirror import Mirror
from store.polls.observation import Observation
from store.polls.samples import record_sample


def record_poll(
    claim: Claim,
    mirror: Mirror,
    seen: Observation,
    policy: Policy,
    on_progress: OnProgress = unreported,
    poll_interval: timedelta = timedelta(),
) -> None:
    """Releases the claim. If it raises, `mirror` must be dropped, and nothing was stored but a storm's roots."""
    started = time.monotonic()
    store_ahead = partial(_commit_roots, claim, mirror)
    evaluation = evaluate(claim.cluster, mirror, seen, policy, on_progress, poll_interval, store_ahead)
    on_progress()
    commit(claim, mirror, evaluation, time.monotonic() - started)


@transaction.atomic
def _commit_roots(claim: Claim, mirror: Mirror, roots: list[Finding], at: datetime) -> None:
    """So that they are shown and sent while their symptoms are still being worked out."""
    # A new generation, so that other workers' mirrors catch up even if the rest of this poll is never stored.
    claim.update(polled_at=F("polled_at") + timedelta(microseconds=1))
    found = FindingIndex([*mirror.snapshot.open_findings.values(), *roots])
    writing.write_findings(mirror, found.by_id, at)
    mirror.take_findings(found, at)


@transaction.atomic
def commit(claim: Claim, mirror: Mirror, evaluation: Evaluation, evaluation_seconds: float = 0) -> None:
    """Releases the claim, and tells `mirror` what is now stored. If it raises, `mirror` must be dropped."""
    cluster, seen, at, diagnosis = claim.cluster, evaluation.seen, evaluation.at, evaluation.diagnosis
    started = time.monotonic() - evaluation_seconds
    _write_cluster(claim, mirror, evaluation)
    if seen.is_successor:
        writing.close_predecessor(cluster.pk, at)
    extras = writing.write_objects(mirror, evaluation.delta, diagnosis.silent_nodes, at)
    writing.write_findings(mirror, diagnosis.found.by_id, at, diagnosis.endings, seen.server_time)
    writing.settle_endings(mirror, diagnosis.settled)
    writing.write_ledgers(mirror, evaluation.delta, at)
    writing.write_readings(mirror, {name: mirror.snapshot.readings[name] for name in seen.readings}, at)
    insert_rows(UsageStep, evaluation.usage_rows, cluster_id=cluster.pk)
    spells = DowntimeWriter(cluster, mirror.snapshot, seen, at).write(diagnosis.downtime)
    stored_memory = _write_memory(mirror, seen)
    _write_gap(cluster, evaluation)

    mirror.advance(at, seen.server_time, diagnosis, extras, stored_memory, spells)
    mirror.snapshot.earlier_outages = earlier_outages(cluster, mirror.snapshot, at, mirror.snapshot.earlier_outages)
    record_sample(cluster, mirror, seen.server_time, at)
    # Last, since storing a large cluster takes long enough to look like no progress.
    seconds = time.monotonic() - started
    Cluster.objects.filter(pk=cluster.pk).update(
        progress_at=cluster.progress_at if seen.refusal else seen.our_time + timedelta(seconds=int(seconds)),
        overdue_since=None,
        poll_seconds=seen.seconds + seconds,
    )


def _write_gap(cluster: Cluster, evaluation: Evaluation) -> None:
    seen = evaluation.seen
    if evaluation.gap and cluster.last_seen:
        start = min(filter(None, (cluster.last_seen, cluster.overdue_since, seen.behind_since, seen.our_time)))
        Gap.objects.create(cluster=cluster, start=start, end=seen.our_time, reason=evaluation.gap)
    elif seen.behind_since:
        start, common = min(seen.behind_since, seen.our_time), {"cluster": cluster, "reason": Gap.Reason.WATCH_BEHIND}
        # A watch that keeps failing is one gap, not one for each poll.
        adjoining = Gap.objects.filter(**common, start__lte=start, end__range=(start - LONGEST_PAUSE, seen.our_time))
        if not adjoining.update(end=seen.our_time):
            Gap.objects.create(**common, start=start, end=seen.our_time)


def _write_cluster(claim: Claim, mirror: Mirror, evaluation: Evaluation) -> None:
    seen = evaluation.seen
    claim.update(
        polled_at=evaluation.at,
        seen_at=seen.our_time,
        polled_context=seen.context,
        failures=claim.failures_with("forbidden") if seen.refusal else 0,
        error_cause="forbidden" if seen.refusal else "",
        error=seen.refusal,
        retry_at=None,
        claim="",
        claimed_until=None,
        identity=seen.identity.uid,
        address=seen.identity.address,
        stranger="",
        accepted="",
        replaced_at=evaluation.at if seen.is_successor else claim.cluster.replaced_at,
        server_version=seen.server_version,
        clock_offset_seconds=(seen.server_time - seen.our_time).total_seconds(),
        api_back_at=mirror.snapshot.api_back_at,
        cursors=seen.cursors,
        watch_proofs=msgspec.to_builtins(seen.watch_proofs),
        missing=seen.missing,
        not_checked=evaluation.not_checked,
        advice_refreshed_at=evaluation.advice_refreshed_at,
    )


def _write_memory(mirror: Mirror, seen: Observation) -> str:
    fields: dict[str, object] = {"heartbeats": pack_heartbeats(mirror.snapshot.heartbeats, seen.server_time)}
    memory = msgspec.json.encode(mirror.memory).decode()
    if memory != mirror.stored_history:
        fields["history"] = memory
    if not ClusterMemory.objects.filter(cluster=mirror.cluster_id).update(**fields):
        ClusterMemory.objects.create(cluster_id=mirror.cluster_id, **fields)
    return memory
