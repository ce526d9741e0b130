"""Whether the scheduler and the controller manager still do their work."""

from datetime import datetime, timedelta

from health.engine.context import Context, once_per_poll
from health.nodes.leases import Heartbeat, heartbeat_of
from health.objects.control_plane import LeaderLease
from health.objects.index import Subset
from health.objects.pod import PENDING_PODS, Pod

_SCHEDULER = "default-scheduler"
_API_SERVERS = ("apiserver-", "kube-apiserver-")
_ANSWERS = ("FailedScheduling", "Scheduled", "Pulling", "Started")
_SUSPICIOUSLY_OLD = timedelta(hours=1)
_JUST_RENEWED = timedelta(minutes=1)
# Pods that were made together may be in the scheduler's queue together.
_QUEUED = timedelta(seconds=10)


def stale_lease(name: str, limit: timedelta, context: Context) -> datetime | None:
    """The last renewal of this leader Lease, if that is more than `limit` behind the nodes' Leases."""
    snapshot, beat = context.snapshot, _last_renewal(name, context)
    if beat is None or context.now - beat.at <= limit:
        return None
    servers = [heartbeat_of(each) for each in snapshot.all(LeaderLease).values() if each.name.startswith(_API_SERVERS)]
    # The earliest of these counts, as a node's clock may run ahead, or a dump's files be from different times.
    newest = [max([b.at for b in beats if b], default=None) for beats in (snapshot.heartbeats.values(), servers)]
    if not any(newest) or min(filter(None, (*newest, context.now))) - beat.at <= limit:
        return None
    is_old = context.now - beat.at > _SUSPICIOUSLY_OLD
    return None if is_old and _has_worked_since(name, beat.at + _SUSPICIOUSLY_OLD / 2, context) else beat.at


def is_scheduler_renewing(context: Context) -> bool:
    """False also if its Lease is not known."""
    beat = _last_renewal("kube-scheduler", context)
    return beat is not None and context.now - beat.at <= _JUST_RENEWED


def _last_renewal(name: str, context: Context) -> Heartbeat | None:
    snapshot = context.snapshot
    lease = snapshot.all(LeaderLease).get(f"kube-system/{name}") if snapshot.knows(LeaderLease.kind) else None
    return heartbeat_of(lease) if lease else None


def _has_worked_since(name: str, moment: datetime, context: Context) -> bool:
    """Where leader election has been turned off, as in a k3s with one server, the Lease is only left over."""
    for pod in context.snapshot.pods.values():
        is_new = (pod.metadata.creation_timestamp or moment) > moment and not pod.is_mirror
        if is_new and (
            _is_for_the_scheduler(pod) and pod.node if name == "kube-scheduler" else pod.is_run_by("ReplicaSet")
        ):
            return True
    return False


def _is_for_the_scheduler(pod: Pod) -> bool:
    return pod.spec.scheduler_name == _SCHEDULER and not pod.spec.scheduling_gates and not pod.is_mirror


def _has_no_answer(pod: Pod) -> bool:
    is_answered = pod.node or pod.condition("PodScheduled") or pod.status.nominated_node_name
    return not is_answered and _is_for_the_scheduler(pod)


_UNANSWERED = Subset(Pod, where=_has_no_answer, within=PENDING_PODS)


@once_per_poll
def unseen_pods(context: Context) -> list[Pod]:
    """Those that wait for the default scheduler, and have no answer from it."""
    return [
        pod
        for pod in context.snapshot.indexed(_UNANSWERED).values()
        # In a bundle, the events can be newer than the pods.
        if not any(event.reason in _ANSWERS for event in context.snapshot.events_about(pod))
    ]


def ignoring_pods_since(context: Context) -> datetime | None:
    """Since when pods have waited while the scheduler has answered none."""
    plain = [pod for pod in unseen_pods(context) if not _may_get_no_answer(pod)]
    # A scheduler can hang and still renew its Lease. But if only one workload waits, it is likelier to be held back.
    if is_scheduler_renewing(context) and len({context.snapshot.top_owner(pod) or pod.ref for pod in plain}) < 2:
        return None
    births = [birth for pod in plain if (birth := pod.metadata.creation_timestamp)]
    if not births:
        return None
    answered = _last_answer(context)
    if answered is None:
        return min(births)
    # If it has answered pods that came after all of these, it works, and something else holds them.
    return max(min(births), answered) if max(births) + _QUEUED >= answered else None


def _may_get_no_answer(pod: Pod) -> bool:
    """A working scheduler says nothing while a pod's volume or device is being made, or its group is incomplete."""
    has_claim = any(volume.persistent_volume_claim or volume.ephemeral for volume in pod.spec.volumes)
    return has_claim or bool(pod.spec.resource_claims or pod.scheduling_group)


def _last_answer(context: Context) -> datetime | None:
    snapshot = context.snapshot
    events = [*snapshot.events_with_reason("Scheduled"), *snapshot.events_with_reason("FailedScheduling")]
    times = [event.last_seen for event in events if event.reporter == _SCHEDULER]
    for pod in snapshot.pods_on("") if events else snapshot.pods.values():
        if _is_for_the_scheduler(pod) and (answer := pod.condition("PodScheduled")):
            times.append(answer.last_transition_time)
    return max(filter(None, times), default=None)
