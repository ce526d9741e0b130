"""How far a workload's controller has come with its present template."""

from datetime import timedelta
from typing import NamedTuple

from health.engine.context import Context
from health.objects.workloads import DaemonSet, Deployment, Job, StatefulSet, Workload
from health.text.words import count_of
from health.workloads.differences import differences
from health.workloads.job_runs import completion_of, failure_of, true_condition
from health.workloads.owners import replicas_of
from health.workloads.revisions import Revision
from health.workloads.rollouts import Rollout, rollout_of

REVISION_KINDS = {"Deployment": "ReplicaSet", "StatefulSet": "ControllerRevision", "DaemonSet": "ControllerRevision"}
# How long a pod, or something that it needs, may take to start.
STARTING = timedelta(minutes=5)


class Progress(NamedTuple):
    words: str
    is_done: bool = False
    # Kubernetes itself has given up on it.
    has_failed: bool = False
    # None for a Job, and until the controller has made the revision.
    rollout: Rollout | None = None

    @property
    def revision(self) -> Revision | None:
        return (self.rollout.waiting or self.rollout.new) if self.rollout else None


def progress_of(workload: Workload, context: Context) -> Progress:
    if isinstance(workload, Job):
        return _of_job(workload)
    if workload.status.observed_generation < workload.metadata.generation:
        return Progress("its controller has not taken up the change")
    progress = Progress("", rollout=_current_rollout(workload, context))
    wanted = _to_update(workload)
    pods = [pod for pod in replicas_of(workload, context) if not (pod.is_finished or pod.is_terminating)]
    if isinstance(workload, DaemonSet) and not workload.desired and _has_lost_its_nodes(progress.rollout, context):
        return progress._replace(words="its new placement suits no node, so all of its pods go", has_failed=True)
    new = progress.revision.pods if progress.revision else ()
    words = f"{sum(pod.is_ready for pod in new):,} of {count_of(wanted, 'new pod')} Ready"
    words += f", {len(pods) - len(new):,} old" if len(pods) > len(new) else ""
    words += f"; its partition holds back {workload.desired - wanted:,}" if wanted < workload.desired else ""
    is_complete = workload.updated >= wanted and workload.available >= workload.desired >= workload.status.replicas
    is_known = progress.revision or not (pods and context.snapshot.knows(REVISION_KINDS[workload.kind]))
    if is_complete and is_known and len(pods) >= workload.desired and all(pod.is_ready for pod in pods):
        return progress._replace(words=words if workload.desired else _why_it_has_none(workload), is_done=True)
    if not is_complete and _is_past_its_deadline(workload, progress.revision, context):
        deadline = workload.spec.progress_deadline_seconds
        return progress._replace(words=f"{words}; past its progress deadline of {deadline} s", has_failed=True)
    if workload.updated < wanted and workload.spec.paused:
        words += "; it is paused"
    elif workload.updated < wanted and workload.spec.update_strategy.type == "OnDelete":
        words += "; its strategy is OnDelete, so old pods stay until someone deletes them"
    return progress._replace(words=words)


def _of_job(job: Job) -> Progress:
    if failure := failure_of(job):
        return Progress(f"it has given up ({failure.reason})", has_failed=True)
    if completion_of(job):
        return Progress("it has completed", is_done=True)
    if true_condition(job, "Suspended"):
        return Progress("it is suspended")
    failed = f", {job.status.failed:,} failed" if job.status.failed else ""
    return Progress(f"{count_of(job.status.active, 'pod')} active{failed}")


def _is_past_its_deadline(workload: Workload, revision: Revision | None, context: Context) -> bool:
    """After an undo, the condition still speaks of the revision that was undone, until a pod comes or goes."""
    condition = workload.condition("Progressing")
    if condition is None or condition.reason != "ProgressDeadlineExceeded":
        return False
    if revision is None:
        return True
    # What held it up may have been mended since.
    earliest = max(condition.last_transition_time or context.now, context.now - STARTING)
    starts = (each.running_since for pod in revision.pods for each in pod.all_statuses if not each.ready)
    return f'"{revision.name}"' in condition.message and not any(at and at > earliest for at in starts)


def _has_lost_its_nodes(rollout: Rollout | None, context: Context) -> bool:
    """Charts bring DaemonSets for nodes that a cluster doesn't have, so only one that had pods counts."""
    if not (rollout and rollout.began_at and any(change.topic == "placement" for change in rollout.changes)):
        return False
    snapshot, began = context.snapshot, rollout.began_at
    stops = (each for each in snapshot.events_with_reason("Killing") if (each.last_seen or context.now) >= began)
    has_stopped_one = any(snapshot.top_owner_by_name(each.about) == rollout.workload.ref for each in stops)
    return has_stopped_one or bool(replicas_of(rollout.workload, context))


def _current_rollout(workload: Workload, context: Context) -> Rollout | None:
    """Revisions are read apart from their workload, or only known by their pods, so the newest may be missing."""
    rollout = rollout_of(workload, context)
    if rollout is None:
        return None
    latest = rollout.waiting or rollout.new
    if isinstance(workload, StatefulSet):
        is_current = latest.name == workload.status.update_revision
    elif isinstance(workload, Deployment) and latest.number:
        is_current = str(latest.number) == workload.metadata.annotations.revision and not _is_ahead(workload, latest)
    else:
        is_current = bool(workload.updated or not latest.pods)
    return rollout if is_current else None


def _is_ahead(deployment: Deployment, latest: Revision) -> bool:
    """It makes no revision of a new template while it is paused, or while Recreate stops the old pods."""
    wanted, made = deployment.spec.template, latest.template
    if deployment.updated:
        return False
    return bool((deployment.spec.paused and latest.pods) or (wanted and made and differences(made, wanted)))


def _to_update(workload: Workload) -> int:
    """A StatefulSet's partition keeps its first pods as they are."""
    return max(workload.desired - workload.spec.update_strategy.rolling_update.partition, 0)


def _why_it_has_none(workload: Workload) -> str:
    return "no node suits it, so it has no pod" if isinstance(workload, DaemonSet) else "it is scaled to zero"
