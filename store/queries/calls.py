"""The Services that a workload calls, and the workloads that call its own. `health.dependencies.calls` says how."""

from collections import Counter
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from django.db.models import Count, Q

from health.dependencies.calls import mark_of
from health.objects.meta import Ref, Requirement
from health.objects.service import Service
from health.objects.workloads import Workload
from store.labels import labels_from_text
from store.models import OtherVersion, WorkloadVersion
from store.queries.dialects import has_in_long_text
from store.queries.replicas import UNFINISHED, owned_by
from store.queries.selectors import selected_by
from store.queries.viewpoint import Viewpoint

_MOST_CALLED = 100
# Each is looked for in every workload's template.
_MOST_OWN = 25
_MOST_ERRORS = 2000


@dataclass(frozen=True, slots=True)
class Call:
    service: Ref
    # At the other end: behind the Service, or calling it. None if no pod is behind it.
    workload: Ref | None
    # Of the Service's pods, for a call that this workload makes. None if it has no selector.
    ready: int | None = None


@dataclass(slots=True)
class Calls:
    outgoing: list[Call] = field(default_factory=list)
    incoming: list[Call] = field(default_factory=list)
    # How many more of each are in namespaces that the viewer can't see.
    hidden_outgoing: int = 0
    hidden_incoming: int = 0
    # How many more Services it calls, and of how many of its own the callers were not looked for.
    left_out_outgoing: int = 0
    left_out_incoming: int = 0


def calls_of(viewpoint: Viewpoint, workload: Ref) -> Calls:
    """Narrow to one cluster first."""
    everything, may_see = viewpoint.of_all_namespaces, viewpoint.has_namespace
    rows = everything.versions(WorkloadVersion).filter(namespace=workload.namespace)
    its_own = Q(key=str(workload)) | Q(owner_kind=workload.kind, owner_name=workload.name, desired__gt=0)
    templates = [it.spec.template for row in rows.filter(its_own) if isinstance(it := row.object, Workload)]
    marks = {mark for each in templates if each for one in each.spec.all_containers for mark in one.hosts}
    labels = [each.metadata.labels for each in templates if each]
    if not labels:
        pods = everything.pods_to_narrow().filter(owned_by(workload))
        labels = list(map(labels_from_text, pods.values_list("label_text", flat=True)[:3]))
    errors = _named_in_errors(everything)
    blamed = {service for caller, service in errors if caller == workload}
    called = sorted(blamed | _marked(everything, workload, marks), key=lambda it: (not may_see(it.namespace), it))
    outgoing = [each for each in _outgoing(everything, called[:_MOST_CALLED]) if each.workload != workload]
    left_out = [may_see(service.namespace) for service in called[_MOST_CALLED:]]
    own = _selecting(everything, workload.namespace, labels)
    incoming = {
        *_incoming(everything, own[:_MOST_OWN]),
        *(Call(service, caller) for caller, service in errors if service in own),
    }
    callers = sorted((each for each in incoming if each.workload != workload), key=lambda it: (it.workload, it.service))
    seen_out = [each for each in outgoing if may_see(each.service.namespace)]
    seen_in = [each for each in callers if each.workload and may_see(each.workload.namespace)]
    return Calls(
        outgoing=seen_out,
        incoming=seen_in,
        hidden_outgoing=len(outgoing) - len(seen_out) + left_out.count(False),
        hidden_incoming=len(callers) - len(seen_in),
        left_out_outgoing=left_out.count(True),
        left_out_incoming=len(own[_MOST_OWN:]),
    )


def _named_in_errors(viewpoint: Viewpoint) -> set[tuple[Ref, Ref]]:
    """A call whose address is in a ConfigMap or a Secret is known only while it fails."""
    failing = viewpoint.open_findings().filter(facts__has_key="blames").exclude(workload_name="").order_by()
    rows = failing.values_list("workload_kind", "namespace", "workload_name", "facts__blames")[:_MOST_ERRORS]
    return {(Ref(*caller), Ref(*blamed)) for *caller, blamed in rows if blamed[0] == Service.kind}


def _marked(viewpoint: Viewpoint, caller: Ref, marks: set[str]) -> set[Ref]:
    services = viewpoint.versions(OtherVersion).filter(kind=Service.kind).values_list("namespace", "name")
    return {
        Ref(Service.kind, namespace, name)
        for namespace, name in (services if marks else ())
        if mark_of(namespace, name) in marks or (namespace == caller.namespace and mark_of("", name) in marks)
    }


def _outgoing(viewpoint: Viewpoint, services: list[Ref]) -> list[Call]:
    rows = viewpoint.versions(OtherVersion).filter(key__in=list(map(str, services)))
    selectors = {row.ref: row.object.spec.selector for row in rows if row.object.spec.selector}
    ready = _ready_behind(viewpoint, selectors) if selectors else {}
    calls = []
    for service in services:
        calls += [
            Call(service, Ref(kind, service.namespace, name) if name else None, count)
            for (kind, name), count in sorted(ready.get(service, {}).items())
        ] or [Call(service, None, 0 if service in selectors else None)]
    return calls


def _ready_behind(viewpoint: Viewpoint, selectors: dict[Ref, dict[str, str]]) -> dict[Ref, Counter[tuple[str, str]]]:
    """For each Service, the Ready pods of each workload that has a pod behind it."""
    wanted = (
        Q(namespace=service.namespace)
        & selected_by([Requirement(name, "In", (value,)) for name, value in selector.items()])
        for service, selector in selectors.items()
    )
    pods = viewpoint.pods_to_narrow().filter(
        reduce(or_, wanted), UNFINISHED, namespace__in={each.namespace for each in selectors}
    )
    groups = pods.values_list("namespace", "label_text", "workload_kind", "workload_name")
    ready: dict[Ref, Counter[tuple[str, str]]] = {service: Counter() for service in selectors}
    for namespace, label_text, kind, name, count in groups.annotate(up=Count("pk", filter=Q(ready=True))):
        labels = labels_from_text(label_text).items()
        for service, selector in selectors.items():
            if service.namespace == namespace and selector.items() <= labels:
                ready[service][kind, name] += count
    return ready


def _selecting(viewpoint: Viewpoint, namespace: str, labels: list[dict[str, str]]) -> list[Ref]:
    rows = viewpoint.versions(OtherVersion).filter(kind=Service.kind, namespace=namespace).order_by("name")
    selectors = [(row.ref, row.object.spec.selector) for row in rows] if labels else []
    return [ref for ref, wanted in selectors if wanted and any(wanted.items() <= each.items() for each in labels)]


def _incoming(viewpoint: Viewpoint, services: list[Ref]) -> list[Call]:
    if not services:
        return []
    marks = {service: (mark_of("", service.name), mark_of(service.namespace, service.name)) for service in services}
    naming = (
        has_in_long_text("body", anywhere) | (Q(namespace=service.namespace) & has_in_long_text("body", near))
        for service, (near, anywhere) in marks.items()
    )
    # A Deployment has its own template. Any other owner is known by what it has made, while that runs.
    rows = viewpoint.versions(WorkloadVersion).filter(Q(desired__gt=0) | Q(owner_kind=""))
    rows = rows.exclude(owner_kind="Deployment").filter(reduce(or_, naming))
    calls = []
    for row in rows.only("kind", "namespace", "name", "owner_kind", "owner_name", "body"):
        is_made = row.owner_name and row.kind in ("ReplicaSet", "Job")
        caller = Ref(row.owner_kind, row.namespace, row.owner_name) if is_made else row.ref
        for service, (near, anywhere) in marks.items():
            if anywhere in row.body or (row.namespace == service.namespace and near in row.body):
                calls.append(Call(service, caller))
    return calls
