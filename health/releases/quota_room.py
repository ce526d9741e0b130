"""A rollout in a tight quota is refused at every step, and still gets there as its old pods go."""

from health.engine.context import Context
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.quota import ResourceQuota
from health.objects.workloads import Workload
from health.pods.requests import load_of
from health.releases.progress import STARTING
from health.workloads.pod_findings import findings_on
from health.workloads.quota_shortages import Shortage, as_it_stands, resource_of, shortages_in
from health.workloads.refusals import refusals

_OF_PODS = ("pods", "cpu", "memory", "ephemeral-storage")


def stays_over_quota(workload: Ref, context: Context) -> bool:
    reason = refusals(context)[workload].reason
    if not (shortages := shortages_in(reason.said)):
        # It lacks a request that the quota demands, unless the quota is so new that its use is not yet counted.
        return "status unknown" not in reason.said
    quota = context.snapshot.get(reason.culprit) if reason.culprit else None
    if isinstance(quota, ResourceQuota):
        shortages = [now for each in shortages if (now := as_it_stands(quota, each.name, each.requested))]
    pods = [
        pod for pod in context.snapshot.pods.values() if pod.namespace == workload.namespace and not pod.is_finished
    ]
    return any(_is_short(each, pods) for each in shortages) and not any(_may_free_room(pod, context) for pod in pods)


def _is_short(shortage: Shortage, pods: list[Pod]) -> bool:
    """A quota can stay charged for a pod that is gone, until it is counted again five minutes later."""
    used, resource = shortage.used, resource_of(shortage.name)
    if resource in _OF_PODS:
        load = load_of(pods)
        amounts = load.limits if shortage.name.startswith("limits.") else load.requests
        used = min(used, len(pods) if resource == "pods" else amounts.get(resource, 0))
    return used + shortage.requested > shortage.hard


def _may_free_room(pod: Pod, context: Context) -> bool:
    """It is leaving, or a Job's that may soon end, or starting, after which its rollout stops an old pod."""
    if deadline := pod.metadata.deletion_timestamp:
        return context.now < deadline
    if pod.is_ready and not pod.is_run_by("Job"):
        owner = context.snapshot.get(pod.controller) if pod.controller else None
        return isinstance(owner, Workload) and owner.status.ready_replicas > owner.available
    is_young = context.now - (pod.metadata.creation_timestamp or context.now) < STARTING
    return is_young and not any(each.severity.is_alarm for each in findings_on([pod], context))
