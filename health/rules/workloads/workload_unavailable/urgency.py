"""What makes a workload with no replica graver than its present outage alone: its tier, and the outages before it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from health.dependencies.cluster_dns import is_cluster_dns
from health.downtime.spells import RECURS_AT, RECURS_WITHIN
from health.engine.context import Context
from health.engine.tiers import TIER_KEY, WorkloadTier, declared_tier
from health.objects.pod import Pod
from health.objects.workloads import Workload
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say
from health.text.words import format_length

_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")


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


def recurrence_of(workload: Workload, since: datetime, steady: timedelta, context: Context) -> Recurrence:
    """Outages that are less than `steady` apart are one. A run of them ends with a gap of two hours."""
    starts, lengths, next_start = [since], [timedelta()], since
    for start, end in reversed(context.snapshot.earlier_outages.get(workload.ref, ())):
        if start >= next_start:
            continue
        gap = next_start - end
        if gap > RECURS_WITHIN:
            break
        if gap >= steady:
            starts.append(start)
            lengths.append(timedelta())
        lengths[-1] += min(end, next_start) - start
        starts[-1] = next_start = start
    if not any(late - early <= RECURS_WITHIN for late, early in zip(starts, starts[RECURS_AT - 1 :], strict=False)):
        starts, lengths = starts[:1], lengths[:1]
    before = sum(lengths, timedelta())
    why = say(
        "It keeps losing every replica: since {first} it had none for {length} in all, before this outage.",
        first=starts[-1],
        length=format_length(before.total_seconds()),
    )
    return Recurrence(before, why if before >= steady else NOTHING)
