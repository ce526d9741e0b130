"""One cluster at one moment, with the recent past that rules need."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar

from msgspec.structs import replace

from health.findings import Finding
from health.nodes.leases import SKEW_NOISE, Heartbeat, heartbeat_of
from health.objects.event import Event
from health.objects.kinds import KINDS
from health.objects.meta import KubeObject, Ref
from health.objects.node import NODE_LEASE_NAMESPACE, Lease, Node
from health.objects.pod import Pod
from health.objects.service import Service
from health.objects.workloads import Workload
from health.pods.evictions import Ledger
from health.pods.requests import NodeLoad, load_of, load_with
from health.state.absence import Absence
from health.state.pod_index import PodGroups
from health.state.recent_past import History
from health.state.service_index import ServiceIndex
from health.usage.readings import NodeReadings

T = TypeVar("T", bound=KubeObject)
Key = TypeVar("Key")
# Counts as a missing kind when only some namespaces are read.
OTHER_PODS = "other namespaces' Pod"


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
        self.open_findings: dict[str, Finding] = {}
        # By id, findings that ended lately while their object was not yet well, each with when that was.
        self.unconfirmed: dict[str, tuple[Finding, datetime]] = {}
        # How many objects have a `kubevitals/ignore`. With none, no finding's owners need to be looked up.
        self.ignoring = 0
        self.ledger = Ledger()
        self.history = History()

        self._objects: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.nodes: Mapping[str, Node] = self._objects["Node"]
        self.pods: Mapping[str, Pod] = self._objects["Pod"]
        self.unsettled_pods: dict[str, Pod] = {}
        self.pod_groups = PodGroups()
        self.service_index = ServiceIndex()
        self._pods_by_node: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._by_controller: defaultdict[Ref, dict[str, Any]] = defaultdict(dict)
        self._events_by_object: defaultdict[Ref, dict[str, Event]] = defaultdict(dict)
        self._events_by_reason: defaultdict[str, dict[str, Event]] = defaultdict(dict)
        self._loads: dict[str, NodeLoad] = {}

    def put(self, obj: KubeObject) -> None:
        key, objects = obj.key, self._objects[obj.kind]
        if key in objects:
            self.remove(obj.kind, key)
        objects[key] = obj
        if obj.metadata.annotations.ignored_rules:
            self.ignoring += 1
        if controller := obj.controller:
            self._by_controller[controller][key] = obj
        if isinstance(obj, Pod):
            self._pods_by_node[obj.node][key] = obj
            self._shift_load(obj, 1)
            settled = obj.is_settled
            self.pod_groups.add(key, obj, settled=settled)
            self.service_index.add_pod(key, obj)
            if not settled:
                self.unsettled_pods[key] = obj
        elif isinstance(obj, Service):
            self.service_index.add_service(obj)
        elif isinstance(obj, Event):
            self._events_by_object[obj.about][key] = obj
            self._events_by_reason[obj.reason][key] = obj
        elif isinstance(obj, Lease) and obj.namespace == NODE_LEASE_NAMESPACE and (beat := heartbeat_of(obj)):
            self.heartbeats[obj.name] = _with_steady_skew(beat, self.heartbeats.get(obj.name))

    def remove(self, kind: str, key: str) -> None:
        obj = self._objects[kind].pop(key, None)
        if obj is None:
            return
        if obj.metadata.annotations.ignored_rules:
            self.ignoring -= 1
        if controller := obj.controller:
            _unindex(self._by_controller, controller, key)
        if isinstance(obj, Pod):
            _unindex(self._pods_by_node, obj.node, key)
            self._shift_load(obj, -1)
            self.unsettled_pods.pop(key, None)
            self.pod_groups.discard(key)
            self.service_index.discard_pod(key, obj)
        elif isinstance(obj, Service):
            self.service_index.discard_service(key)
        elif isinstance(obj, Event):
            _unindex(self._events_by_object, obj.about, key)
            _unindex(self._events_by_reason, obj.reason, key)
        elif isinstance(obj, Node) and key not in self._pods_by_node:
            self._loads.pop(key, None)

    def hear(self, heartbeats: Mapping[str, Heartbeat]) -> None:
        """Take these as all the heartbeats there are. Polls use it instead of keeping the Leases."""
        self.heartbeats = {
            name: _with_steady_skew(beat, self.heartbeats.get(name)) for name, beat in heartbeats.items()
        }

    def all(self, object_type: type[T]) -> Mapping[str, T]:
        return self._objects[object_type.kind]

    def get(self, ref: Ref) -> KubeObject | None:
        objects = self._objects.get(ref.kind)
        return objects.get(ref.key) if objects else None

    def knows(self, kind: str) -> bool:
        """Whether an absent object of this kind can be taken to be gone."""
        return kind not in self.missing

    def labels_of_namespace(self, name: str) -> Mapping[str, str]:
        namespace = self._objects["Namespace"].get(name)
        return namespace.metadata.labels if namespace else {}

    def pods_on(self, node: str) -> Collection[Pod]:
        """With an empty name, the pods that no node has been chosen for."""
        return self._pods_by_node.get(node, {}).values()

    def children_of(self, controller: Ref) -> Collection[KubeObject]:
        return self._by_controller.get(controller, {}).values()

    def controllers(self) -> Collection[Ref]:
        """Everything that owns an object here, whether or not it is here itself."""
        return self._by_controller.keys()

    def pods_of(self, owner: Ref) -> Iterator[Pod]:
        """Its own pods, and those of its ReplicaSets or Jobs."""
        for child in self.children_of(owner):
            if isinstance(child, Pod):
                yield child
            elif isinstance(child, Workload):
                yield from (pod for pod in self.children_of(child.ref) if isinstance(pod, Pod))

    def top_owner(self, obj: KubeObject) -> Ref | None:
        """The workload that people know an object by, such as a pod's Deployment or CronJob."""
        owner = obj.controller
        if owner is None or owner.kind == "Node":
            return None
        if owner.kind not in ("ReplicaSet", "Job"):
            return owner
        if between := self.get(owner):
            return between.controller or owner
        # Without the ReplicaSet, its name still gives the Deployment away.
        deployment, _, suffix = owner.name.rpartition("-")
        if deployment and suffix == obj.metadata.labels.get("pod-template-hash"):
            return Ref("Deployment", owner.namespace, deployment)
        return owner

    def events_about(self, obj: KubeObject) -> list[Event]:
        """Leaves out the events of an earlier pod with the same name."""
        if obj.ref not in self._events_by_object:
            return []
        events = self._events_by_object[obj.ref].values()
        if isinstance(obj, Pod) and obj.uid:
            return [event for event in events if event.involved_object.uid in ("", obj.uid, obj.kubelet_uid)]
        return list(events)

    def events_with_reason(self, reason: str) -> Collection[Event]:
        return self._events_by_reason.get(reason, {}).values()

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
        if pod.node not in self.nodes:
            self._loads.pop(pod.node, None)
        elif load := self._loads.get(pod.node):
            self._loads[pod.node] = load_with(load, pod, sign)


def _with_steady_skew(beat: Heartbeat, before: Heartbeat | None) -> Heartbeat:
    """Measured skew wobbles by a second, which would reword every finding that gives a time from that node."""
    if before and beat.skew_seconds and abs(beat.skew_seconds - before.skew_seconds) <= SKEW_NOISE.total_seconds():
        return replace(beat, skew_seconds=before.skew_seconds)
    return beat


def _unindex(index: dict[Key, dict[str, Any]], group: Key, key: str) -> None:
    members = index.get(group)
    if members is not None:
        members.pop(key, None)
        if not members:
            del index[group]
