"""What is behind the Service of a webhook or an aggregated API."""

import re

from health.engine.context import Context
from health.engine.troubles import Trouble, TroubleOf
from health.objects.api_service import APIService
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.service import Service
from health.objects.workloads import Workload
from health.pods.memo import once_per
from health.pods.status import on_silent_node
from health.workloads.long_running import long_running
from health.workloads.pod_findings import findings_on, pods_of
from health.workloads.selector_misses import idle_workloads

_USUAL_SERVERS = {
    "metrics.k8s.io": r"(^|-)metrics-server(-v[\d.]+)?$",
    "custom.metrics.k8s.io": r"prometheus-adapter$",
    "external.metrics.k8s.io": r"^keda-.*metrics-apiserver$",
}


def behind(named: Ref, context: Context) -> tuple[list[Pod], list[Workload]] | None:
    """The Service's pods, and its workloads that have no available pod. None if they are not known."""
    snapshot = context.snapshot
    if service := snapshot.all(Service).get(named.key):
        if not (service.spec.selector and snapshot.knows("Pod")):
            return None
        pods = list(snapshot.service_index.selected(service.namespace, service.spec.selector))
        return pods, idle_workloads(service, context)
    # Without Services, a Deployment of the same name is the best guide.
    pods = [pod for pod in pods_of(named._replace(kind="Deployment"), context) if not pod.is_finished]
    return (pods, []) if pods else None


def is_well(pod: Pod, context: Context) -> bool:
    """A crash-looping pod is Ready for a moment after each restart."""
    is_failing = any(each.severity.is_alarm for each in findings_on([pod], context))
    return pod.is_ready and not (pod.is_terminating or is_failing or on_silent_node(pod, context))


@once_per()
def outages_behind(api_group: str, context: Context) -> list[TroubleOf]:
    """Suspects, by their usual names, where no APIService tells who serves the group. Few dumps have APIServices."""
    snapshot, name = context.snapshot, _USUAL_SERVERS.get(api_group)
    if not name or snapshot.knows(APIService.kind):
        return []
    return [(Trouble.DOES_NOT_SERVE, each.ref) for each in long_running(context) if re.search(name, each.name)]
