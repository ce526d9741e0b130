"""Which of a workload's revisions were seen to serve. Only such a one is ever offered for an undo."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from health.engine.context import Context
from health.objects.meta import Ref, object_key
from health.objects.pod import Pod
from health.objects.workloads import Workload
from health.workloads.outage_timing import FIRST_SYNC, unavailable_since
from health.workloads.pod_findings import findings_on
from health.workloads.revisions import Revision

# A controller takes a crashing pod for available between its crashes. So a revision that was replaced sooner
# than this may never have worked.
_TRUSTED_AFTER = timedelta(minutes=30)
_AT_ONCE = timedelta(seconds=5)


def healthy_pods(revision: Revision, context: Context) -> list[Pod]:
    return [pod for pod in revision.pods if pod.is_ready and not findings_on([pod], context)]


def serves(revision: Revision, context: Context) -> bool:
    return 2 * len(healthy_pods(revision, context)) > len(revision.pods)


def has_served(workload: Workload, revision: Revision, revisions: Sequence[Revision], context: Context) -> bool | None:
    """For a revision with no pods left: whether they served when they were replaced. None if nothing says."""
    if seen := context.snapshot.history.departures.get(object_key(workload.namespace, revision.name)):
        return seen.served
    is_trusted = _controller_saw_it_serve(workload, revision, revisions, context)
    return True if is_trusted and not _had_crash_loops(workload, revision, context) else None


def _had_crash_loops(workload: Workload, revision: Revision, context: Context) -> bool:
    """Events outlast a pod, and a Deployment's pods are named after their revision."""
    pods = (event.about for event in context.snapshot.events_with_reason("BackOff"))
    return any(pod.namespace == workload.namespace and pod.name.startswith(f"{revision.name}-") for pod in pods)


def _controller_saw_it_serve(
    workload: Workload, revision: Revision, revisions: Sequence[Revision], context: Context
) -> bool:
    """For when no poll saw its pods leave, as in a dump."""
    later = revisions[revisions.index(revision) + 1 :]
    if not later or revision.is_reused or later[0].is_reused or not (revision.created_at and later[0].created_at):
        return False
    replaced_at, is_first = later[0].created_at, revision.number == 1
    has_stood = replaced_at - revision.created_at > _TRUSTED_AFTER
    if revision.name == workload.status.current_revision:
        # A StatefulSet's first revision is current from the start, and any other once all of its pods were Ready.
        return _was_updated_in_turn(workload, replaced_at, context) if is_first else has_stood
    lost_at = unavailable_since(workload)
    if lost_at is None or lost_at - revision.created_at <= FIRST_SYNC or not (has_stood or is_first):
        return False
    # The Deployment was available until this revision's pods were stopped to make way for the next.
    grace = revision.template.spec.termination_grace_period_seconds if revision.template else 0
    return -FIRST_SYNC.total_seconds() <= (replaced_at - lost_at).total_seconds() <= grace + FIRST_SYNC.total_seconds()


def _was_updated_in_turn(stateful_set: Workload, replaced_at: datetime, context: Context) -> bool:
    """An ordered StatefulSet stops a pod as soon as its template changes, but only if all of its pods are Ready."""
    spec, snapshot = stateful_set.spec, context.snapshot
    if spec.pod_management_policy == "Parallel" or spec.update_strategy.type == "OnDelete":
        return False
    last_pod = Ref("Pod", stateful_set.namespace, f"{stateful_set.name}-{spec.ordinals.start + spec.replicas - 1}")
    stops = [snapshot.first_seen(event) for event in snapshot.events_with_reason("Killing") if event.about == last_pod]
    return any(at and abs(at - replaced_at) <= _AT_ONCE for at in stops)
