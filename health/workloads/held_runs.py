"""Runs of Jobs that neither end nor fail."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from health.engine.context import Context, once_per_poll
from health.objects.container import Container
from health.objects.cron_job import CronJob
from health.objects.index import Subset
from health.objects.meta import Ref
from health.objects.pod import UNREADY_PODS, Pod
from health.objects.workloads import Job
from health.pods.status import on_silent_node, server_time
from health.util import lazy_re as re
from health.workloads.job_runs import completion_of, failure_of, jobs_of, scheduled_runs
from health.workloads.schedules import overdue_run

# Programs that only serve the container beside them, and never exit by themselves.
_SIDECAR = re.compile(
    r"sidecar|proxy(v\d)?([ :@]|$)|proxysql|envoy|daprd|vault-agent|consul-dataplane|pgbouncer|tunnel|\bdind\b"
    r"|fluent-?(bit|d)|filebeat|promtail|\blogs?-?(shipper|forwarder|collector|agent|tailer)"
    r"|(otel|opentelemetry)-collector|otc-container|(jaeger|datadog)-agent|xray-daemon|statsd"
)
_SKIPPED = 3
# A run that takes this many times as long as the longest before it is taken to hang, but none within a few minutes.
_TIMES_USUAL = 3
_SHORTEST_HANG = timedelta(minutes=10)
_PARTLY_ENDED = Subset(
    Pod,
    where=lambda pod: pod.is_run_by("Job") and any(each.state.terminated for each in pod.status.container_statuses),
    within=UNREADY_PODS,
)


class HeldPod(NamedTuple):
    ended_at: datetime
    pod: Pod
    # The containers that did the work, and those that run on.
    ended: list[str]
    sidecars: list[str]
    # The Job does not list the sidecars, so they are none of its work. Otherwise only their names say so.
    is_injected: bool


class HungRun(NamedTuple):
    job: Ref
    started_at: datetime
    # The first run that was skipped for it.
    skipped_at: datetime
    longest_before: timedelta | None


@once_per_poll
def pods_held_by_sidecars(context: Context) -> dict[Ref, list[HeldPod]]:
    """By CronJob, or by a Job that has none, oldest first. The kubelet stops a native sidecar, so it is never here."""
    held = defaultdict(list)
    for pod in context.snapshot.indexed(_PARTLY_ENDED).values():
        if (job := pod.controller) and job.kind == Job.kind and (found := _held(pod, job, context)):
            owner = context.snapshot.top_owner(pod)
            held[owner if owner and owner.kind == CronJob.kind else _starter_of(job, context)].append(found)
    return {subject: sorted(pods, key=lambda each: (each.ended_at, each.pod.name)) for subject, pods in held.items()}


def _starter_of(job: Ref, context: Context) -> Ref:
    """A dump may have CronJobs without their Jobs."""
    cron_job = context.snapshot.all(CronJob).get(job.key.rpartition("-")[0])
    return cron_job.ref if cron_job and any(each.name == job.name for each in cron_job.status.active) else job


def _held(pod: Pod, owner: Ref, context: Context) -> HeldPod | None:
    job = context.snapshot.all(Job).get(owner.key)
    listed = {each.name for each in job.spec.template.spec.containers} if job and job.spec.template else set()
    is_final = pod.spec.restart_policy == "Never"
    statuses = pod.status.container_statuses
    ends = {s.name: end for s in statuses if (end := s.state.terminated) and (is_final or not end.exit_code)}
    rest = [each.name for each in statuses if each.name not in ends]
    injected = {each.name for each in statuses if listed and each.name not in listed}
    # Where only injected containers are left, the others are the work, whatever their names.
    is_injected = injected.issuperset(rest)
    sidecars = injected | {each.name for each in statuses if not is_injected and _is_sidecar(pod.container(each.name))}
    work = sorted(ends.keys() - sidecars)
    ended_at = server_time(pod, max(filter(None, (ends[name].finished_at for name in work)), default=None), context)
    if not (rest and ended_at and sidecars.issuperset(rest)) or on_silent_node(pod, context):
        return None
    return HeldPod(ended_at, pod, work, sorted(rest), is_injected)


def _is_sidecar(container: Container) -> bool:
    return _SIDECAR.search(f"{container.name} {container.image.rpartition('/')[2]}") is not None


def hung_run(cron_job: CronJob, unknown_patience: timedelta, context: Context) -> HungRun | None:
    """Of one that forbids overlap. Many are due far more often than a run takes, so skipped runs alone say nothing."""
    ref = Ref(Job.kind, cron_job.namespace, cron_job.status.active[0].name)
    job = context.snapshot.all(Job).get(ref.key)
    started = (job.metadata.creation_timestamp if job else None) or cron_job.status.last_schedule_time
    is_over = (completion_of(job) or failure_of(job)) if job else context.snapshot.knows(Job.kind)
    if started is None or is_over:
        return None
    durations = [
        done.last_transition_time - each.metadata.creation_timestamp
        for each in jobs_of(cron_job.ref, context)
        if (done := completion_of(each)) and done.last_transition_time and each.metadata.creation_timestamp
    ]
    longest = max(durations, default=None)
    allowed = timedelta(seconds=min((job.spec.active_deadline_seconds if job else None) or 0, 10**9))
    patience = unknown_patience if longest is None else max(_TIMES_USUAL * longest, _SHORTEST_HANG)
    # Its owner has said how long it may take, and Kubernetes ends it then.
    if context.now - started <= max(patience, allowed):
        return None
    spec, past, times = cron_job.spec, scheduled_runs(cron_job, context), [started]
    for _ in range(_SKIPPED):
        if not (due := overdue_run(spec.schedule, spec.time_zone, past, after=times[-1], before=context.now)):
            return None
        times.append(max(due))
    return HungRun(ref, started, times[1], longest)
