"""The cluster's DNS, which nearly every pod needs, and the failures that its outage explains."""

import re
from collections.abc import Iterator
from datetime import timedelta

from health.engine.commands import kubectl
from health.engine.context import Context, once_per_poll
from health.engine.rule import Verdict, facts_of
from health.engine.troubles import POD_TROUBLES, Trouble, TroubleOf
from health.findings import Finding, Severity
from health.objects.pod import Pod
from health.objects.workloads import DaemonSet, Deployment, Workload
from health.pods.events import last_event
from health.pods.shared_failures import failing_since, pods_with_findings
from health.rules.workloads.workload_unavailable.facts import OutageFacts
from health.text.parts import NOTHING
from health.text.saying import say
from health.wordings.lookups import is_failed_lookup

LOSS = say("It is the cluster's DNS: while it is down, pods can't look up Services or outside names.")
_NAMESPACES = ("kube-system", "openshift-dns")
_NAMES = re.compile(r"(.*-)?coredns(-default)?|kube-dns|dns-default")
# A failed lookup looks like none of these.
_OTHER_DETAILS = ("architecture", "port-in-use", "permission", "credentials", "wrong-port", "wrong-protocol", "errored")
# The DNS pods are marked not ready a little after they stop answering.
_NOTICED_AFTER = timedelta(seconds=30)


def is_cluster_dns(workload: Workload) -> bool:
    if workload.namespace not in _NAMESPACES:
        return False
    return workload.metadata.labels.get("k8s-app") == "kube-dns" or _NAMES.fullmatch(workload.name) is not None


def is_the_only_dns(workload: Workload, context: Context) -> bool:
    """No other one serves in its place, as after a move from kube-dns to CoreDNS."""
    return is_cluster_dns(workload) and not any(each.available for each in _servers(context) if each is not workload)


@once_per_poll
def _servers(context: Context) -> list[Workload]:
    workloads: list[Workload] = [*context.snapshot.all(Deployment).values(), *context.snapshot.all(DaemonSet).values()]
    return [each for each in workloads if is_cluster_dns(each)]


def scaled_to_zero(workload: Workload, warning_after: timedelta, context: Context) -> Verdict | None:
    """None unless it is the cluster's only DNS. Any other workload may be scaled to 0 on purpose."""
    if workload.kind != "Deployment" or not is_the_only_dns(workload, context):
        return None
    # On GKE, kube-dns is scaled down on purpose once Cloud DNS answers in its place.
    if workload.name == "kube-dns" and not any(_names_dns(pod, finding) for pod, finding in _clients(context)):
        return None
    scaled = last_event(workload, context, "ScalingReplicaSet")
    since = context.snapshot.last_seen(scaled) if scaled else None
    # If it was down before the first poll and no event says since when, only a pod's own words tie it to the DNS.
    dating = facts_of(context.earlier.get(Trouble.DOES_NOT_SERVE, workload.ref), OutageFacts).dns
    return Verdict(
        cause="no-replicas",
        detail="cluster-dns",
        severity=Severity.INFO if since and context.now - since <= warning_after else Severity.CRITICAL,
        since=since,
        summary=say("{dns:kind}, the cluster's DNS, has no replica: it is scaled to 0", dns=workload),
        evidence=[LOSS, say("It was scaled down at {at}.", at=since) if since else NOTHING],
        remedy=[
            say("Scale it up again, unless something outside the cluster now answers its pods' lookups."),
            kubectl(context, "scale", "deployment", workload.name, "--replicas=2", namespace=workload.namespace),
        ],
        workload=workload.ref,
        facts=OutageFacts(dns=dating or ("dated" if since or context.snapshot.previous_poll_at else "undated")),
    )


def explained_by_dns(finding: Finding, context: Context) -> Iterator[TroubleOf]:
    """For `Rule.explains`: failures that a failed lookup could cause, and that began after the DNS went down."""
    if not (dating := finding.facts_as(OutageFacts).dns):
        return
    for pod, symptom in _clients(context):
        is_later = failing_since(pod, symptom, context) >= finding.since - _NOTICED_AFTER
        if is_later or (dating == "undated" and _names_dns(pod, symptom)):
            yield symptom.trouble_of


def _clients(context: Context) -> Iterator[tuple[Pod, Finding]]:
    """Failing pods whose own program ran. Pulls and mounts use the node's resolver, as do pods on its network."""
    servers = {each.ref for each in _servers(context)}
    for pod, finding in pods_with_findings(context, *POD_TROUBLES):
        if pod.spec.host_network or finding.detail in _OTHER_DETAILS or context.snapshot.top_owner(pod) in servers:
            continue
        is_initializing = finding.trouble is Trouble.PENDING and any(
            status.state.running for status in pod.all_statuses
        )
        if finding.trouble is Trouble.PROBE_FAILS or finding.cause == "crash-loop" or is_initializing:
            yield pod, finding


def _names_dns(pod: Pod, finding: Finding) -> bool:
    outputs = [status.last_run.output for status in pod.all_statuses if status.last_run]
    return finding.detail == "dns" or any(map(is_failed_lookup, outputs))
