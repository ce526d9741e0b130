"""What makes a workload with no replica graver than its present outage alone: its tier, and the outages before it."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from health.dependencies.cluster_dns import is_cluster_dns
from health.downtime.spells import RECURS_AT, RECURS_WITHIN, EarlierOutage, is_dense
from health.engine.context import Context
from health.engine.tiers import TIER_KEY, WorkloadTier, declared_tier
from health.objects.pod import Pod
from health.objects.workloads import Workload
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say
from health.text.words import format_length
from health.workloads.outage_timing import FIRST_SYNC, lost_readiness_at
from health.workloads.revisions import Revision, revisions_of

_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")
# With the Recreate strategy, the new revision is made only once the old pods have stopped.
_OLD_PODS_STOP_WITHIN = timedelta(minutes=2)


class Importance(NamedTuple):
    is_critical: bool = False
    # Add-ons often have one replica and a system priority, and every drain would page for them.
    may_be_moved: bool = True
    # A line of evidence.
    why: Text = NOTHING


class Recurrence(NamedTuple):
    # The downtime before the present outage that counts towards its severity.
    before: timedelta = timedelta()
    why: Text = NOTHING


def importance_of(workload: Workload, pods: Sequence[Pod], context: Context) -> Importance:
    tier = declared_tier(workload.ref, context.snapshot)
    if tier == WorkloadTier.CRITICAL:
        return Importance(is_critical=True, may_be_moved=False, why=say("Its tier is critical."))
    if tier in list(WorkloadTier):
        return Importance(
            why=say("Its tier is low, so it is at most a warning.") if tier == WorkloadTier.LOW else NOTHING
        )
    if is_cluster_dns(workload):
        return Importance(is_critical=True, may_be_moved=False)
    classes = {pod.spec.priority_class_name for pod in pods}
    classes |= {workload.spec.template.spec.priority_class_name} if workload.spec.template else set()
    if name := next((each for each in _SYSTEM_CLASSES if each in classes), None):
        return Importance(
            is_critical=True, why=say("Its tier is critical, as its priority class is {name}.", name=name)
        )
    written = quote(workload.ref, tier)
    mistake = say("{key} is {tier}, which is ignored: write critical, standard or low.", key=TIER_KEY, tier=written)
    return Importance(why=mistake if tier else NOTHING)


def recurrence_of(
    workload: Workload, pods: Sequence[Pod], since: datetime, steady: timedelta, context: Context
) -> Recurrence:
    """Outages that are less than `steady` apart are one."""
    starts, lengths = [since], [timedelta()]
    for start, end, _ in _run_before(workload, pods, since, context):
        if starts[-1] - end >= steady:
            starts.append(start)
            lengths.append(timedelta())
        lengths[-1] += end - start
        starts[-1] = start
    if not any(late - early <= RECURS_WITHIN for late, early in zip(starts, starts[RECURS_AT - 1 :], strict=False)):
        starts, lengths = starts[:1], lengths[:1]
    before = sum(lengths, timedelta())
    why = say(
        "It keeps losing every replica: since {first} it had none for {length} in all, before this outage.",
        first=starts[-1],
        length=format_length(before.total_seconds()),
    )
    return Recurrence(before, why if before >= steady else NOTHING)


def is_being_rolled_out(workload: Workload, pods: Sequence[Pod], since: datetime, context: Context) -> bool:
    """It went down for a new revision, whose pods have yet to serve."""
    revisions = revisions_of(workload, context.snapshot)
    # Nothing says when a rollback was.
    is_for_a_revision = _is_for_one_of(revisions, since) or any(each.is_reused for each in revisions[-1:])
    return is_for_a_revision and not _has_stopped_serving(pods, context)


def _has_stopped_serving(pods: Sequence[Pod], context: Context) -> bool:
    """Whether a pod that is to stay was Ready, and no longer is."""
    return any(lost_readiness_at(pod, context) for pod in pods if not pod.is_terminating)


def _is_for_one_of(revisions: Sequence[Revision], start: datetime) -> bool:
    made_at = (each.created_at for each in revisions if each.number and each.created_at)
    return any(-FIRST_SYNC <= at - start <= _OLD_PODS_STOP_WITHIN for at in made_at)


def has_relapsed(workload: Workload, pods: Sequence[Pod], since: datetime, short: timedelta, context: Context) -> bool:
    """A pod that served has stopped by itself, soon after an outage that raised no alarm or was at most `short`."""
    last = next(_run_before(workload, pods, since, context), None)
    if last is None or not _has_stopped_serving(pods, context):
        return False
    start, end, is_blamed = last
    return (end - start <= short or not is_blamed) and is_dense(end - start, gap=since - end)


def _run_before(workload: Workload, pods: Sequence[Pod], since: datetime, context: Context) -> Iterator[EarlierOutage]:
    """Each earlier outage that counts, newest first. A gap of two hours ends the run."""
    births = (pod.metadata.creation_timestamp for pod in pods if not pod.is_terminating)
    # A rollout, a drain and a scaling replace the pods, so an outage that a pod has lived through was none of those.
    same_pod_since = min(filter(None, births), default=since) + FIRST_SYNC
    next_start, earlier = since, context.snapshot.earlier_outages.get(workload.ref, ())
    revisions = revisions_of(workload, context.snapshot) if earlier else ()
    for start, end, is_blamed in reversed(earlier):
        gap = next_start - end
        if gap > RECURS_WITHIN:
            return
        is_a_fault = is_blamed or (start > same_pod_since and is_dense(end - start, gap))
        if start < next_start and is_a_fault and not _is_for_one_of(revisions, start):
            yield EarlierOutage(start, min(end, next_start), is_blamed)
            next_start = start
