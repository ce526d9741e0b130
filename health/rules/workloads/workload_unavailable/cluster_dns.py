"""The outage of the cluster's DNS, which is one even if it is scaled to 0."""

from health.dependencies.blamers import blamers_of
from health.dependencies.cluster_dns import dns_servers, is_cluster_dns
from health.engine.commands import kubectl
from health.engine.context import Context
from health.engine.rule import Verdict
from health.findings import Severity
from health.objects.workloads import Workload
from health.pods.events import last_event
from health.text.parts import NOTHING
from health.text.saying import say

LOSS = say("It is the cluster's DNS: while it is down, pods can't look up Services or outside names.")


def is_the_only_dns(workload: Workload, context: Context) -> bool:
    """No other one serves in its place, as after a move from kube-dns to CoreDNS."""
    others = (each for each in dns_servers(context) if each is not workload)
    return is_cluster_dns(workload) and not any(each.available for each in others)


def has_a_stand_in(workload: Workload, context: Context) -> bool:
    return is_cluster_dns(workload) and not is_the_only_dns(workload, context)


def scaled_to_zero(workload: Workload, context: Context) -> Verdict | None:
    """None unless it is the cluster's only DNS. Any other workload may be scaled to 0 on purpose."""
    if workload.kind != "Deployment" or not is_the_only_dns(workload, context):
        return None
    clients = blamers_of(workload.kind, context).get(workload.ref)
    # On GKE, kube-dns is scaled down on purpose once Cloud DNS answers in its place.
    if workload.name == "kube-dns" and not clients:
        return None
    scaled = last_event(workload, context, "ScalingReplicaSet")
    since = context.snapshot.last_seen(scaled) if scaled else None
    return Verdict(
        cause="no-replicas",
        detail="cluster-dns",
        severity=Severity.CRITICAL,
        since=since,
        summary=say("{dns:kind}, the cluster's DNS, has no replica: it is scaled to 0", dns=workload),
        evidence=[LOSS, say("It was scaled down at {at}.", at=since) if since else NOTHING],
        remedy=[
            say("Scale it up again, unless something outside the cluster now answers its pods' lookups."),
            kubectl(context, "scale", "deployment", workload.name, "--replicas=2", namespace=workload.namespace),
        ],
        workload=workload.ref,
    )
