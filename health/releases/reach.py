"""What must be read to judge a release. A good one needs little. Only trouble calls for looking further."""

from collections.abc import Iterable, Iterator

from health.dependencies.calls import called_by, service_at
from health.dependencies.complaints import Complaint
from health.dependencies.outside_causes import complaint_in
from health.engine.context import Context
from health.findings import Finding
from health.objects.meta import Ref
from health.pods.candidates import pod_in
from health.pods.status import readiness_changed_at
from health.releases.progress import REVISION_KINDS
from health.releases.symptoms import USUAL_START
from health.state.snapshot import Snapshot
from health.wordings.hosts import service_names

_AROUND_A_POD = (
    *(*REVISION_KINDS, *dict.fromkeys(REVISION_KINDS.values())),
    *("Service", "ConfigMap", "NetworkPolicy", "ResourceQuota", "PersistentVolumeClaim", "Node"),
)
_AROUND_A_CLAIM = ("PersistentVolume", "StorageClass", "VolumeAttachment")
_AROUND_A_WEBHOOK = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
_NAMED_BY_A_REFUSAL = {"ServiceAccount", "PriorityClass"}
_DNS_NAMESPACE = "kube-system"


def first_kinds(released: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(["Pod", "Event", *released, *filter(None, map(REVISION_KINDS.get, released))]))


def kinds_around(workloads: Iterable[Ref], findings: Iterable[Finding], context: Context) -> set[str]:
    """A pod on a dead node has no finding until the Nodes are read."""
    snapshot = context.snapshot
    pods = (pod for each in workloads for pod in snapshot.pods_of(each) if not (pod.is_ready or pod.is_finished))
    is_held_up = any(context.now - (readiness_changed_at(pod, context) or context.now) > USUAL_START for pod in pods)
    kinds = set(_AROUND_A_POD if is_held_up else ())
    for finding in findings:
        pod = pod_in(finding, snapshot) if finding.kind == "Pod" else None
        kinds.update(_AROUND_A_POD, _AROUND_A_CLAIM if pod and pod.claim_names else ())
        kinds.update(_AROUND_A_WEBHOOK if finding.kind == "Webhook" else ())
        kinds.update({finding.kind} & _NAMED_BY_A_REFUSAL)
    return kinds


def complaints_in(findings: Iterable[Finding], context: Context) -> list[Complaint]:
    """Of the programs that fail, which may be for something that they call."""
    return [each for finding in findings if (each := complaint_in(finding, context))]


def namespaces_called(complaint: Complaint, services: Snapshot) -> Iterator[str]:
    """`services` holds those of all namespaces, if they may be listed. Without them, only its error gives names."""
    namespace, crash = complaint.pod.namespace, complaint.crash
    yield from (each.namespace for each in called_by([complaint.container], namespace, services))
    for address in crash.addresses if crash else ():
        if service := service_at(address, namespace, services):
            yield service.namespace
        elif not services.knows("Service"):
            yield from filter(None, (name.partition(".")[2] for name in service_names(address.host)))
    if crash and crash.detail == "dns":
        yield _DNS_NAMESPACE
