"""One cluster at one moment, with the recent past that rules need."""

from collections.abc import Collection, Mapping
from copy import copy
from datetime import datetime, timedelta
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from health.downtime.spells import EarlierOutage, Spell, Turn
from health.engine.finding_index import FindingIndex
from health.findings import Finding
from health.nodes.leases import SKEW_NOISE, Heartbeat, heartbeat_of
from health.objects.custom_kinds import as_owner
from health.objects.custom_resource import CustomResource
from health.objects.event import EVENTS_BY_OBJECT, EVENTS_BY_REASON, Event
from health.objects.index import BY_CONTROLLER, BaseIndex, Computed, Contents, Table
from health.objects.kinds import KINDS, type_of
from health.objects.meta import KubeObject, Ref, object_key, ref_from_tuple
from health.objects.node import NODE_LEASE_NAMESPACE, Lease, Node
from health.objects.pod import PODS_BY_NODE, Pod
from health.objects.service import Service
from health.objects.workloads import Job, ReplicaSet
from health.pods.evictions import Ledger
from health.pods.requests import NodeLoad, load_of, load_with
from health.state.absence import Absence
from health.state.recent_past import History
from health.state.service_index import ServiceIndex
from health.usage.readings import NodeReadings
from health.util import lazy_re as re

T = TypeVar("T", bound=KubeObject)
# An index, what it holds, and the indexes declared `within` it. A plain tuple is the fastest to unpack.
_KeptIndex = tuple[BaseIndex[Any, Any], Table, list["_KeptIndex"]]
# Counts as a missing kind when only some namespaces are read.
OTHER_PODS = "other namespaces' Pod"
_ALWAYS_BUILT: tuple[BaseIndex[Any, Any], ...] = (PODS_BY_NODE, BY_CONTROLLER, EVENTS_BY_OBJECT)
# For each kind that stands between a workload and its pods: that workload.
_TOP_OWNERS = [Computed(kind, value=lambda between: between.controller or between.ref) for kind in (ReplicaSet, Job)]
# What a controller adds to its own name to name a pod.
_RANDOM_SUFFIX = re.compile(r"[bcdfghjklmnpqrstvwxz2456789]{5}")


class Snapshot:
    """Objects by kind and key, with indexes that `put` and `remove` keep current.

    A worker keeps one per cluster between polls, so that a poll costs what changed, not what exists.
    """

    def __init__(self, cluster: str = "", context: str = "") -> None:
        self.cluster = cluster
        # The kubeconfig context that remedies name; empty for dumps.
        self.context = context
        self.server_version = ""
        # Kinds that could not be read, each with the reason. Their objects here are old or absent, not gone.
        self.missing: dict[str, str] = {}
        # For those of them that are missing for a lasting reason, which one.
        self.absences: dict[str, Absence] = {}
        # Custom kinds that were read until this poll, and no longer are. Nobody has deleted their objects.
        self.dropped_kinds: Collection[str] = ()
        # No poll came before it or will follow, as with a dump or `kubevitals check`.
        self.is_one_look = False
        # What else a single reading of a live cluster could not check.
        self.notes: list[str] = []
        # How many objects of each kind were skipped as unreadable.
        self.unreadable: dict[str, int] = {}
        self.heartbeats: dict[str, Heartbeat] = {}
        # Set when the API server answers again after being away, since every Lease then looks old.
        self.api_back_at: datetime | None = None
        # When data was last merged in, and when before that, on the API server's clock.
        self.polled_at: datetime | None = None
        self.previous_poll_at: datetime | None = None
        self.readings: dict[str, NodeReadings] = {}
        # The ends of failed runs' logs that were just read, by pod key and container. Their findings then keep them.
        self.logs: dict[tuple[str, str], str] = {}
        # Those that are open.
        self.findings = FindingIndex()
        # By id, findings that ended lately while their object was not yet well, each with when that was.
        self.unconfirmed: dict[str, tuple[Finding, datetime]] = {}
        # By workload or node, its spells of downtime that have ended lately, and then the one that lasts.
        self.spells: dict[Ref, list[Spell]] = {}
        # By workload that has no replica: when it had none before, through a fault, in the last day. Oldest first.
        self.earlier_outages: dict[Ref, list[EarlierOutage]] = {}
        # By workload, for those that the latest data changed: when their pods began or ceased to serve.
        self.turns: dict[Ref, list[Turn]] = {}
        self.ledger = Ledger()
        self.history = History()

        self._objects: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self._start_indexes()
        self.service_index = ServiceIndex()
        self._loads: dict[str, NodeLoad] = {}

    @property
    def open_findings(self) -> Mapping[str, Finding]:
        return self.findings.by_id

    def _start_indexes(self, built: Mapping[BaseIndex[Any, Any], Table] | None = None) -> None:
        self._indexes: dict[BaseIndex[Any, Any], _KeptIndex] = {}
        self._indexes_of_kind: dict[str, list[_KeptIndex]] = {kind: [] for kind in KINDS}
        # All custom kinds share one list, so that a kind which comes later is indexed too.
        self._custom_indexes: list[_KeptIndex] = []
        self._indexes_of_kind |= dict.fromkeys(self._objects.keys() - KINDS.keys(), self._custom_indexes)
        self.nodes: Mapping[str, Node] = self._objects["Node"]
        self.pods: Mapping[str, Pod] = self._objects["Pod"]
        for index in _ALWAYS_BUILT:
            self._build(index, built[index] if built else None)
        self._pods_by_node = self.indexed(PODS_BY_NODE)
        self._by_controller = self.indexed(BY_CONTROLLER)
        self._events_by_object = self.indexed(EVENTS_BY_OBJECT)
        self._top_owners = {index.kind.kind: self.indexed(index) for index in _TOP_OWNERS}

    def fork(self) -> "Snapshot":
        """A copy in which a what-if can put and remove objects. All else is shared, and must not be changed."""
        twin: Snapshot = copy(self)
        twin._objects = {kind: dict(objects) for kind, objects in self._objects.items()}
        twin._start_indexes(
            {
                index: {group: dict(members) for group, members in self._indexes[index][1].items()}
                for index in _ALWAYS_BUILT
            }
        )
        twin.service_index, twin._loads = self.service_index.fork(), dict(self._loads)
        return twin

    def put(self, obj: KubeObject) -> None:
        key, objects = obj.key, self._objects.get(obj.kind)
        if objects is None:
            objects = self._objects[obj.kind] = {}
            self._indexes_of_kind[obj.kind] = self._custom_indexes
        if key in objects:
            self.remove(obj.kind, key)
        objects[key] = obj
        _add(self._indexes_of_kind[obj.kind], key, obj)
        if isinstance(obj, Pod):
            self._shift_load(obj, 1)
            self.service_index.add_pod(key, obj)
        elif isinstance(obj, Service):
            self.service_index.add_service(obj)
        elif isinstance(obj, Lease) and obj.namespace == NODE_LEASE_NAMESPACE and (beat := heartbeat_of(obj)):
            self.heartbeats[obj.name] = _with_steady_skew(beat, self.heartbeats.get(obj.name))

    def remove(self, kind: str, key: str) -> None:
        obj = self._objects.get(kind, {}).pop(key, None)
        if obj is None:
            return
        _discard(self._indexes_of_kind[kind], key, obj)
        if isinstance(obj, Pod):
            self._shift_load(obj, -1)
            self.service_index.discard_pod(key, obj)
        elif isinstance(obj, Service):
            self.service_index.discard_service(key)
        elif isinstance(obj, Node) and key not in self._pods_by_node:
            self._loads.pop(key, None)

    def indexed(self, index: BaseIndex[Any, Contents]) -> Contents:
        """What an index holds, in the order of the puts. It is built when first read, and kept current from then on."""
        _, table, _ = self._indexes.get(index) or self._build(index)
        return cast(Contents, table)

    def _build(self, index: BaseIndex[Any, Any], built: Table | None = None) -> _KeptIndex:
        if index.within:
            _, members, narrower = self._indexes.get(index.within) or self._build(index.within)
            sources, keepers = [members], [narrower]
        else:
            kinds = [kind for kind in self._objects if issubclass(type_of(kind), index.kind)]
            sources = [self._objects[kind] for kind in kinds]
            keepers = [self._indexes_of_kind[kind] for kind in kinds if kind in KINDS]
            keepers += [self._custom_indexes] if issubclass(CustomResource, index.kind) else []
        table: Table = built or {}
        for objects in sources if built is None else ():
            for key, obj in objects.items():
                index.add(table, key, obj)
        # Only now, so that an error above leaves no half-built index.
        kept = self._indexes[index] = (index, table, [])
        for indexes in keepers:
            indexes.append(kept)
        return kept

    def hear(self, heartbeats: Mapping[str, Heartbeat]) -> None:
        """Take these as all the heartbeats there are. Polls use it instead of keeping the Leases."""
        self.heartbeats = {
            name: _with_steady_skew(beat, self.heartbeats.get(name)) for name, beat in heartbeats.items()
        }

    def all(self, object_type: type[T]) -> Mapping[str, T]:
        return self._objects[object_type.kind]

    def of_kind(self, kind: str) -> Mapping[str, KubeObject]:
        return self._objects.get(kind, {})

    def custom_kinds(self) -> list[str]:
        """Those of which it holds an object."""
        return [kind for kind, objects in self._objects.items() if objects and kind not in KINDS]

    def reads_owners_like(self, workload: Ref) -> bool:
        """Whether it holds, or has held, a custom resource of that kind."""
        kinds = (kind for kind in self._objects if kind not in KINDS and kind not in self.dropped_kinds)
        return any(as_owner(kind) == workload.kind and self.knows(kind) for kind in kinds)

    def custom_controller(self, obj: KubeObject) -> CustomResource | None:
        """The custom resource that controls it, if that is read. It may be cluster-wide."""
        owner, known = obj.controller, self.of_kind(obj.full_controller_kind)
        found = owner and (known.get(owner.key) or known.get(owner.name))
        return found if isinstance(found, CustomResource) else None

    def custom_owner(self, workload: Ref) -> CustomResource | None:
        """The same, for a workload's reference, which need not have the group."""
        return next(map(self.custom_controller, self.children_of(workload)), None)

    def get(self, ref: Ref) -> KubeObject | None:
        kind, namespace, name = ref
        objects = self._objects.get(kind)
        return objects.get(object_key(namespace, name)) if objects else None

    def knows(self, kind: str) -> bool:
        """Whether an absent object of this kind can be taken to be gone."""
        return kind not in self.missing

    def labels_of_namespace(self, name: str) -> Mapping[str, str]:
        namespace = self._objects["Namespace"].get(name)
        return namespace.metadata.labels if namespace else {}

    def shows_namespace(self, name: str) -> bool:
        """Whether it holds that Namespace, or anything in it."""
        inside = (obj.namespace == name for objects in self._objects.values() for obj in objects.values())
        return name in self._objects["Namespace"] or any(inside)

    def pods_on(self, node: str) -> Collection[Pod]:
        """With an empty name, the pods that no node has been chosen for."""
        return self._pods_by_node.get(node, {}).values()

    def children_of(self, controller: Ref) -> Collection[KubeObject]:
        return self._by_controller.get(controller, {}).values()

    def controllers(self) -> Collection[Ref]:
        """Everything that owns an object here, whether or not it is here itself."""
        return self._by_controller.keys()

    def pods_of(self, owner: Ref) -> list[Pod]:
        """Its own pods, and those of its ReplicaSets or Jobs."""
        pods: list[Pod] = []
        for child in self.children_of(owner):
            if isinstance(child, Pod):
                pods.append(child)
            elif child.kind in self._top_owners:
                pods += [pod for pod in self.children_of(child.ref) if isinstance(pod, Pod)]
        return pods

    def top_owner(self, obj: KubeObject) -> Ref | None:
        """The workload that people know an object by, such as a pod's Deployment or CronJob."""
        metadata = obj.metadata
        for owner in metadata.owner_references:
            if owner.controller:
                break
        else:
            return None
        if (above := self._top_owners.get(owner.kind)) is not None:
            if top := above.get(object_key(metadata.namespace, owner.name)):
                return top
            # Without the ReplicaSet, its name still gives the Deployment away.
            deployment, _, suffix = owner.name.rpartition("-")
            if deployment and suffix == metadata.labels.get("pod-template-hash"):
                return Ref("Deployment", metadata.namespace, deployment)
        return None if owner.kind == "Node" else ref_from_tuple((owner.kind, metadata.namespace, owner.name))

    def top_owner_by_name(self, pod: Ref) -> Ref | None:
        """For a pod that has gone, as its events outlive it."""
        name, _, suffix = pod.name.rpartition("-")
        kinds = ["ReplicaSet", "DaemonSet", "Job"] if _RANDOM_SUFFIX.fullmatch(suffix) else []
        for kind in kinds + (["StatefulSet"] if suffix.isdecimal() else []):
            if maker := self.get(Ref(kind, pod.namespace, name)):
                return (maker.controller if isinstance(maker, ReplicaSet | Job) else None) or maker.ref
        return None

    def events_about(self, obj: KubeObject) -> list[Event]:
        """Leaves out the events of an earlier pod with the same name."""
        metadata = obj.metadata
        if not (by_key := self._events_by_object.get((obj.kind, metadata.namespace, metadata.name))):  # type: ignore[call-overload]
            return []
        events = by_key.values()
        if isinstance(obj, Pod) and obj.uid:
            return [event for event in events if event.involved_object.uid in ("", obj.uid, obj.kubelet_uid)]
        return list(events)

    def events_with_reason(self, reason: str) -> Collection[Event]:
        return self.indexed(EVENTS_BY_REASON).get(reason, {}).values()

    def load_on(self, node: str) -> NodeLoad:
        load = self._loads.get(node)
        if load is None:
            load = self._loads[node] = load_of(self.pods_on(node))
        return load

    def assume_load(self, node: str, load: NodeLoad) -> None:
        """For a snapshot that holds a node but not all of its pods. Call it after the last `put`."""
        self._loads[node] = load

    def server_time(self, node: str, moment: datetime) -> datetime:
        """A time that a node wrote, such as a container's start, on the API server's clock."""
        beat = self.heartbeats.get(node)
        return moment - timedelta(seconds=beat.skew_seconds) if beat and beat.skew_seconds else moment

    def first_seen(self, event: Event) -> datetime | None:
        return event.first_seen and self.server_time(event.reporting_node, event.first_seen)

    def last_seen(self, event: Event) -> datetime | None:
        return event.last_seen and self.server_time(event.reporting_node, event.last_seen)

    def _shift_load(self, pod: Pod, sign: int) -> None:
        node = pod.spec.node_name
        if node not in self.nodes:
            self._loads.pop(node, None)
        elif load := self._loads.get(node):
            self._loads[node] = load_with(load, pod, sign)


def _with_steady_skew(beat: Heartbeat, before: Heartbeat | None) -> Heartbeat:
    """Measured skew wobbles by a second, which would reword every finding that gives a time from that node."""
    if before and beat.skew_seconds and abs(beat.skew_seconds - before.skew_seconds) <= SKEW_NOISE.total_seconds():
        return replace(beat, skew_seconds=before.skew_seconds)
    return beat


def _add(indexes: list[_KeptIndex], key: str, obj: KubeObject) -> None:
    for index, table, narrower in indexes:
        index.add(table, key, obj)
        if narrower and key in table:
            _add(narrower, key, obj)


def _discard(indexes: list[_KeptIndex], key: str, obj: KubeObject) -> None:
    for index, table, narrower in indexes:
        if narrower and key in table:
            _discard(narrower, key, obj)
        index.discard(table, key, obj)
