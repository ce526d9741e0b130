"""The cluster's DNS, which nearly every pod needs, and the failures that its outage explains."""

from health.dependencies.blame import Blame, certainty_if
from health.dependencies.complaints import NOTICED_AFTER, Complaint
from health.dependencies.serving import Serving, serving_from
from health.dependencies.stopped_services import NO_ROLLBACK, once_it_is_back
from health.engine.context import Context, once_per_poll
from health.objects.workloads import DaemonSet, Deployment, Workload
from health.text.saying import say
from health.util import lazy_re as re
from health.wordings.crash_texts import is_an_answer
from health.workloads.pod_findings import pods_of

_NAMESPACES = ("kube-system", "openshift-dns")
_NAMES = re.compile(r"(.*-)?coredns(-default)?|kube-dns|dns-default")


def is_cluster_dns(workload: Workload) -> bool:
    if workload.namespace not in _NAMESPACES:
        return False
    return workload.metadata.labels.get("k8s-app") == "kube-dns" or _NAMES.fullmatch(workload.name) is not None


@once_per_poll
def dns_servers(context: Context) -> list[Workload]:
    workloads: list[Workload] = [*context.snapshot.all(Deployment).values(), *context.snapshot.all(DaemonSet).values()]
    return [each for each in workloads if is_cluster_dns(each)]


@once_per_poll
def dns_serving(context: Context) -> Serving | None:
    """None if it is not known, as in a dump that lacks its pods."""
    servers = dns_servers(context)
    pods = [pod for each in servers for pod in pods_of(each.ref, context) if not pod.is_finished]
    is_known = pods or (servers and not any(each.available for each in servers))
    return serving_from(pods, [] if pods else servers, context) if is_known else None


def could_be_a_lookup(complaint: Complaint) -> bool:
    """An error with an IP address or a refusal shows that the lookup worked. A node's network has its own DNS."""
    crash = complaint.crash
    if complaint.pod.spec.host_network and not (crash and crash.detail == "dns"):
        return False
    if crash is None:
        return complaint.is_silent
    has_resolved = any(each.is_ip or each.is_loopback for each in crash.addresses) or is_an_answer(crash.line)
    is_vague = not has_resolved and "refused" not in crash.line.lower()
    return crash.detail == "dns" or (crash.detail == "dependency" and is_vague)


def stopped_dns(complaint: Complaint) -> Blame | None:
    serving = dns_serving(complaint.context)
    if serving is None or complaint.workload in serving.workloads:
        return None
    dns, since = serving.workloads[0], serving.since
    is_named = complaint.crash is not None and complaint.crash.detail == "dns"
    if serving.ready:
        if not (complaint.has_blamed(dns) and since and complaint.failed_at <= since + NOTICED_AFTER):
            return None
        why = say("the cluster's DNS was down, and has served again since {at}", at=since)
        return Blame(dns, certainty_if(is_named), why, [once_it_is_back(complaint)], serving.roots)
    # On GKE, kube-dns is scaled down on purpose once Cloud DNS answers in its place.
    if not could_be_a_lookup(complaint) or (dns.name == "kube-dns" and not (serving.pods or is_named)):
        return None
    if not is_named and complaint.is_alone_since(since):
        return None
    lag = NOTICED_AFTER if is_named else serving.lag(complaint.context)
    is_later = since - complaint.since <= lag if since else is_named
    # A new pod's first lookup fails however long the DNS has been down.
    is_due = is_later and (is_named or not complaint.has_been_ready)
    if not (is_due or complaint.has_blamed(dns) or complaint.follows(since, lag)):
        return None
    steps = [say("Start with {dns:kind}, the cluster's DNS.", dns=dns), NO_ROLLBACK]
    return Blame(dns, certainty_if(is_named), say("the cluster's DNS is down"), steps, serving.roots)
