"""When a trouble began, by times that its objects keep for as long as it lasts.

A pod's or workload's finding won't do. It remembers its first `since`, and one that is found anew after a restore
gives the latest crash. Which of them leads the incident changes as well.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q

from health.engine.troubles import REPORTING_LAG
from health.findings import Finding, Severity
from health.objects.container import ContainerStatus
from health.objects.meta import Condition, Ref
from health.objects.pod import Pod
from store.bulk import BATCH_SIZE, batches
from store.models import Cluster, FindingVersion, PodVersion, WorkloadVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.queries.dialects import cluster_for_lookups
from store.queries.replicas import UNFINISHED

# The kubelet's waits between restarts, in seconds. Later ones are as long as the last.
_BACK_OFFS = (0, 10, 20, 40, 80, 160, 300)
_EACH_START = timedelta(seconds=10)
_FIRST_START = timedelta(minutes=2)
_BRIEF_RUN = timedelta(minutes=1)


def onsets_of(leads: Iterable[Finding], cluster: Cluster) -> dict[str, datetime]:
    """By id. For a workload, the first of its parts that still fail. A node's `since` is its last heartbeat already."""
    found: dict[str, datetime] = {}
    for batch in batches(leads, BATCH_SIZE // 3):
        with_pods = [lead for lead in batch if not lead.is_past_event and (lead.workload or lead.kind == Pod.kind)]
        parts = _onsets_of_parts(with_pods, cluster) if with_pods else {}
        found |= {lead.id: lead.since for lead in batch}
        for lead in with_pods:
            # What has long been down with no alarm would give every outage of the workload the same time.
            onsets, earliest = parts.get(lead.workload or lead.ref, ()), lead.since - REPORTING_LAG
            counted = (at for at, has_alarm in onsets if at and (has_alarm or at >= earliest))
            found[lead.id] = min(counted, default=lead.since)
    return found


def _onsets_of_parts(leads: Sequence[Finding], cluster: Cluster) -> dict[Ref, list[tuple[datetime | None, bool]]]:
    """By workload and by pod, each with whether it has an alarm."""
    here, owners = Q(CURRENT, cluster=cluster), {lead.workload for lead in leads if lead.workload}
    alarms = FindingVersion.objects.filter(CURRENT, OPEN, severity_rank__gt=Severity.INFO.rank)
    its_own = {column: OuterRef(column) for column in ("kind", "namespace", "name")}
    has_alarm = Exists(alarms.alias(home=cluster_for_lookups()).filter(home=cluster.pk, **its_own))
    alone = {lead.name for lead in leads if not lead.workload}
    theirs = Q(workload_name__in={owner.name for owner in owners}) | Q(name__in=alone)
    pods = PodVersion.objects.filter(here, theirs, UNFINISHED, namespace__in={lead.namespace for lead in leads})
    pods = pods.filter(deletion_at=None).annotate(has_alarm=has_alarm)
    workloads = WorkloadVersion.objects.filter(here, key__in=[*map(str, owners)]).annotate(has_alarm=has_alarm)
    now = (cluster.progress_at or cluster.watched_since) + timedelta(seconds=cluster.clock_offset_seconds)
    found = defaultdict(list)
    for pod in pods.filter(Q(ready=False) | Q(has_alarm=True)):
        onset = (_of_pod(pod.object, now), pod.has_alarm)
        for subject in (pod.ref, Ref(pod.workload_kind, pod.namespace, pod.workload_name)):
            found[subject].append(onset)
    for workload in workloads:
        found[workload.ref].append((_false_since(workload.object.condition("Available")), workload.has_alarm))
    return found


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
