"""When a trouble began, by times that its objects keep for as long as it lasts.

A pod's or workload's finding won't do. It remembers its first `since`, and one that is found anew after a restore
gives the latest crash. Which of them leads the incident changes as well.
"""

from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q

from health.engine.troubles import REPORTING_LAG
from health.findings import Finding, Severity
from health.objects.container import ContainerStatus
from health.objects.meta import Condition
from health.objects.pod import Pod
from store.models import Cluster, FindingVersion, PodVersion, WorkloadVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.queries.replicas import UNFINISHED

# The kubelet's waits between restarts, in seconds. Later ones are as long as the last.
_BACK_OFFS = (0, 10, 20, 40, 80, 160, 300)
_EACH_START = timedelta(seconds=10)
_FIRST_START = timedelta(minutes=2)
_BRIEF_RUN = timedelta(minutes=1)


def onset_of(lead: Finding, cluster: Cluster) -> datetime:
    """For a workload, the first of its parts that still fail. A node's `since` is its last heartbeat already."""
    if lead.is_past_event or not (lead.workload or lead.kind == Pod.kind):
        return lead.since
    subject, here = lead.workload or lead.ref, Q(CURRENT, cluster=cluster, namespace=lead.namespace)
    alarms = FindingVersion.objects.filter(here, OPEN, severity_rank__gt=Severity.INFO.rank)
    has_alarm = Exists(alarms.filter(kind=OuterRef("kind"), name=OuterRef("name")))
    its_own = Q(workload_kind=subject.kind, workload_name=subject.name) if lead.workload else Q(name=lead.name)
    pods = PodVersion.objects.filter(here, its_own, UNFINISHED, deletion_at=None).annotate(has_alarm=has_alarm)
    workloads = WorkloadVersion.objects.filter(here, key=str(subject)).annotate(has_alarm=has_alarm)
    now = (cluster.progress_at or cluster.watched_since) + timedelta(seconds=cluster.clock_offset_seconds)
    onsets = [(_of_pod(row.object, now), row.has_alarm) for row in pods.filter(Q(ready=False) | Q(has_alarm=True))]
    onsets += [(_false_since(row.object.condition("Available")), row.has_alarm) for row in workloads]
    # What has long been down with no alarm would give every outage of the workload the same time.
    counted = (at for at, is_alarm in onsets if at and (is_alarm or at >= lead.since - REPORTING_LAG))
    return min(counted, default=lead.since)


def _of_pod(pod: Pod, now: datetime) -> datetime | None:
    created, ready = pod.metadata.creation_timestamp, pod.condition("Ready")
    # Without a readiness probe, a crashing pod is Ready for a moment at each start.
    if ready is None or (created and any(_has_always_crashed(status, created, now) for status in pod.all_statuses)):
        return created
    return _false_since(ready)


def _has_always_crashed(status: ContainerStatus, created: datetime, now: datetime) -> bool:
    """Its restarts, and the waits between them, account for its whole life. So it has had no time to be well."""
    run, restarts = status.last_run, status.restart_count
    if not (run and run.finished_at):
        return False
    # A run that never started is dated 1970.
    lasted = run.finished_at - run.started_at if run.started_at and run.started_at >= created else timedelta()
    busy = _FIRST_START + (restarts + 1) * (lasted + _EACH_START)
    return lasted < _BRIEF_RUN and _waits_for(restarts - 2) <= now - created <= _waits_for(restarts + 1) + busy


def _waits_for(restarts: int) -> timedelta:
    return timedelta(seconds=sum(_BACK_OFFS[: max(restarts, 0)]) + max(restarts - len(_BACK_OFFS), 0) * _BACK_OFFS[-1])


def _false_since(condition: Condition | None) -> datetime | None:
    return condition.last_transition_time if condition and not condition.is_true else None
