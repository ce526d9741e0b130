"""An object with what belongs to it: its owner, its parts and its pods."""

from msgspec import Struct

from health.explain.records import PodRow, Records, pod_row
from health.findings import Finding
from health.objects.autoscaler import HorizontalPodAutoscaler
from health.objects.custom_kinds import as_owner
from health.objects.ingress import Ingress
from health.objects.meta import KubeObject, Ref
from health.objects.pod import Pod
from health.objects.service import Service
from health.objects.workloads import Job, ReplicaSet, Workload
from health.state.snapshot import Snapshot

_MOST_BACKENDS = 50


class Subject(Struct, frozen=True):
    ref: Ref
    # None if it is known only through its pods or its findings.
    obj: KubeObject | None
    # See `Records.objects`.
    snapshot: Snapshot
    # The workload that it is a part of, or that it scales.
    owner: Ref | None
    # Its own, those behind it, or those on it.
    pods: list[PodRow]
    # On it, on its parts, and on its pods unless it is a node.
    findings: list[Finding]

    @property
    def as_workload(self) -> Ref:
        return self.ref._replace(kind=as_owner(self.ref.kind))

    @property
    def is_place(self) -> bool:
        """What runs there is no part of it."""
        return self.ref.kind == "Node"


def subject_at(ref: Ref, records: Records) -> Subject:
    snapshot = records.objects([ref])
    obj = snapshot.get(ref)
    if obj and obj.controller:
        snapshot = records.objects([ref, obj.controller])
    owner = obj.target if isinstance(obj, HorizontalPodAutoscaler) else obj and snapshot.top_owner(obj)
    pods, parts = _pods_and_parts(ref, obj, owner or None, snapshot, records)
    findings = records.findings_on({ref, *parts})
    if ref.kind == "Namespace":
        findings += records.findings_in(ref.name)
    return Subject(ref, obj, snapshot, owner or None, pods, findings)


def _pods_and_parts(
    ref: Ref, obj: KubeObject | None, owner: Ref | None, snapshot: Snapshot, records: Records
) -> tuple[list[PodRow], list[Ref]]:
    if isinstance(obj, Pod):
        return [pod_row(obj, owner)], []
    if ref.kind == "Node":
        return records.pods_on(ref.name), []
    if ref.kind == "Namespace":
        return records.pods_in(ref.name), []
    if isinstance(obj, Service | Ingress):
        backends = [ref] if isinstance(obj, Service) else sorted({route.service for route in obj.routes})
        services = map(records.objects(backends[:_MOST_BACKENDS]).get, backends[:_MOST_BACKENDS])
        selectors = [each.spec.selector for each in services if isinstance(each, Service) and each.spec.selector]
        pods = records.pods_selected(ref.namespace, selectors)
        return pods, [*backends, *(pod.workload or pod.ref for pod in pods)]
    if isinstance(obj, ReplicaSet | Job) and owner:
        pods = records.pods_of([owner], ref)
        return pods, [pod.ref for pod in pods]
    itself = ref._replace(kind=as_owner(ref.kind))
    workloads = [itself, *(child.ref for child in snapshot.children_of(itself) if isinstance(child, Workload))]
    return (records.pods_of(workloads) if ref.namespace else []), workloads
