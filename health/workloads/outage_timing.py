"""When a workload lost its replicas, and whether it ever had them."""

from datetime import datetime, timedelta

from health.engine.context import Context, once_per_poll
from health.engine.troubles import Trouble
from health.nodes.kubelet_liveness import last_sign
from health.nodes.lifecycle import removal_marker
from health.objects.meta import Ref
from health.objects.owner import Owner
from health.objects.pod import Pod
from health.objects.workloads import Deployment, ReplicaSet, Workload
from health.pods.displacement import alarms_on
from health.pods.evictions import Eviction
from health.pods.status import on_silent_node, readiness_changed_at, server_time
from health.pods.terminations import deletion_requested_at
from health.text.parts import NOTHING, Text
from health.text.saying import say
from health.util import lazy_re as re

# The default of old API versions, which stays in Deployments made through them.
NO_DEADLINE = 2**31 - 1
# How long a controller may take to act on a new workload.
FIRST_SYNC = timedelta(seconds=30)
_BACK_OFF = re.compile(r"back-off (?:(\d{1,2})m)?(\d{1,3})s restarting", re.IGNORECASE)
_FIRST_BACK_OFF = timedelta(seconds=10)
_BRIEF_RUN = timedelta(minutes=1)
# A brief run, and the longest back-off.
_LONGEST_TRY = timedelta(minutes=6)


def unavailable_since(workload: Workload) -> datetime | None:
    available = workload.condition("Available")
    return available.last_transition_time if available and not available.is_true else None


def lost_readiness_at(pod: Pod, context: Context) -> datetime | None:
    """None for a pod that has never been Ready, whose condition dates from before its containers."""
    changed = readiness_changed_at(pod, context)
    if pod.is_ready or changed is None:
        return None
    starts = [status.running_since for status in pod.status.container_statuses]
    # A run that never started is dated 1970.
    runs = [status.last_run for status in pod.status.container_statuses]
    starts += [run.started_at for run in runs if run and run.started_at and run.started_at.timestamp() > 0]
    ran_before = any(start and start < changed for start in (server_time(pod, start, context) for start in starts))
    return changed if ran_before else None


def is_first_rollout(workload: Workload, pods: list[Pod], first_start: timedelta, context: Context) -> bool:
    created, progressing = workload.metadata.creation_timestamp, workload.condition("Progressing")
    has_own_deadline = isinstance(workload, Deployment) and workload.spec.progress_deadline_seconds < NO_DEADLINE
    allowed = workload.spec.progress_deadline_seconds if has_own_deadline else first_start.total_seconds()
    if created is None or (context.now - created).total_seconds() > allowed:
        return False
    if progressing and progressing.reason in ("NewReplicaSetAvailable", "ProgressDeadlineExceeded"):
        return False
    if any(pod.is_ready or lost_readiness_at(pod, context) for pod in pods):
        return False
    return not _has_replaced_its_pods(workload, created, pods, context)


def _has_replaced_its_pods(workload: Workload, created: datetime, pods: list[Pod], context: Context) -> bool:
    if not isinstance(workload, Deployment):
        births = [pod.metadata.creation_timestamp or created for pod in pods]
        return min(births, default=created) - created > FIRST_SYNC
    # The condition starts out False, so one that turned later has been True.
    lost_at = unavailable_since(workload)
    is_update = len(context.snapshot.children_of(workload.ref)) > 1
    return is_update and lost_at is not None and lost_at - created > FIRST_SYNC


def down_since(workload: Workload, pods: list[Pod], context: Context) -> datetime | None:
    # The ledger counts from a dead node's last heartbeat, which is some time before Kubernetes marks its pods.
    spell = next(reversed(context.snapshot.spells.get(workload.ref, ())), None)
    if spell and spell.end is None and spell.is_watched and not spell.available:
        return min(spell.start, _marked_down_at(workload, pods, context) or spell.start)
    return _marked_down_at(workload, pods, context)


def _marked_down_at(workload: Workload, pods: list[Pod], context: Context) -> datetime | None:
    # The condition turns when too few are available, which can be long before none is.
    degraded_at = unavailable_since(workload)
    losses = [lost_readiness_at(pod, context) for pod in pods]
    losses += [deletion_requested_at(pod) for pod in pods if pod.is_ready]
    if last_loss := max(filter(None, (degraded_at, *losses)), default=None):
        return last_loss
    # A StatefulSet has no such condition. Its newest pod replaced the last one that can have been Ready.
    return max(filter(None, (_unready_since(pod, context) for pod in pods)), default=None)


def _unready_since(pod: Pod, context: Context) -> datetime | None:
    if pod.is_ready and on_silent_node(pod, context):
        node = context.snapshot.nodes.get(pod.node)
        return (node and last_sign(node, context)) or context.now
    # After a few restarts, the run in which it was Ready is no longer in its status.
    has_restarted = pod.restarts > 0 and not pod.is_ready
    changed = readiness_changed_at(pod, context) if has_restarted else lost_readiness_at(pod, context)
    return changed or pod.metadata.creation_timestamp


def short_since(workload: Workload, down: list[Pod], missing: int, enough: int, context: Context) -> datetime | None:
    """When `enough` replicas were down at once, counting the `missing` ones that have no pod."""
    times = [moment for pod in down if (moment := pod_down_since(pod, context))]
    refused = context.found.get(Trouble.CANNOT_CREATE_PODS, workload.ref)
    if refused:
        times += [refused.since] * min(missing, enough)
    elif times:
        # An ordered StatefulSet makes no more pods while one is not Ready.
        times += [max(times)] * min(missing, enough)
    else:
        return unavailable_since(workload)
    return sorted(times)[enough - 1] if len(times) >= enough else None


def pod_down_since(pod: Pod, context: Context) -> datetime | None:
    """A crashing pod is Ready for a moment at each start, but the length of its back-off tells how long it has been."""
    created = pod.metadata.creation_timestamp
    since = _unready_since(pod, context)
    for status in pod.status.container_statuses:
        run, wait = status.last_run, _BACK_OFF.search(status.state.waiting.message) if status.state.waiting else None
        ended = server_time(pod, run.finished_at, context) if run else None
        if wait and since and ended and run and run.started_at and run.finished_at:
            # Each wait is twice the one before, so all the earlier ones add up to this one, less the first.
            waited = timedelta(minutes=int(wait[1] or 0), seconds=int(wait[2])) - _FIRST_BACK_OFF
            if run.finished_at - run.started_at < _BRIEF_RUN:
                since = min(since, max(ended - waited, created or since))
    return since


def was_never_available(workload: Workload, pods: list[Pod], context: Context) -> bool:
    """False if the data can't tell."""
    created, progressing = workload.metadata.creation_timestamp, workload.condition("Progressing")
    if created is None or (progressing and progressing.reason == "NewReplicaSetAvailable"):
        return False
    if any(pod.is_ready or lost_readiness_at(pod, context) for pod in pods):
        return False
    if lost_at := unavailable_since(workload):
        return lost_at - created <= FIRST_SYNC
    if isinstance(workload, Owner) and not (workload.resource or workload.has_replica_sets):
        # It may be older than its pods.
        return False
    changes = [readiness_changed_at(pod, context) or created for pod in pods]
    if isinstance(workload, Owner | ReplicaSet) and max(changes, default=created) - created > _BRIEF_RUN:
        # A pod whose readiness changed later on has been Ready.
        return False
    if any(_has_been_well(pod, context) for pod in pods):
        return False
    births = [birth for pod in pods if (birth := pod.metadata.creation_timestamp)]
    return bool(births) and min(births) - created <= FIRST_SYNC


def _has_been_well(pod: Pod, context: Context) -> bool:
    """For a pod that has restarted since. Without a readiness probe, it is Ready for a moment at each start."""
    created, changed = pod.metadata.creation_timestamp, readiness_changed_at(pod, context)
    is_probed = any(container.readiness_probe for container in pod.spec.containers)
    failing_for = _BRIEF_RUN if is_probed else (pod.restarts + 1) * _LONGEST_TRY
    return bool(pod.restarts and created and changed and changed - created > failing_for)


def planned_move(workload: Ref, pods: list[Pod], since: datetime, context: Context) -> Text:
    """The node that its pods were taken off on purpose, as by a drain, at the time when it went down."""
    moves = [(each.node, each.at, each.cause == "api") for each in _evictions(context).get(workload, [])]
    moves += [(pod.node, deletion_requested_at(pod) or since, False) for pod in pods if pod.is_terminating]
    for name, at, was_asked_for in sorted(moves):
        node = context.snapshot.nodes.get(name)
        is_planned = was_asked_for or (node and (node.spec.unschedulable or removal_marker(node)))
        if is_planned and abs(at - since) <= 2 * FIRST_SYNC and not alarms_on([name], context):
            return say("{node:node}", node=Ref("Node", "", name)) if name else say("their node")
    return NOTHING


@once_per_poll
def _evictions(context: Context) -> dict[Ref | None, list[Eviction]]:
    by_workload: dict[Ref | None, list[Eviction]] = {}
    for eviction in context.snapshot.ledger.entries():
        by_workload.setdefault(eviction.workload, []).append(eviction)
    return by_workload
