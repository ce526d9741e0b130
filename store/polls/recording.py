"""Take a poll through its steps, and store it in one transaction."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from functools import partial
from threading import Event

import msgspec
from django.db import connection, transaction
from django.db.models import QuerySet

from health.engine.finding_index import FindingIndex
from health.findings import Finding
from health.policy import Policy
from health.util.progress import OnProgress, unreported
from store.apps import FROZEN_AFTER_SECONDS
from store.bulk import insert_rows
from store.models import Cluster, ClusterMemory, Gap, UsageStep
from store.polls import writing
from store.polls.claims import Claim, cluster_row
from store.polls.downtime import DowntimeWriter
from store.polls.earlier_outages import earlier_outages
from store.polls.evaluation import Evaluation, evaluate, new_roots
from store.polls.leases import pack_heartbeats
from store.polls.merging import HALF_STEP, LONGEST_PAUSE, Merged, merge
from store.polls.mirror import Mirror
from store.polls.observation import Observation
from store.polls.samples import record_sample
from store.prepared import Prepared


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
    merged = merge(claim.cluster, mirror, seen, on_progress, poll_interval)
    if merged.is_flood and (roots := new_roots(mirror.snapshot, seen.server_time, policy, on_progress)):
        _commit_roots(claim, mirror, roots, merged.at - HALF_STEP)
    judge = partial(evaluate, claim.cluster, mirror, merged, policy, on_progress)
    # SQLite has no server to work meanwhile, and its one lock would hold up the alerts about those roots.
    if merged.is_flood and connection.vendor == "postgresql":
        with transaction.atomic():
            evaluation = _judged_while(partial(_write_objects, mirror, merged), judge, on_progress)
            _write_cluster(claim, mirror, merged, evaluation)
            _write_the_rest(claim.cluster, mirror, merged, evaluation, started)
    else:
        evaluation = judge()
        on_progress()
        with transaction.atomic():
            _write_cluster(claim, mirror, merged, evaluation)
            _write_objects(mirror, merged)
            _write_the_rest(claim.cluster, mirror, merged, evaluation, started)


def _judged_while(write: Callable[[], None], judge: Callable[[], Evaluation], keep_claim: OnProgress) -> Evaluation:
    """The rules run on a thread with a connection of its own, so its renewals of the claim are seen at once.

    `write` must not touch the cluster's row, or they would wait for it.
    """
    written = Event()

    def judge_and_keep_claim() -> Evaluation:
        try:
            evaluation = judge()
            # A write that hangs must not look like progress for good.
            give_up_at = time.monotonic() + FROZEN_AFTER_SECONDS
            while not written.wait(1) and time.monotonic() < give_up_at:
                keep_claim()
            return evaluation
        finally:
            connection.close()

    with ThreadPoolExecutor(1, thread_name_prefix="judge") as pool:
        judging = pool.submit(judge_and_keep_claim)
        try:
            write()
        finally:
            written.set()
        while wait([judging], timeout=1).not_done:
            # PostgreSQL ends a transaction that stays idle.
            connection.cursor().execute("SELECT 1")
    return judging.result()


@transaction.atomic
def _commit_roots(claim: Claim, mirror: Mirror, roots: list[Finding], at: datetime) -> None:
    """So that they are shown and sent while their symptoms are still being worked out."""
    # A new generation, so that other workers' mirrors catch up even if the rest of this poll is never stored.
    claim.update(polled_at=(claim.cluster.polled_at or at) + timedelta(microseconds=1))
    found = FindingIndex([*mirror.snapshot.open_findings.values(), *roots])
    writing.write_findings(mirror, found.by_id, at)
    mirror.take_findings(found, at)


def _write_objects(mirror: Mirror, merged: Merged) -> None:
    """All that needs no diagnosis."""
    if merged.predecessor:
        writing.close_predecessor(mirror.cluster_id, merged.at)
    writing.write_objects(mirror, merged.delta, merged.at)
    writing.write_ledgers(mirror, merged.delta, merged.at)


def _write_the_rest(cluster: Cluster, mirror: Mirror, merged: Merged, evaluation: Evaluation, started: float) -> None:
    """And tell `mirror` what is now stored."""
    seen, at, diagnosis = merged.seen, merged.at, evaluation.diagnosis
    extras = writing.write_nodes(mirror, merged.delta, diagnosis.silent_nodes, at)
    writing.write_findings(mirror, diagnosis.found.by_id, at, diagnosis.endings, seen.server_time)
    writing.settle_endings(mirror, diagnosis.settled)
    writing.write_readings(mirror, {name: mirror.snapshot.readings[name] for name in seen.readings}, at)
    insert_rows(UsageStep, evaluation.usage_rows, cluster_id=cluster.pk)
    spells = DowntimeWriter(cluster, mirror.snapshot, seen, at).write(diagnosis.downtime)
    stored_memory = _write_memory(mirror, seen)
    _write_gap(cluster, merged)

    mirror.advance(at, seen.server_time, diagnosis, extras, stored_memory, spells)
    mirror.snapshot.earlier_outages = earlier_outages(cluster, mirror.snapshot, at, mirror.snapshot.earlier_outages)
    record_sample(cluster, mirror, seen.server_time, at)
    # Last, since storing a large cluster takes long enough to look like no progress.
    seconds = time.monotonic() - started
    cluster_row.update(
        cluster.pk,
        progress_at=cluster.progress_at if seen.refusal else seen.our_time + timedelta(seconds=int(seconds)),
        overdue_since=None,
        poll_seconds=seen.seconds + seconds,
    )


def _write_gap(cluster: Cluster, merged: Merged) -> None:
    seen = merged.seen
    if merged.gap and cluster.last_seen:
        start = min(filter(None, (cluster.last_seen, cluster.overdue_since, seen.behind_since, seen.our_time)))
        Gap.objects.create(cluster=cluster, start=start, end=seen.our_time, reason=merged.gap)
    elif seen.behind_since:
        start, common = min(seen.behind_since, seen.our_time), {"cluster": cluster, "reason": Gap.Reason.WATCH_BEHIND}
        # A watch that keeps failing is one gap, not one for each poll.
        adjoining = Gap.objects.filter(**common, start__lte=start, end__range=(start - LONGEST_PAUSE, seen.our_time))
        if not adjoining.update(end=seen.our_time):
            Gap.objects.create(**common, start=start, end=seen.our_time)


def _write_cluster(claim: Claim, mirror: Mirror, merged: Merged, evaluation: Evaluation) -> None:
    """Releases the claim, or fails if that is no longer ours."""
    seen = merged.seen
    claim.update(
        polled_at=merged.at,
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
        replaced_at=merged.at if seen.is_successor else claim.cluster.replaced_at,
        server_version=seen.server_version,
        clock_offset_seconds=(seen.server_time - seen.our_time).total_seconds(),
        api_back_at=mirror.snapshot.api_back_at,
        cursors=seen.cursors,
        watch_proofs=msgspec.to_builtins(seen.watch_proofs),
        missing=seen.missing,
        not_checked=evaluation.not_checked,
        advice_refreshed_at=evaluation.advice_refreshed_at,
    )


@Prepared
def _memory_row(cluster_id: int) -> QuerySet[ClusterMemory]:
    return ClusterMemory.objects.filter(cluster=cluster_id)


def _write_memory(mirror: Mirror, seen: Observation) -> str:
    fields: dict[str, object] = {"heartbeats": pack_heartbeats(mirror.snapshot.heartbeats, seen.server_time)}
    memory = msgspec.json.encode(mirror.memory).decode()
    if memory != mirror.stored_history:
        fields["history"] = memory
    if not _memory_row.update(mirror.cluster_id, **fields):
        ClusterMemory.objects.create(cluster_id=mirror.cluster_id, **fields)
    return memory
