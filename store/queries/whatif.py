"""Predictions from what is stored. Each reads only the part of one cluster that it needs, at the viewpoint's time.

A name that is unknown, or data that is missing, raises `InputError`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec
from django.db.models import Q, QuerySet
from msgspec.structs import replace

from health.engine.finding_index import FindingIndex
from health.errors import InputError
from health.objects.admission import PriorityClass
from health.objects.autoscaler import HorizontalPodAutoscaler
from health.objects.decode import decode_object
from health.objects.kinds import KINDS, SPECS
from health.objects.meta import LabelSelector, Ref
from health.objects.pod import Pod
from health.objects.service import Service
from health.objects.storage import PersistentVolumeClaim
from health.objects.workloads import Deployment, ReplicaSet, StatefulSet
from health.pods.requests import NodeLoad
from health.rules.catalogue import REPORTERS
from health.state.snapshot import Snapshot
from health.text.words import format_duration
from health.usage.readings import NodeReadings
from health.whatif.admission.webhooks import CONFIGURATIONS, EVICTIONS, NEW_PODS, pod_webhooks
from health.whatif.caveats import TELLING_TROUBLES
from health.whatif.common import ScaleDown, node_named, nodes_in_zone, require, would_move
from health.whatif.disruption import ADMISSION_KINDS, Disruption, drain, node_loss
from health.whatif.eviction_order import EvictionOrder, eviction_order
from health.whatif.needs import Label, hard_spreads, likeness, port_bindings, reads_namespace_labels, required_label
from health.whatif.scale_down import scale_down
from health.whatif.successors import Successors, references_of, witness_for
from health.whatif.templating import templates_of
from health.whatif.upgrade import DEFAULT_BATCH, UpgradePlan, check_sizes, nodes_to_upgrade, plan_upgrade
from health.workloads.departures import revision_name
from store.bulk import batches
from store.models import NodeReading, NodeVersion, ObjectVersion, OtherVersion, PodVersion, WorkloadVersion
from store.models.versions import CURRENT
from store.polls.rows import TABLES
from store.queries.clusters import Sight, cluster_statuses
from store.queries.dialects import cluster_for_lookups, valid_at_by_columns
from store.queries.parameters import ParameterError
from store.queries.viewpoint import Viewpoint
from store.scope.rows import restricted

# Only the latest usage is stored, so it is used only for times this close to when it was read.
USAGE_HOLDS_FOR = timedelta(minutes=10)
# SQLite limits how deep a condition can be.
CONDITIONS_AT_ONCE = 100
REPELS_OTHERS = Q(repels_others=True)
HOLDS_HOST_PORT = Q(holds_host_port=True)
# Its kind, namespace and name.
_Workload = tuple[str, str, str]
_Judged = TypeVar("_Judged", Disruption, UpgradePlan)


def predict_eviction_order(viewpoint: Viewpoint, node: str) -> EvictionOrder:
    # Other namespaces' pods don't change the order among those that the viewer sees.
    part = _ClusterPart(viewpoint)
    part.add(viewpoint.nodes().filter(name=node))
    part.add(viewpoint.pods_to_narrow().filter(node=node))
    part.add_readings(node)
    require(part.snapshot, "Pod")
    if node not in part.snapshot.nodes and not part.snapshot.pods:
        raise ParameterError("node", f"there is no node {node!r}")
    answer = eviction_order(part.snapshot, node)
    if viewpoint.viewer.namespaces is not None:
        answer.notes.append("Only the pods of your namespaces are listed. Others may go between them.")
    answer.notes.extend(part.notes)
    return answer


def predict_scale_down(
    viewpoint: Viewpoint, namespace: str, name: str, replicas: int, kind: str = "Deployment"
) -> ScaleDown:
    part = _ClusterPart(viewpoint)
    part.add_workloads([(kind, namespace, name)])
    itself = viewpoint.workloads().filter(kind=kind, namespace=namespace, name=name)
    if not part.add(itself) and not part.snapshot.pods:
        raise ParameterError(kind.lower(), f"there is no {kind} {f'{namespace}/{name}'!r}")
    answer = scale_down(part.snapshot, namespace, name, replicas, part.server_time, kind)
    answer.notes.extend(part.notes)
    return answer


def predict_drain(viewpoint: Viewpoint, nodes: Sequence[str] = (), zone: str = "") -> Disruption:
    part = _ClusterPart(viewpoint.of_all_namespaces)
    return part.dated(drain(part.snapshot, part.add_outage(nodes, zone), only=_own(viewpoint)))


def predict_node_loss(viewpoint: Viewpoint, nodes: Sequence[str] = (), zone: str = "") -> Disruption:
    part = _ClusterPart(viewpoint.of_all_namespaces)
    return part.dated(node_loss(part.snapshot, part.add_outage(nodes, zone), only=_own(viewpoint)))


def predict_upgrade(
    viewpoint: Viewpoint,
    nodes: Sequence[str] = (),
    pool: str = "",
    selector: str = "",
    batch: int = DEFAULT_BATCH,
    surge: int | None = None,
) -> UpgradePlan:
    """Without `surge`, the plan chooses one."""
    check_sizes(batch, surge)
    part = _ClusterPart(viewpoint.of_all_namespaces)
    part.add_nodes()
    with _blaming("node"):
        named = [node_named(part.snapshot, name).name for name in nodes]
    with _blaming("pool"):
        if pool:
            nodes_to_upgrade(part.snapshot, pool=pool)
    with _blaming("selector" if selector else "pool"):
        going = nodes_to_upgrade(part.snapshot, named, pool, selector)
    # Pods that have no node yet take room on the new nodes.
    part.add_pods_of([*going, ""])
    part.add_what_scales()
    return part.dated(plan_upgrade(part.snapshot, going, batch, surge, only=_own(viewpoint)))


def _own(viewpoint: Viewpoint) -> Callable[[str], bool] | None:
    return None if viewpoint.viewer.namespaces is None else viewpoint.has_namespace


class _ClusterPart:
    def __init__(self, viewpoint: Viewpoint) -> None:
        if len(viewpoint.clusters) != 1:
            raise ParameterError("cluster", "name exactly one cluster")
        (status,) = cluster_statuses(viewpoint)
        if status.data_at is None:
            raise InputError("this prediction needs the cluster's data, and there is none for that time")
        cluster = status.cluster
        self.viewpoint, self.data_at = viewpoint, status.data_at
        self.server_time = status.data_at + timedelta(seconds=cluster.clock_offset_seconds)
        self.snapshot = Snapshot(cluster.name, cluster.context)
        self.snapshot.missing, self.snapshot.server_version = cluster.missing, cluster.server_version
        self._keys: set[str] = set()
        self._loads: dict[str, NodeLoad] = {}
        is_old = status.sight in (Sight.STALE, Sight.REMOVED)
        self.notes = [f"The data is {format_duration(viewpoint.moment - status.data_at)} old."] if is_old else []

    def dated(self, answer: _Judged) -> _Judged:
        """Old data can't show that anything is safe."""
        answer.notes.extend(self.notes)
        if self.notes and answer.verdict.startswith("safe"):
            return replace(answer, verdict="unknown", summary=f"Can't tell. {self.notes[0]}")
        return answer

    def add(self, versions: QuerySet[ObjectVersion]) -> int:
        rows = list(versions.order_by().values_list("key", "kind", "body"))
        for key, kind, body in rows:
            if key not in self._keys:
                self._keys.add(key)
                self.snapshot.put(decode_object(KINDS[kind], body))
        return len(rows)

    def add_readings(self, node: str) -> None:
        near = (self.data_at - USAGE_HOLDS_FOR, self.data_at + USAGE_HOLDS_FOR)
        if reading := self.viewpoint.rows(NodeReading).filter(node=node, at__range=near).first():
            self.snapshot.readings[node] = msgspec.json.decode(reading.body, type=NodeReadings)

    def add_workloads(self, workloads: Collection[_Workload]) -> None:
        """All pods of each (kind, namespace, name), and the ReplicaSets or Jobs in between."""
        self._add_any(self.viewpoint.pods_to_narrow(), _belonging_to(workloads, "workload"))
        self._add_any(self.viewpoint.versions(WorkloadVersion), _belonging_to(workloads, "owner"))

    def add_outage(self, nodes: Sequence[str], zone: str) -> list[str]:
        """Load what is needed to predict the loss of these nodes or this zone. Returns the names of the lost nodes."""
        self.add_nodes()
        with _blaming("node"):
            going = [node_named(self.snapshot, name).name for name in nodes]
        with _blaming("zone"):
            going += nodes_in_zone(self.snapshot, zone) if zone else []
        self.add_pods_of(going)
        return going

    def add_nodes(self) -> None:
        for name, body, load_json in self.viewpoint.versions(NodeVersion).values_list("name", "body", "load_json"):
            self.snapshot.put(decode_object(KINDS["Node"], body))
            self._loads[name] = msgspec.json.decode(load_json or "{}", type=NodeLoad)
        require(self.snapshot, "Node", "Pod")

    def add_pods_of(self, going: Sequence[str]) -> None:
        """With all that bears on whether they can leave these nodes, and where they can go."""
        snapshot, pods = self.snapshot, self.viewpoint.pods_to_narrow()
        owners: set[_Workload] = set()
        for batch in batches(going):
            leaving = self._by_index(PodVersion).filter(node__in=batch)
            self.add(leaving)
            owned = leaving.exclude(workload_kind__in=("", "DaemonSet"))
            owners.update(owned.values_list("workload_kind", "namespace", "workload_name").distinct())
        moving = [pod for pod in snapshot.pods.values() if would_move(pod)]
        namespaces = sorted({pod.namespace for pod in snapshot.pods.values()})
        self._add_siblings(sorted(owners), {*going})
        self._add_what_makes_and_admits(moving, namespaces)
        successors = Successors(snapshot, going)
        new_pods = [successors.of(pod).pod for pod in moving]
        self._add_what_they_use(moving, new_pods)
        self._add_any(pods, _rivals_of(new_pods, namespaces))
        self._add_labelled({*_labels_sought_by(new_pods), *_labels_behind_webhooks(snapshot)})
        terms = (
            t for pod in (*snapshot.pods.values(), *new_pods) for t in pod.affinity_terms + pod.anti_affinity_terms
        )
        if any(map(reads_namespace_labels, terms)):
            self.add(self.viewpoint.versions(OtherVersion).filter(kind="Namespace"))
        findings = self.viewpoint.open_findings().filter(rule__in=[REPORTERS[each].id for each in TELLING_TROUBLES])
        snapshot.findings = FindingIndex(row.as_finding() for row in findings)
        for name, load in self._loads.items():
            snapshot.assume_load(name, load)

    def add_what_scales(self) -> None:
        """A fix may be another replica, and must then go through whatever sets their number."""
        owners = {each.controller for each in self.snapshot.all(ReplicaSet).values() if each.controller}
        self._add_named({owner for owner in owners if owner.kind == Deployment.kind})
        scalers = self.viewpoint.versions(OtherVersion).filter(kind=HorizontalPodAutoscaler.kind)
        for namespaces in batches({pod.namespace for pod in self.snapshot.pods.values()}):
            self.add(scalers.filter(namespace__in=namespaces))

    def _add_siblings(self, workloads: Collection[_Workload], going: Collection[str]) -> None:
        """One pod that serves on another node shows that its workload stays up. The newest has passed most webhooks.

        All are loaded of a StatefulSet, whose pods wait for each other, and of a workload that has no such pod.
        """
        pods = self._by_index(PodVersion)
        siblings: defaultdict[_Workload, list[int]] = defaultdict(list)
        newest: dict[_Workload, tuple[datetime, int]] = {}
        columns = ("workload_kind", "namespace", "workload_name", "pk", "node", "ready", "deletion_at", "created_at")
        # Two plain lists find some rows too many, but cost far less than a condition for each namespace.
        for batch in map(set, batches(workloads, CONDITIONS_AT_ONCE)):
            _, namespaces, names = map(set, zip(*batch, strict=True))
            rows = pods.filter(namespace__in=namespaces, workload_name__in=names).values_list(*columns)
            for kind, namespace, name, pk, node, ready, deletion_at, created_at in rows:
                if (workload := (kind, namespace, name)) in batch and node not in going:
                    siblings[workload].append(pk)
                    if ready and created_at and not deletion_at and kind != StatefulSet.kind:
                        newest[workload] = max(newest.get(workload, (created_at, pk)), (created_at, pk))
        needed = [pk for each, pks in siblings.items() for pk in ([newest[each][1]] if each in newest else pks)]
        self._add_found(needed)
        self._add_any(self._by_index(WorkloadVersion), _belonging_to(workloads, "owner"))

    def _by_index(self, table: type[ObjectVersion]) -> QuerySet[Any]:
        """For long lists of names, where SQLite would rather scan the cluster's rows for each list."""
        at, (cluster,) = self.viewpoint.at, self.viewpoint.clusters
        rows = table._default_manager.alias(home=cluster_for_lookups()).filter(home=cluster).order_by()
        return restricted(rows.filter(CURRENT if at is None else valid_at_by_columns(at)), self.viewpoint.viewer.scope)

    def _add_what_makes_and_admits(self, moving: Collection[Pod], namespaces: list[str]) -> None:
        snapshot = self.snapshot
        owners = {pod.controller for pod in moving if pod.controller}
        self._add_named({owner for owner in owners if TABLES.get(owner.kind) is WorkloadVersion})
        revisions = {(each.namespace, each.status.current_revision) for each in snapshot.all(StatefulSet).values()}
        revisions |= {(pod.namespace, revision_name(pod)) for pod in moving if pod.is_stateful}
        self._add_named(
            {Ref("ControllerRevision", *each) for each in revisions} | {Ref("Namespace", "", n) for n in namespaces}
        )
        others = self.viewpoint.versions(OtherVersion)
        self.add(
            others.filter(kind__in=("PodDisruptionBudget", "ResourceQuota", "LimitRange"), namespace__in=namespaces)
        )
        self.add(others.filter(kind__in=[PriorityClass.kind, *(kind.kind for kind in CONFIGURATIONS)]))
        if self._is_from_older_release():
            kinds = (*ADMISSION_KINDS, "ConfigMap", "Service")
            snapshot.missing = snapshot.missing | {
                kind: f"an older release did not keep enough of {SPECS[kind].plural}" for kind in kinds
            }

    def _is_from_older_release(self) -> bool:
        """Every cluster has PriorityClasses. Releases that read none kept too little of the other kinds as well."""
        (cluster,) = self.viewpoint.clusters.values()
        is_only_forbidden = not self.snapshot.knows(PriorityClass.kind) and self.viewpoint.at is None
        return bool(cluster.cursors) and not self.snapshot.all(PriorityClass) and not is_only_forbidden

    def _add_what_they_use(self, moving: Sequence[Pod], new_pods: Sequence[Pod]) -> None:
        snapshot, others = self.snapshot, self.viewpoint.versions(OtherVersion)
        pairs = {likeness(old): (old, new) for old, new in zip(moving, new_pods, strict=True)}.values()
        needed = {ref for old, new in pairs for ref in references_of(new, templates_of(old, snapshot))}
        needed |= {witness_for(ref) for ref in needed}
        needed |= {hook.service for hook in pod_webhooks(snapshot, NEW_PODS | EVICTIONS) if hook.service}
        needed |= {
            Ref("PersistentVolumeClaim", p.namespace, name) for p in (*moving, *new_pods) for name in p.claim_names
        }
        self._add_named(needed)
        if claims := snapshot.all(PersistentVolumeClaim).values():
            self._add_named({Ref("PersistentVolume", "", claim.spec.volume_name) for claim in claims})
            self.add(others.filter(kind="VolumeAttachment"))

    def _add_labelled(self, sought: set[tuple[str | None, Label]]) -> None:
        """The pods with one of these labels in its namespace. None stands for any.

        A pool's pods have hundreds of selectors, and the database would try each on every row.
        """
        entries: defaultdict[str | None, set[str]] = defaultdict(set)
        for namespace, label in sought:
            # A label text starts with a comma, so each has an empty entry.
            entries[namespace].add("=".join(label or ()))
        anywhere, pods = entries.pop(None, set()), self.viewpoint.pods_to_narrow().order_by()
        places = [pods] if anywhere else [pods.filter(namespace__in=batch) for batch in batches(list(entries))]
        missing = [
            pk
            for place in places
            for pk, key, namespace, text in place.values_list("pk", "key", "namespace", "label_text")
            if key not in self._keys
            and not (entries[namespace].isdisjoint(own := text.split(",")) and anywhere.isdisjoint(own))
        ]
        self._add_found(missing)

    def _add_found(self, pks: Iterable[int]) -> None:
        """Pods that were found through the viewpoint. With its conditions again, SQLite would scan for each batch."""
        for batch in batches(pks):
            self.add(PodVersion.objects.filter(pk__in=batch))

    def _add_named(self, refs: Collection[Ref]) -> None:
        """They are all in one table."""
        for batch in batches(ref for ref in refs if str(ref) not in self._keys):
            table = TABLES[batch[0].kind]
            # That one has no index of its keys.
            rows = self.viewpoint.versions(table) if table is OtherVersion else self._by_index(table)
            self.add(rows.filter(key__in=[str(ref) for ref in batch]))

    def _add_any(self, versions: QuerySet[ObjectVersion], conditions: Iterable[Q]) -> None:
        for batch in batches(conditions, CONDITIONS_AT_ONCE):
            self.add(versions.filter(Q(*batch, _connector=Q.OR)))


@contextmanager
def _blaming(parameter: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ParameterError(parameter, str(error)) from error


def _belonging_to(workloads: Iterable[_Workload], column: str) -> Iterator[Q]:
    names: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for kind, namespace, name in workloads:
        names[kind, namespace].add(name)
    for (kind, namespace), some in names.items():
        yield Q((f"{column}_kind", kind), (f"{column}_name__in", sorted(some)), namespace=namespace)


def _rivals_of(moving: Collection[Pod], namespaces: list[str]) -> Iterator[Q]:
    """Conditions that select the pods whose ports or anti-affinity bear on where the moving pods can go."""
    yield REPELS_OTHERS & Q(namespace__in=namespaces)
    yield REPELS_OTHERS & Q(repels_other_namespaces=True)
    if any(map(port_bindings, moving)):
        yield HOLDS_HOST_PORT


def _labels_sought_by(moving: Collection[Pod]) -> Iterator[tuple[str | None, Label]]:
    """For each of their affinities and spreads: a namespace, and a label that the pods it selects must have."""
    for pod in moving:
        for term in (*pod.affinity_terms, *pod.anti_affinity_terms):
            if term.label_selector:
                places = (None,) if term.namespace_selector else term.namespaces or (pod.namespace,)
                yield from ((place, required_label(term.label_selector)) for place in places)
        for rule in hard_spreads(pod):
            if rule.label_selector:
                yield pod.namespace, required_label(rule.label_selector)


def _labels_behind_webhooks(snapshot: Snapshot) -> Iterator[tuple[str | None, Label]]:
    """Only the Services of webhooks are loaded."""
    for service in snapshot.all(Service).values():
        if service.spec.selector:
            yield service.namespace, required_label(LabelSelector(service.spec.selector))
