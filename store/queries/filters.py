"""The filters of each list. Use as `PodFilter(request.GET, viewpoint.pods()).filtered()`."""

from django.db.models import F, Q

from health.findings import Severity
from health.objects.meta import Ref
from health.pods.evictions import EVICTION_CAUSES
from health.text.saying import namespace_of
from health.text.scoping import may_name
from health.text.storing import mark_naming
from store.models import NodeState
from store.models.findings import OPEN
from store.queries import typos
from store.queries.filter_types import (
    AnyOf,
    AtLeast,
    OfTeam,
    OneOf,
    Ordering,
    ParsedFilter,
    Rows,
    Search,
    Selector,
    StrictFilterSet,
    Time,
    Troubled,
    Whether,
)
from store.queries.replicas import PLACED
from store.scope.findings import of_teams
from store.scope.grants import Scope
from store.scope.rows import limited_reader_of

POD_PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet")
SHUTDOWN_TAINTS = ("cloud-shutdown", "out-of-service")
PROBES = ("liveness", "readiness", "startup")
RECORD_COLUMNS = ("at", "namespace", "name", "node", "workload_name")


class NodeFilter(StrictFilterSet):
    search = Search(
        names=["name"], texts=["zone", "pool", "state", "kubelet_version", "runtime_version", "kernel_version"]
    )
    selector = Selector()
    name = AnyOf(check=typos.as_node, help_text="The node's name.")
    state = AnyOf(choices=NodeState.values, help_text="How the node stands.")
    ready = Whether(Q(state=NodeState.READY), help_text="Whether it is Ready and its kubelet heartbeats.")
    troubled = Troubled("is not ready")
    cordoned = Whether(Q(cordoned=True), help_text="Whether it is closed to new pods.")
    shutdown_taint = AnyOf(choices=SHUTDOWN_TAINTS, help_text="The shutdown taint it carries.")
    zone = AnyOf(help_text="Its zone.")
    pool = AnyOf(help_text="Its node pool.")
    kubelet_version = AnyOf(help_text="Its kubelet's version, such as `v1.34.3`.")
    runtime_version = AnyOf(help_text="Its runtime's version, such as `containerd://2.1.4`.")
    kernel_version = AnyOf(help_text="Its kernel's version.")
    min_commitment = AtLeast("commitment", help_text="Requests over allocatable, of CPU or memory: 1 is full.")
    ordering = Ordering(
        "name",
        "state",
        "zone",
        "pool",
        "created_at",
        "silent_since",
        "kubelet_version",
        "runtime_version",
        "kernel_version",
        "commitment",
        "cpu_requests",
        "memory_requests",
        "cpu_allocatable",
        "memory_allocatable",
        "pod_count",
        "terminating_count",
        "cpu_share",
        "memory_share",
        "trouble",
    )


class PlacedFilter(StrictFilterSet):
    """Filters for the lists whose rows can be about a pod."""

    namespace = AnyOf(check=typos.as_namespace, help_text="The namespace.")
    team = OfTeam()
    name = AnyOf(help_text="The object's name.")
    node = AnyOf(check=typos.as_node, help_text="The node's name.")
    workload_kind = AnyOf(check=typos.as_kind, help_text="The kind of the top owner, such as `Deployment`.")
    workload_name = AnyOf(help_text="The name of the top owner.")


class PodFilter(PlacedFilter):
    search = Search(names=["name", "namespace", "node"], texts=["status"])
    selector = Selector()
    phase = AnyOf(choices=POD_PHASES, help_text="The pod's phase.")
    status = AnyOf(check=typos.as_reason, help_text="As in `kubectl get pods`, such as `CrashLoopBackOff`.")
    ready = Whether(Q(ready=True), help_text="Whether it is Ready.")
    placed = Whether(PLACED, help_text="Whether it is on a node that exists, and has not finished.")
    terminating = Whether(Q(deletion_at__isnull=False), help_text="Whether it is being deleted.")
    troubled = Troubled("is terminating, on a silent node, or neither Ready nor completed")
    min_restarts = AtLeast("restarts", help_text="The fewest restarts, over all its containers.")
    ordering = Ordering(
        "name",
        "namespace",
        "node",
        "phase",
        "status",
        "ready",
        "restarts",
        "created_at",
        "deletion_at",
        "workload_name",
        "cpu_requests",
        "memory_requests",
        "trouble",
    )


class WorkloadFilter(StrictFilterSet):
    search = Search(names=["name", "namespace"])
    selector = Selector()
    kind = AnyOf(choices=WORKLOAD_KINDS, help_text="The workload's kind.")
    namespace = AnyOf(check=typos.as_namespace, help_text="The namespace.")
    team = OfTeam()
    name = AnyOf(help_text="The workload's name.")
    degraded = Whether(Q(available__lt=F("desired")), help_text="Whether fewer pods are available than it wants.")
    troubled = Troubled("one of its pods has, or it is degraded or a failed Job")
    ordering = Ordering("kind", "namespace", "name", "desired", "available", "created_at", "trouble")


class _Naming(ParsedFilter):
    def parse(self, text: str) -> Ref:
        kind, _, key = text.partition("/")
        if not key:
            raise ValueError("it must be Kind/namespace/name, or Kind/name")
        return Ref(kind, *key.rpartition("/")[::2])

    def filter(self, rows: Rows, ref: Ref | None) -> Rows:
        if not ref:
            return rows
        if reader := limited_reader_of(rows):
            rows = rows.filter(reader.where(lambda there: may_name(namespace_of(ref), there.has_namespace)))
        return rows.filter(marks__contains=mark_naming(ref))


class _FindingsOfTeam(OfTeam):
    def matching(self, teams: list[str], reader: Scope) -> Q:
        return of_teams(teams, reader)


class FindingFilter(PlacedFilter):
    team = _FindingsOfTeam("The finding's team.")
    state = OneOf({"open": OPEN, "resolved": ~OPEN, "all": Q()}, default="open", help_text="The default is `open`.")
    search = Search(texts=["name", "namespace", "node", "rule", "cause", "title", "summary"], scoped="summary")
    selector = Selector()
    rule = AnyOf(check=typos.as_rule, help_text="The rule's id, such as `node-down`.")
    cause = AnyOf(check=typos.as_cause, help_text="The cause, such as `lease-stale`.")
    severity = AnyOf(choices=[severity.value for severity in Severity], help_text="The severity.")
    kind = AnyOf(check=typos.as_kind, help_text="The object's kind, such as `Node`.")
    root = Whether(Q(caused_by=""), help_text="Whether it stands alone, rather than being a symptom of another.")
    caused_by = AnyOf(help_text="The id of the finding that explains it.")
    group = AnyOf(help_text="The key that the findings of one incident share.")
    references = _Naming(help_text="An object that its texts name, as `Kind/namespace/name` or `Kind/name`.")
    detail = AnyOf(help_text="The finer code under the cause.")
    since = Time("resolved_at", "gte", or_unset=True, help_text="Leave out those resolved before")
    until = Time("opened_at", "lte", help_text="Leave out those opened after")
    ordering = Ordering(
        "since",
        "opened_at",
        "resolved_at",
        "rule",
        "cause",
        "kind",
        "namespace",
        "name",
        "node",
        severity="severity_rank",
    )


class RecordFilter(PlacedFilter):
    owned = Whether(~Q(workload_name=""), help_text="Whether the pod has a known owner.")
    uid = AnyOf(help_text="The pod's UID, which tells apart pods of one name.")
    since = Time("at", "gte", help_text="Leave out those before")
    until = Time("at", "lte", help_text="Leave out those after")


class EvictionFilter(RecordFilter):
    search = Search(names=["name", "namespace", "node", "cause"], texts=["message"])
    cause = AnyOf(choices=EVICTION_CAUSES, help_text="Why the pod was evicted.")
    ordering = Ordering(*RECORD_COLUMNS, "cause")


class ProbeFailureFilter(RecordFilter):
    search = Search(names=["name", "namespace", "node", "container"], texts=["message"])
    probe = AnyOf(choices=PROBES, help_text="The type of probe.")
    container = AnyOf(help_text="The container's name.")
    ordering = Ordering(*RECORD_COLUMNS, "probe", "container", "count")


class RestartFilter(RecordFilter):
    search = Search(names=["name", "namespace", "node", "container", "reason"])
    reason = AnyOf(check=typos.as_reason, help_text="How the run ended, such as `OOMKilled`.")
    container = AnyOf(help_text="The container's name.")
    ordering = Ordering(*RECORD_COLUMNS, "reason", "container", "count")


class TerminationFilter(RecordFilter):
    search = Search(names=["name", "namespace", "node"])
    kubelet_version = AnyOf(help_text="The version of the node's kubelet.")
    runtime_version = AnyOf(help_text="The version of the node's runtime.")
    min_seconds = AtLeast("seconds", help_text="The shortest time from the request to the pod's end.")
    ordering = Ordering(*RECORD_COLUMNS, "seconds", "grace_seconds", "kubelet_version", "runtime_version")
