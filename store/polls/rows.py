"""The columns of each kind's versions."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec

from health.findings import Finding
from health.nodes.pools import pool_of
from health.objects.decode import encode_object
from health.objects.event import Event
from health.objects.kinds import SPECS
from health.objects.meta import KubeObject, Ref
from health.objects.node import CLOUD_SHUTDOWN_TAINT, OUT_OF_SERVICE_TAINT, Node
from health.objects.pod import Pod
from health.objects.workloads import Workload
from health.pods.requests import NodeLoad, footprint
from health.state.snapshot import Snapshot
from health.util.quantity import amounts_of
from health.whatif.needs import likeness, port_bindings
from store.bulk import Row
from store.labels import labels_as_text
from store.models import EventVersion, NodeState, NodeVersion, ObjectVersion, OtherVersion, PodVersion, WorkloadVersion

# The API server doesn't limit the names in references, and PostgreSQL limits what it indexes.
LONGEST_REFERENCE = 600

TABLES: dict[str, type[ObjectVersion]] = {
    kind: WorkloadVersion if issubclass(spec.type, Workload) else OtherVersion
    for kind, spec in SPECS.items()
    if spec.watched
} | {"Node": NodeVersion, "Pod": PodVersion, "Event": EventVersion}
OBJECT_TABLES = tuple(dict.fromkeys(TABLES.values()))


class NodeExtras(NamedTuple):
    """What a node's version holds besides the Node itself."""

    silent_since: datetime | None = None
    load: NodeLoad | None = None


def object_rows(objects: Iterable[KubeObject], snapshot: Snapshot, extras: Mapping[str, NodeExtras]) -> Iterator[Row]:
    """`extras` is by node."""
    alike: tuple[object, ...] = ()
    of_replicas: Row = {}
    for obj in objects:
        if not isinstance(obj, Pod):
            yield _row(obj) | _own_columns(obj, extras) | {"label_text": labels_as_text(obj.metadata.labels)}
            continue
        # Replicas are listed one after another.
        if alike != (alike := likeness(obj)):
            of_replicas = _replica_columns(obj, snapshot)
        yield {**_row(obj), **_pod_columns(obj), **of_replicas}


def _row(obj: KubeObject) -> Row:
    metadata = obj.metadata
    return {
        "key": f"{obj.kind}/{obj.key}",
        "kind": obj.kind,
        "namespace": metadata.namespace,
        "name": metadata.name,
        "uid": metadata.uid,
        "created_at": metadata.creation_timestamp,
        "body": encode_object(obj),
    }


def _own_columns(obj: KubeObject, extras: Mapping[str, NodeExtras]) -> Row:
    if isinstance(obj, Node):
        return _node_columns(obj, extras.get(obj.name) or NodeExtras())
    if isinstance(obj, Event):
        return {"about": str(obj.about)[:LONGEST_REFERENCE]}
    if isinstance(obj, Workload):
        owner = obj.controller or Ref("", "", "")
        counts = {"desired": obj.desired, "available": obj.available, "outcome": _outcome(obj)}
        return counts | {"owner_kind": owner.kind, "owner_name": owner.name[:LONGEST_REFERENCE]}
    return {}


def finding_row(finding: Finding, opened_at: datetime, resolved_at: datetime | None = None) -> Row:
    row = msgspec.structs.asdict(finding)
    del row["labels"], row["trouble"]
    row["finding_id"], row["name"] = row.pop("id"), finding.name[:LONGEST_REFERENCE]
    row["severity"], row["severity_rank"] = str(finding.severity), finding.severity.rank
    row["certainty"], row["detail"] = str(finding.certainty or ""), finding.detail or ""
    row["caused_by"], row["label_text"] = finding.caused_by or "", labels_as_text(finding.labels)
    row["opened_at"], row["resolved_at"] = opened_at, resolved_at
    return row


def node_state(node: Node, silent_since: datetime | None) -> NodeState:
    ready = node.ready_status
    if ready == "True" and silent_since is None:
        return NodeState.READY
    if node.taint(OUT_OF_SERVICE_TAINT):
        return NodeState.OUT_OF_SERVICE
    if node.taint(CLOUD_SHUTDOWN_TAINT):
        return NodeState.POWERED_OFF
    states = {"True": NodeState.SILENT, "False": NodeState.NOT_READY, "Unknown": NodeState.UNREACHABLE}
    return states.get(ready, NodeState.UNKNOWN)


def _outcome(workload: Workload) -> str:
    met = {condition.type for condition in workload.status.conditions if condition.status == "True"}
    return next((ending for ending in ("Failed", "Complete") if ending in met), "")


def _pod_columns(pod: Pod) -> Row:
    requests = footprint(pod).requests
    return {
        "node": pod.node,
        "phase": pod.status.phase,
        "status": pod.display_status,
        "ready": pod.is_ready,
        "restarts": pod.restarts,
        "deletion_at": pod.metadata.deletion_timestamp,
        "cpu_requests": requests.get("cpu", 0),
        "memory_requests": requests.get("memory", 0),
    }


def _replica_columns(pod: Pod, snapshot: Snapshot) -> Row:
    workload = snapshot.top_owner(pod)
    return {
        "label_text": labels_as_text(pod.metadata.labels),
        "workload_kind": workload.kind if workload else "",
        "workload_name": workload.name[:LONGEST_REFERENCE] if workload else "",
        "repels_others": bool(pod.anti_affinity_terms),
        "repels_other_namespaces": any(term.namespaces or term.namespace_selector for term in pod.anti_affinity_terms),
        "holds_host_port": bool(port_bindings(pod)),
    }


def _node_columns(node: Node, extras: NodeExtras) -> Row:
    info, load = node.status.node_info, extras.load
    capacity, allocatable = amounts_of(node.status.capacity), amounts_of(node.status.allocatable)
    taints = {"out-of-service": node.taint(OUT_OF_SERVICE_TAINT), "cloud-shutdown": node.taint(CLOUD_SHUTDOWN_TAINT)}
    row: Row = {
        "state": node_state(node, extras.silent_since).value,
        "silent_since": extras.silent_since,
        "cordoned": node.spec.unschedulable,
        "shutdown_taint": next((name for name, taint in taints.items() if taint), ""),
        "zone": node.zone,
        "pool": pool_of(node),
        "kubelet_version": info.kubelet_version,
        "runtime_version": info.container_runtime_version,
        "kernel_version": info.kernel_version,
        "pods_allocatable": allocatable.get("pods"),
        "pod_count": load and load.requests.get("pods", 0),
        "terminating_count": load and load.terminating.get("pods", 0),
        "load_json": msgspec.json.encode(load).decode() if load else "",
    }
    shares = []
    for resource in ("cpu", "memory"):
        row[f"{resource}_capacity"] = capacity.get(resource)
        row[f"{resource}_allocatable"] = allocatable.get(resource)
        row[f"{resource}_requests"] = load and load.requests.get(resource, 0)
        row[f"{resource}_limits"] = load and load.limits.get(resource, 0)
        if load and allocatable.get(resource):
            shares.append(load.requests.get(resource, 0) / allocatable[resource])
    return row | {"commitment": max(shares, default=None)}
