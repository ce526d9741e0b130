"""How the runs of Jobs and CronJobs ended."""

from datetime import UTC, datetime
from typing import NamedTuple

from health.engine.context import Context, once_per_poll
from health.objects.cron_job import CronJob
from health.objects.meta import Condition, Ref
from health.objects.workloads import Job
from health.util import lazy_re as re

# By the reason that the Job controller gives, in its condition and in its event.
FAILURE_CAUSES = {
    "BackoffLimitExceeded": "backoff-limit",
    "MaxFailedIndexesExceeded": "backoff-limit",
    "FailedIndexes": "backoff-limit",
    "DeadlineExceeded": "deadline",
    "PodFailurePolicy": "failure-policy",
}
# A CronJob names each Job after itself and the minute since 1970 for which it was scheduled.
_SCHEDULED_NAME = re.compile(r"(.+)-(\d{8})")


class FailedRun(NamedTuple):
    at: datetime
    job: Ref
    reason: str
    message: str


def true_condition(job: Job, *condition_types: str) -> Condition | None:
    return next((each for each in job.status.conditions if each.is_true and each.type in condition_types), None)


def failure_of(job: Job) -> FailedRun | None:
    failed = true_condition(job, "FailureTarget", "Failed")
    at = failed and (failed.last_transition_time or job.metadata.creation_timestamp)
    return FailedRun(at, job.ref, failed.reason, failed.message) if failed and at else None


def completion_of(job: Job) -> Condition | None:
    return true_condition(job, "Complete")


def jobs_of(cron_job: Ref, context: Context) -> list[Job]:
    return [child for child in context.snapshot.children_of(cron_job) if isinstance(child, Job)]


def scheduled_runs(cron_job: CronJob, context: Context) -> tuple[datetime, ...]:
    """The times for which it has started a Job, newest first."""
    last = cron_job.status.last_schedule_time
    names = [_SCHEDULED_NAME.fullmatch(job.name) for job in jobs_of(cron_job.ref, context)]
    times = {datetime.fromtimestamp(60 * int(name[2]), UTC) for name in names if name and name[1] == cron_job.name}
    return (last, *sorted((each for each in times if each < last), reverse=True)) if last else ()


def last_success(cron_job: Ref, context: Context) -> datetime | None:
    times = [done.last_transition_time for job in jobs_of(cron_job, context) if (done := completion_of(job))]
    if known := context.snapshot.all(CronJob).get(cron_job.key):
        times.append(known.status.last_successful_time)
    return max(filter(None, times), default=None)


def failures_since_success(cron_job: Ref, context: Context) -> list[FailedRun]:
    """Oldest first."""
    runs = [run for job in jobs_of(cron_job, context) if (run := failure_of(job))]
    runs += _failures_of_deleted_jobs(context).get(cron_job, [])
    succeeded = last_success(cron_job, context) if runs else None
    return sorted(run for run in runs if succeeded is None or run.at > succeeded)


def is_made_good(job: Job, context: Context) -> bool:
    """Whether it failed, and a later run of its CronJob has succeeded."""
    run, owner = failure_of(job), job.controller
    succeeded_at = last_success(owner, context) if run and owner and owner.kind == CronJob.kind else None
    return bool(run and succeeded_at and succeeded_at >= run.at)


@once_per_poll
def _failures_of_deleted_jobs(context: Context) -> dict[Ref, list[FailedRun]]:
    """A Job's events outlast it, and a CronJob names its Jobs after itself and the minute."""
    runs: dict[Ref, list[FailedRun]] = {}
    for reason in FAILURE_CAUSES:
        for event in context.snapshot.events_with_reason(reason):
            job = event.about
            name, _, minute = job.name.rpartition("-")
            if job.kind == "Job" and minute.isdecimal() and event.last_seen and not context.snapshot.get(job):
                run = FailedRun(event.last_seen, job, reason, event.message)
                runs.setdefault(Ref("CronJob", job.namespace, name), []).append(run)
    return runs
