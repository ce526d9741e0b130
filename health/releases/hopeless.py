"""Whether a finding on a release will last until someone acts. docs/ci.md has the same as a table."""

from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta

from health.dependencies.calls import UNANSWERED
from health.dependencies.cluster_dns import dns_serving
from health.dependencies.serving import Serving, serving_at
from health.engine.context import Context
from health.engine.grouping import roots_of
from health.engine.troubles import Trouble
from health.findings import Finding
from health.objects.kinds import SPECS
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.service import Service
from health.objects.workloads import Job, Workload
from health.pods.candidates import pod_in
from health.pods.scale_ups import autoscalers_word, has_only_fixed_machines, is_in_a_cloud
from health.releases.progress import STARTING
from health.releases.quota_room import stays_over_quota
from health.wordings.pull_errors import read_pull_error
from health.workloads.job_runs import completion_of, failure_of
from health.workloads.pod_findings import findings_on
from health.workloads.rollouts import Rollout, is_crowded_out, volume_holder

# The kubelet's back-off puts the second restart about 10 s after the first crash, and the fourth about 70 s after.
_RESTARTS, _RESTARTS_WHILE_CALLING = 2, 4
# For an error that may be a blip.
_A_WHILE = timedelta(minutes=1)
# For an autoscaler to answer. They look for pending pods every 10 s. In a known cloud one is likely, and may be slow.
_SHORT_TURN, _TURN, _TURN_IN_A_CLOUD = timedelta(seconds=4), timedelta(seconds=15), timedelta(minutes=1)
# A pod's own limit has had so many evicted within this time.
_EVICTIONS, _EVICTED_WITHIN = 2, timedelta(minutes=10)
# A node can come back or be replaced, a webhook restarted, and a terminating pod gone, all with no one's help.
_PASSING = {
    *(Trouble.KUBELET_AWAY, Trouble.MARKED_AS_OFF, Trouble.SHORT_OF_RESOURCES, Trouble.UNSTABLE),
    *(Trouble.BREAKS_ITS_PODS, Trouble.BLOCKS_REQUESTS, Trouble.SURPLUS, Trouble.LINGERING),
}
_WRONG_IMAGE = ("not-found", "denied", "architecture", "short-name", "not-injected")
_WRONG_REGISTRY = ("registry-dns", "tls")


def is_hopeless(finding: Finding, rollout: Rollout | None, context: Context, callers: Collection[Ref] = ()) -> bool:
    """`rollout` is None where there is none to compare with, as for a Job. `callers` are waiting for this one."""
    roots = roots_of(finding, context.found.by_id)
    own_roots = [] if finding.facts.blames else roots
    if any(each.trouble in _PASSING for each in own_roots):
        return False
    # It is often being made just then, as by an operator, so these rules wait a minute before they alarm.
    if lacked := next((each for each in own_roots if each.trouble in (Trouble.MISSING, Trouble.UNBOUND)), None):
        if (
            finding.trouble is Trouble.CANNOT_CREATE_PODS
            and lacked.kind in SPECS
            and context.snapshot.knows(lacked.kind)
        ):
            return context.snapshot.get(lacked.ref) is None
        return lacked.severity.is_alarm and lacked.cause != "provisioning"
    if finding.trouble is Trouble.CANNOT_CREATE_PODS:
        return _stays_refused(finding, context)
    if finding.trouble is Trouble.BAD_ROLLOUT:
        return rollout is not None and any(
            volume_holder(pod, rollout, context) or is_crowded_out(pod, rollout, context) for pod in rollout.new.pods
        )
    if finding.trouble is Trouble.EVICTED:
        return _keeps_being_evicted(finding, context)
    pod = context.snapshot.get(finding.ref)
    if not (isinstance(pod, Pod) and finding.severity.is_alarm):
        return False
    if finding.trouble is Trouble.PENDING:
        return _fits_nowhere(finding, pod, context) and _may_have_brought(finding, rollout)
    if finding.cause == "image-pull":
        return _is_wrong_image(finding, rollout, context)
    if finding.cause == "readiness":
        return _can_never_pass(finding, rollout)
    if finding.cause in ("image-decryption", "memory-limit-too-low", "start-error"):
        return finding.cause != "start-error" or finding.detail is not None or _has_lasted(finding, context)
    is_crash = finding.trouble in (Trouble.CONTAINER_FAILS, Trouble.PROBE_FAILS)
    return is_crash and _keeps_crashing(finding, pod, roots, context, callers)


def job_it_may_need(finding: Finding, jobs: Iterable[Job], context: Context) -> Job | None:
    """A program crashes until the release's migration is through, and no error of its own need name that."""
    pod = pod_in(finding, context.snapshot) if finding.facts.program else None
    runs = (each.last_run for each in (pod.all_statuses if pod else ()) if each.name == finding.facts.program)
    began = next((run.started_at for run in runs if run), None)
    if began is None:
        return None

    def came_too_late(job: Job) -> bool:
        if completion := completion_of(job):
            return began <= (completion.last_transition_time or began)
        return not failure_of(job) and context.now - (job.metadata.creation_timestamp or context.now) < STARTING

    return next(filter(came_too_late, jobs), None)


def _keeps_being_evicted(finding: Finding, context: Context) -> bool:
    alike = (each for each in context.found.all(Trouble.EVICTED) if each.workload == finding.workload)
    lately = [each for each in alike if each.cause == "storage-limit" and context.now - each.since < _EVICTED_WITHIN]
    return finding in lately and len(lately) >= _EVICTIONS


def _has_lasted(finding: Finding, context: Context) -> bool:
    return context.now - finding.since >= _A_WHILE


def _may_have_brought(finding: Finding, rollout: Rollout | None) -> bool:
    """If the revision before did without this fault, and nothing changed that bears on it, it may go as it came."""
    return rollout is None or rollout.before is None or rollout.could_cause(finding)


def _is_wrong_image(finding: Finding, rollout: Rollout | None, context: Context) -> bool:
    if finding.detail in _WRONG_REGISTRY:
        return _has_lasted(finding, context) and _may_have_brought(finding, rollout)
    error = read_pull_error(finding.facts.message)
    # Such as an invalid name, which has no detail of its own.
    is_refused_by_the_kubelet = finding.detail is None and error.reading is not None and not error.is_local
    return finding.detail in _WRONG_IMAGE or is_refused_by_the_kubelet


def _can_never_pass(finding: Finding, rollout: Rollout | None) -> bool:
    """A port that isn't declared may still be opened late, so it counts only if the release has changed it."""
    if finding.detail == "wrong-port":
        return rollout is not None and any(change.topic in ("probe", "ports") for change in rollout.changes)
    return finding.detail in ("wrong-protocol", "errored")


def _keeps_crashing(
    finding: Finding, pod: Pod, roots: Sequence[Finding], context: Context, callers: Collection[Ref]
) -> bool:
    status = next((each for each in pod.all_statuses if each.name == finding.facts.container), None)
    # A container that a probe kills is running again at once.
    is_up = finding.facts.up_since or (status and status.state.running and finding.trouble is Trouble.CONTAINER_FAILS)
    if status is None or is_up or status.restart_count < _RESTARTS:
        return False
    has_tried_long = status.restart_count >= _RESTARTS_WHILE_CALLING
    if (blamed := finding.facts.blames) is None:
        return has_tried_long or finding.detail not in UNANSWERED
    dns = dns_serving(context)
    serving = dns if dns and blamed in dns.workloads else serving_at(blamed, context)
    is_still_in_the_way = any(each.ref == blamed and each.severity.is_alarm for each in roots)
    if serving is None or serving.ready:
        return is_still_in_the_way and (has_tried_long or blamed.kind != Service.kind)
    if not serving.pods:
        workloads = (context.snapshot.get(ref) for ref in serving.workloads)
        return has_tried_long or any(isinstance(each, Workload) and not each.desired for each in workloads)
    return not _is_starting(serving, context, {*callers, finding.ref})


def _is_starting(serving: Serving, context: Context, callers: Collection[Ref]) -> bool:
    for pod in serving.pods:
        began = max(filter(None, (pod.metadata.creation_timestamp, serving.since)), default=context.now)
        if context.now - began < STARTING and pod.ref not in callers and not pod.is_finished:
            findings = findings_on([pod], context)
            if not (findings and is_hopeless(findings[0], None, context, callers)):
                return True
    return False


def _fits_nowhere(finding: Finding, pod: Pod, context: Context) -> bool:
    """A cordon is lifted, and the pod that it must run beside may be on its way."""
    if not finding.facts.is_lasting or finding.detail in ("cordoned", "pod-affinity"):
        return False
    if autoscalers_word(pod, context):
        return True
    turn = _TURN_IN_A_CLOUD if is_in_a_cloud(context) else _SHORT_TURN if has_only_fixed_machines(context) else _TURN
    return context.now - finding.since >= turn


def _stays_refused(finding: Finding, context: Context) -> bool:
    if finding.cause == "quota":
        return stays_over_quota(finding.ref, context)
    return finding.cause != "other" or _has_lasted(finding, context)
