"""Which workloads can't create their pods now, from their conditions and `FailedCreate` events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, NamedTuple

from health.engine.context import Context, once_per_poll
from health.engine.thresholds import Thresholds
from health.findings import Severity
from health.objects.cron_job import CronJob
from health.objects.event import Event
from health.objects.index import Subset
from health.objects.meta import Condition, KubeObject, Ref
from health.objects.pod import Pod
from health.objects.workloads import DaemonSet, Deployment, Job, ReplicaSet, Workload
from health.pods.events import latest_event
from health.text.parts import NOTHING, Text
from health.text.saying import listed, say
from health.text.words import count_of
from health.wordings.refusals import Reason, reason_in
from health.workloads.job_runs import true_condition

RETRY = say("The controller retries by itself, but up to 17 minutes apart.")
_CONTROLLERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob")
# A controller's longest back-off is 1,000 s, and repeated events are written only every five minutes.
_LONGEST_PAUSE = timedelta(minutes=25)
_SHORTEST_PAUSE = timedelta(seconds=30)
_HARMLESS = ("because it is being terminated", "already exists")
_JOB_IS_IDLE = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet", "Suspended")


class RefusalThresholds(Thresholds, frozen=True):
    """For the rules about faults that last until someone acts."""

    warning_after: Annotated[timedelta, "How long it may last before a warning."] = timedelta(minutes=1)

    def severity(self, subject: Ref, since: datetime, context: Context) -> Severity:
        """An alarm is never lowered, although `since` moves forward when the first workload to be held up goes."""
        earlier = context.earlier.get(self.rule, subject)
        is_alarm = (earlier and earlier.severity.is_alarm) or context.now - since > self.warning_after
        return Severity.WARNING if is_alarm else Severity.INFO


class PodsRefusedThresholds(RefusalThresholds, frozen=True):
    rule: ClassVar[str] = "pods-refused"


class Refusal(NamedTuple):
    # The workload that people know, such as the Deployment of a ReplicaSet.
    ref: Ref
    since: datetime
    reason: Reason


@once_per_poll
def refusals(context: Context) -> dict[Ref, Refusal]:
    events = defaultdict(list)
    for event in context.snapshot.events_with_reason("FailedCreate"):
        if event.about.kind in _CONTROLLERS:
            events[event.about].append(event)
    found: dict[Ref, Refusal] = {}
    for refusal in (*_in_conditions(events, context), *_in_events(events, context)):
        if not any(words in refusal.reason.said for words in _HARMLESS):
            first = found.get(refusal.ref, refusal)
            found[refusal.ref] = first._replace(since=min(first.since, refusal.since))
    return found


@once_per_poll
def refusals_by_culprit(context: Context) -> dict[Ref, list[Refusal]]:
    """By the quota, webhook or missing object that is behind them. The oldest comes first."""
    by_culprit = defaultdict(list)
    for refusal in sorted(refusals(context).values(), key=lambda each: (each.since, each.ref)):
        if refusal.reason.culprit:
            by_culprit[refusal.reason.culprit].append(refusal)
    return dict(by_culprit)


def workloads_named(workloads: Sequence[Ref]) -> Text:
    if len(workloads) == 1:
        return say("{workload:kind}", workload=workloads[0])
    return say("{count} ({named})", count=count_of(len(workloads), "workload"), named=listed(workloads, 3))


def creation_refusal(workload: Workload, context: Context) -> Reason | None:
    """What its controller was told when it last failed to create a pod."""
    if failure := workload.condition("ReplicaFailure"):
        return reason_in(failure.message, workload.ref) if failure.is_true and failure.message else None
    events = [event for event in context.snapshot.events_about(workload) if event.reason.endswith("Create")]
    event = latest_event(events, context)
    return reason_in(event.message, event.about) if event and event.reason == "FailedCreate" else None


def controller_says(reason: Reason | None) -> Text:
    return say("Its controller says: {error}", error=reason.quoted()) if reason else NOTHING


def _in_conditions(events: dict[Ref, list[Event]], context: Context) -> Iterator[Refusal]:
    snapshot = context.snapshot
    replica_sets = list(snapshot.indexed(_REFUSED_REPLICA_SETS).values())
    # The newest revision is the one that a rollout waits for.
    replica_sets.sort(key=lambda each: each.metadata.creation_timestamp or context.now, reverse=True)
    for workload in (*replica_sets, *snapshot.indexed(_REFUSED_DEPLOYMENTS).values()):
        if (failure := _failure_of(workload)) and workload.desired and not workload.is_terminating:
            # The condition keeps the first error. Once that is mended, only events give the next one.
            event, since = latest_event(events.get(workload.ref, ()), context), failure.last_transition_time
            is_later = event and event.last_seen and since and event.last_seen >= since
            message = event.message if event and is_later else failure.message
            earlier = context.earlier.get(PodsRefusedThresholds.rule, _known_as(workload))
            since = since or (earlier.since if earlier else context.now)
            yield Refusal(_known_as(workload), since, reason_in(message, workload.ref))


def _failure_of(workload: Workload) -> Condition | None:
    for each in workload.status.conditions:
        if each.reason == "ReplicaSetCreateError" or (
            each.type == "ReplicaFailure" and each.is_true and each.reason != "FailedDelete"
        ):
            return each
    return None


_REFUSED_REPLICA_SETS, _REFUSED_DEPLOYMENTS = Subset(ReplicaSet, _failure_of), Subset(Deployment, _failure_of)


def _known_as(controller: KubeObject) -> Ref:
    return (controller.controller if controller.kind in ("ReplicaSet", "Job") else None) or controller.ref


def _in_events(events: dict[Ref, list[Event]], context: Context) -> Iterator[Refusal]:
    snapshot = context.snapshot
    for controller, said in events.items():
        known = snapshot.get(controller)
        if known is None and snapshot.knows(controller.kind) and controller.kind != "ReplicationController":
            continue
        subject = _known_as(known) if known else _guessed_owner(controller)
        if isinstance(known or snapshot.get(subject), ReplicaSet | Deployment):
            # It has a condition, which is cleared as soon as a pod is let in.
            continue
        births = [
            child.metadata.creation_timestamp
            for child in snapshot.children_of(controller)
            if isinstance(child, Pod | Job)
        ]
        if isinstance(known, CronJob):
            # Its Jobs may have been removed since.
            births.append(known.status.last_successful_time)
            births += [each.last_seen for each in snapshot.events_about(known) if each.reason == "SuccessfulCreate"]
        let_in = max(filter(None, (*births, known.metadata.creation_timestamp if known else None)), default=None)
        unanswered = [each for each in said if each.last_seen and (not let_in or each.last_seen > let_in)]
        event = latest_event(unanswered, context)
        if event is None or event.last_seen is None:
            continue
        since = min(each.first_seen or event.last_seen for each in unanswered)
        since = max(since, let_in or since)
        if known is None:
            # Only its retries show that it still wants the pod, and each wait is as long as all before it.
            pause = min(event.last_seen - since + _SHORTEST_PAUSE, _LONGEST_PAUSE)
            is_current = snapshot.knows("Pod") and context.now - event.last_seen <= pause
        else:
            was_open = context.earlier.get(PodsRefusedThresholds.rule, subject) is not None
            is_current = _wants_more(known, context) and (was_open or context.now - event.last_seen <= _LONGEST_PAUSE)
        if is_current:
            yield Refusal(subject, since, reason_in(event.message, controller))


def _guessed_owner(controller: Ref) -> Ref:
    """A Deployment names its ReplicaSets after itself and a hash, which has no vowels."""
    name, _, suffix = controller.name.rpartition("-")
    is_hash = len(suffix) >= 6 and set(suffix).isdisjoint("aeiou")
    return (
        Ref("Deployment", controller.namespace, name)
        if controller.kind == "ReplicaSet" and name and is_hash
        else controller
    )


def _wants_more(controller: KubeObject, context: Context) -> bool:
    if controller.is_terminating:
        return False
    if isinstance(controller, CronJob):
        return not controller.spec.suspend
    if isinstance(controller, Job):
        return not true_condition(controller, *_JOB_IS_IDLE)
    return isinstance(controller, Workload) and lacks_pods(controller, context)


def lacks_pods(workload: Workload, context: Context) -> bool:
    """Whether fewer pods exist than it wants, Ready or not."""
    # Older controllers write no status for a DaemonSet for as long as its pods are refused.
    if isinstance(workload, DaemonSet) and not workload.desired:
        return workload.status.observed_generation < workload.metadata.generation
    pods = sum(not pod.is_finished for pod in context.snapshot.pods_of(workload.ref))
    return max(pods or workload.status.replicas, workload.available) < workload.desired
