"""Recognise an eviction from what it leaves on a pod or in an event."""

from datetime import datetime

from health.objects.event import Event
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.evictions import SAME_EVICTION, Eviction
from health.state.snapshot import Snapshot
from health.text.words import one_line

DELETING_DISRUPTIONS = {
    "EvictionByEvictionAPI": "api",
    "DeletionByTaintManager": "taint",
    "PreemptionByScheduler": "preemption",
    "PreemptionByKubeScheduler": "preemption",
    "DeletionByPodGC": "pod-gc",
}
ADMISSION_REASONS = frozenset(
    {
        "UnexpectedAdmissionError",
        "NodeShutdown",
        "NodeAffinity",
        "NodePorts",
        "TopologyAffinityError",
        "SysctlForbidden",
        "SMTAlignmentError",
        "AppArmor",
        "PodOSNotSupported",
        "PodOSSelectorNodeLabelDoesNotMatch",
        "VolumeAttachmentLimitExceeded",
    }
)
EVICTION_API_CALLERS = frozenset({"ScaleDown", "EvictedByVPA", "Descheduled"})
# Their events come before the attempt, which a budget or a later change can still stop.
ANNOUNCED_CAUSES = ("api", "taint")


def eviction_of_pod(pod: Pod, snapshot: Snapshot, now: datetime, *, gone: bool = False) -> Eviction | None:
    reason, message = pod.status.reason, pod.status.message
    cause = _kubelet_cause(reason, message) if reason else None
    at = None
    disruption = pod.condition("DisruptionTarget")
    if disruption and disruption.is_true:
        if disruption.reason == "TerminationByKubelet":
            if cause is None:
                reason, message = disruption.reason, disruption.message
                cause = _cause_in(message)
            at = disruption.last_transition_time and snapshot.server_time(pod.node, disruption.last_transition_time)
        # The condition is set just before the deletion, which can still fail.
        elif cause is None and (gone or pod.is_terminating):
            reason, message, at = disruption.reason, disruption.message, disruption.last_transition_time
            cause = DELETING_DISRUPTIONS.get(reason)
    if cause is None:
        return None
    return _entry(pod.ref, pod, snapshot, cause, at or _stopped_at(pod, snapshot) or now, reason, message)


def eviction_of_event(event: Event, pod: Pod | None, snapshot: Snapshot, now: datetime) -> Eviction | None:
    """`pod` is the latest known pod with the event's name, which may be a successor."""
    cause = _event_cause(event) if event.involved_object.kind == "Pod" else None
    if cause is None:
        return None
    at = snapshot.last_seen(event) or now
    uid = event.involved_object.uid
    if pod and not _is_about(event, pod, at):
        pod = None
    if cause in ANNOUNCED_CAUSES and pod and not pod.is_terminating and snapshot.pods.get(pod.key) is pod:
        return None
    node = event.reporting_node or (event.message.rpartition(" on node ")[2] if " on node " in event.message else "")
    return _entry(event.about, pod, snapshot, cause, at, event.reason, event.message, uid, node)


def announced_eviction_of(pod: Pod, snapshot: Snapshot, now: datetime) -> Eviction | None:
    """For a pod whose deletion has just begun. Before 1.26 an event from the poll before is its only trace."""
    for event in snapshot.events_about(pod):
        at, cause = snapshot.last_seen(event) or now, _event_cause(event)
        if cause in ANNOUNCED_CAUSES and now - at <= SAME_EVICTION and _is_about(event, pod, at):
            return _entry(pod.ref, pod, snapshot, cause, at, event.reason, event.message)
    return None


def _is_about(event: Event, pod: Pod, at: datetime) -> bool:
    if event.involved_object.uid and pod.uid:
        return event.involved_object.uid in (pod.uid, pod.kubelet_uid)
    created = pod.metadata.creation_timestamp
    return created is None or created < at


def _event_cause(event: Event) -> str | None:
    if event.reason == "TaintManagerEviction":
        # The same reason also says "Cancelling deletion".
        return "taint" if "Marking for deletion" in event.message else None
    if event.reason == "Preempted":
        return "preemption"
    is_karpenters = event.reason == "Evicted" and (event.type == "Normal" or event.message.startswith("Evicted pod"))
    if is_karpenters or event.reason in EVICTION_API_CALLERS or event.action == "Descheduled":
        return "api" if event.type != "Warning" else None
    return _kubelet_cause(event.reason, event.message)


def _kubelet_cause(reason: str, message: str) -> str | None:
    if reason == "Evicted":
        return _cause_in(message)
    if reason == "Preempting":
        return "preemption"
    if reason in ("Terminated", "Shutdown") and "shut" in message:
        return "node-shutdown"
    if reason.startswith("OutOf") or reason in ADMISSION_REASONS or message.startswith("Pod was rejected"):
        return "admission"
    return None


def _cause_in(message: str) -> str:
    text = message.lower()
    if "low on resource" in text:
        return "node-pressure"
    if "had condition" in text or "was rejected" in text:
        return "admission"
    if "emptydir" in text or "storage usage exceeds" in text or "storage limit" in text:
        return "storage-limit"
    if "shutdown" in text:
        return "node-shutdown"
    return "preemption" if "preempt" in text else "node-pressure"


def _stopped_at(pod: Pod, snapshot: Snapshot) -> datetime | None:
    """Old kubelets wipe an evicted pod's status; its start is then the only time left."""
    ready = pod.condition("Ready")
    times = [status.state.terminated.finished_at for status in pod.all_statuses if status.state.terminated]
    times += [ready.last_transition_time if ready else None, pod.status.start_time]
    latest = max(filter(None, times), default=None)
    return snapshot.server_time(pod.node, latest) if latest else pod.metadata.creation_timestamp


def _entry(
    ref: Ref,
    pod: Pod | None,
    snapshot: Snapshot,
    cause: str,
    at: datetime,
    reason: str,
    message: str,
    uid: str = "",
    node: str = "",
) -> Eviction:
    # The event of a static pod has another UID than its mirror.
    uid = (pod.uid if pod else "") or uid
    workload = snapshot.top_owner(pod) if pod else snapshot.top_owner_by_name(ref)
    return Eviction(
        id=uid or f"{ref.namespace}/{ref.name}@{at.isoformat()}",
        uid=uid,
        namespace=ref.namespace,
        name=ref.name,
        node=(pod.node if pod else "") or node,
        cause=cause,
        at=at,
        reason=reason,
        message=one_line(message),
        workload_kind=workload.kind if workload else "",
        workload_name=workload.name if workload else "",
        labels=pod.metadata.labels if pod else {},
    )
