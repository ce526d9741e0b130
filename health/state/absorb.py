"""Apply what a poll or a dump brought to a snapshot, and note what is worth keeping on the way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from health.change_ledger.detection import TRACKED_KINDS, Edit, changes_in
from health.change_ledger.entries import ChangeEntry
from health.downtime.turns import note_turns
from health.objects.event import Event
from health.objects.meta import KubeObject, Ref
from health.objects.node import Node
from health.objects.pod import UNSETTLED_PODS, Pod
from health.objects.service import Service
from health.pods.eviction_traces import announced_eviction_of, eviction_of_event, eviction_of_pod
from health.pods.evictions import Eviction
from health.pods.probe_failures import ProbeFailure, new_probe_failures
from health.pods.restarts import Restart, restarts_between, with_true_restarts
from health.pods.terminations import Termination, deletion_requested_at, gone_at
from health.state.same_state import is_same_state
from health.state.snapshot import Snapshot
from health.util.progress import OnProgress, reporting, unreported

# Heartbeats give clock skew and owners give names, so both come before pods. Events are read against the pods.
KIND_ORDER = {"Lease": 0, "Pod": 2, "Event": 3}


class Change(NamedTuple):
    obj: KubeObject
    deleted: bool = False


@dataclass(slots=True)
class KindUpdate:
    kind: str
    # Every object of the kind, if it was listed. `changes` came after.
    listed: Sequence[KubeObject] | None = None
    changes: Sequence[Change] = ()
    # The known objects were read by a release that kept other fields, so they may differ without having changed.
    reread: bool = False
    # Set if `listed` is all that one namespace has, and says nothing of the others.
    namespace: str = ""


@dataclass(slots=True)
class Delta:
    """What the store has to write."""

    # The new state of each object that changed; None if it is gone.
    current: dict[Ref, KubeObject | None] = field(default_factory=dict)
    # Objects that were there before and have changed or gone.
    superseded: set[Ref] = field(default_factory=set)
    # The last state of pods and nodes that went, where no earlier poll saw it.
    last_states: list[KubeObject] = field(default_factory=list)
    evictions: dict[str, Eviction] = field(default_factory=dict)
    probe_failures: list[ProbeFailure] = field(default_factory=list)
    terminations: list[Termination] = field(default_factory=list)
    # The ids of evictions whose time may correct the stored one.
    redated: set[str] = field(default_factory=set)
    # Kinds that were read again after an upgrade. A difference in their objects need not be anyone's change.
    reread: set[str] = field(default_factory=set)
    changes: list[ChangeEntry] = field(default_factory=list)
    restarts: list[Restart] = field(default_factory=list)


def absorb(
    snapshot: Snapshot,
    updates: Iterable[KindUpdate],
    now: datetime,
    *,
    first_poll: bool = False,
    on_progress: OnProgress = unreported,
) -> Delta:
    snapshot.previous_poll_at, snapshot.polled_at = snapshot.polled_at, now
    snapshot.turns = {}
    snapshot.ledger.forget_old(now)
    snapshot.history.forget_old(now)
    absorber = _Absorber(snapshot, now, first_poll)
    for update in sorted(updates, key=lambda update: KIND_ORDER.get(update.kind, 1)):
        if update.reread:
            absorber.delta.reread.add(update.kind)
        if update.listed is not None:
            absorber.delete_unlisted(update.kind, update.listed, update.namespace)
            for obj in reporting(update.listed, on_progress):
                absorber.put(_corrected(obj), listed=True)
        for obj, deleted in reporting(update.changes, on_progress):
            if deleted:
                absorber.delete(_corrected(obj), watched=True)
            else:
                absorber.put(_corrected(obj))
    _forget_harmless_service_changes(snapshot)
    snapshot.history.pods_last_read_at = None if snapshot.knows("Pod") else absorber.pods_last_read_at
    absorber.delta.changes = changes_in(absorber.edits, snapshot, now)
    return absorber.delta


def _corrected(obj: KubeObject) -> KubeObject:
    """Done on the way in, so that rules, ledgers and pages all have one count."""
    return with_true_restarts(obj) if isinstance(obj, Pod) and obj.status.phase != "Running" else obj


def _is_made_since(obj: KubeObject, last_look: datetime | None) -> bool:
    """As opposed to only new to us, as in a first list."""
    created = obj.metadata.creation_timestamp
    return last_look is not None and created is not None and created >= last_look.replace(microsecond=0)


def _forget_harmless_service_changes(snapshot: Snapshot) -> None:
    changes, index = snapshot.history.service_changes, snapshot.service_index
    doubtful = {service.key: service for service in index.doubtful()} if changes else {}
    for key, change in list(changes.items()):
        if key not in doubtful or set(change.served) <= set(index.served_ports(doubtful[key])):
            del changes[key]


def _with_times_of_checks(obj: KubeObject, old: KubeObject | None, now: datetime) -> KubeObject:
    """They are stored with the object, so a check's `for` goes on counting after a restart."""
    known = {(each.id, each.error): each for each in (old.metadata.checks if old else ())}
    checks = tuple(known.get((each.id, each.error)) or replace(each, since=now) for each in obj.metadata.checks)
    return replace(obj, metadata=replace(obj.metadata, checks=checks))


class _Absorber:
    def __init__(self, snapshot: Snapshot, now: datetime, first_poll: bool) -> None:
        self.snapshot = snapshot
        self.now = now
        self.first_poll = first_poll
        self.pods_last_read_at = snapshot.history.pods_last_read_at or snapshot.previous_poll_at
        self._unsettled = snapshot.indexed(UNSETTLED_PODS)
        self.delta = Delta()
        self.departed_pods: dict[str, Pod] = {}
        self.edits: list[Edit] = []

    def delete_unlisted(self, kind: str, listed: Sequence[KubeObject], namespace: str) -> None:
        known = self.snapshot.of_kind(kind)
        if known:
            for key in known.keys() - {obj.key for obj in listed}:
                if namespace in ("", known[key].namespace):
                    self.delete(known[key], watched=False)

    def put(self, obj: KubeObject, *, listed: bool = False) -> None:
        ref = obj.ref
        old = self.snapshot.get(ref)
        is_successor = old is not None and old.uid != obj.uid
        if old is not None and is_successor:
            self.delete(old, watched=False)
            old = None
        if obj.metadata.checks and not self.snapshot.is_one_look:
            obj = _with_times_of_checks(obj, old, self.now)
        if old is not None and is_same_state(old, obj, self.snapshot):
            if isinstance(obj, Node):
                self.snapshot.put(obj)
            return
        self.snapshot.put(obj)
        self._note_change(ref, old, obj)
        if isinstance(obj, Pod):
            self._count_restarts(old if isinstance(old, Pod) else None, obj)
        if old or is_successor or not listed or _is_made_since(obj, self.snapshot.previous_poll_at):
            note_turns(old, obj, self.snapshot)
            if obj.kind in TRACKED_KINDS:
                self._note_edit(obj.kind, old, obj)
        if old is not None and obj.kind in self.delta.reread and self._was_counted(old, obj):
            return
        if isinstance(obj, Pod):
            self._observe_pod(old if isinstance(old, Pod) else None, obj, gone=False)
        elif isinstance(obj, Event):
            self._observe_event(old if isinstance(old, Event) else None, obj)
        elif isinstance(obj, Service) and isinstance(old, Service):
            self._observe_service(old, obj)

    def delete(self, last: KubeObject, *, watched: bool) -> None:
        ref = last.ref
        old = self.snapshot.get(ref)
        if old is not None and old.uid != last.uid:
            return
        if isinstance(last, Pod | Node) and (
            old is None or ref in self.delta.current or not is_same_state(old, last, self.snapshot)
        ):
            self.delta.last_states.append(last)
        if isinstance(last, Pod):
            self._count_restarts(old if isinstance(old, Pod) else None, last)
            self._observe_pod(old if isinstance(old, Pod) else None, last, gone=True)
            self._observe_departure(last, watched)
        if old is not None:
            note_turns(old, last, self.snapshot)
            note_turns(last, None, self.snapshot)
            self.snapshot.remove(ref.kind, ref.key)
            self._note_change(ref, old, None)
            if ref.kind in TRACKED_KINDS:
                self._note_edit(ref.kind, old, None)

    def _count_restarts(self, old: Pod | None, pod: Pod) -> None:
        """Those of a pod that was there before we looked are of unknown age, and are left out."""
        if old or _is_made_since(pod, self.pods_last_read_at):
            self.delta.restarts += restarts_between(old, pod, self.snapshot, self.pods_last_read_at, self.now)

    def _note_edit(self, kind: str, old: KubeObject | None, new: KubeObject | None) -> None:
        if kind not in self.delta.reread:
            self.edits.append(Edit(old, new))

    def _was_counted(self, old: KubeObject, new: KubeObject) -> bool:
        """Whether the ledgers got all that `new` has to tell when `old` was read. They may have forgotten it since."""
        if isinstance(old, Event) and isinstance(new, Event):
            return (old.occurrences, old.last_seen) == (new.occurrences, new.last_seen)
        if isinstance(old, Pod) and old.metadata.deletion_timestamp == new.metadata.deletion_timestamp:
            return eviction_of_pod(old, self.snapshot, self.now) is not None
        return False

    def _note_change(self, ref: Ref, old: KubeObject | None, new: KubeObject | None) -> None:
        if old is not None and ref not in self.delta.current:
            self.delta.superseded.add(ref)
        self.delta.current[ref] = new
        self.snapshot.history.observe(old, new, self.now)

    def _observe_pod(self, old: Pod | None, pod: Pod, *, gone: bool) -> None:
        if not gone and pod.key not in self._unsettled:
            return
        self._enter(eviction_of_pod(pod, self.snapshot, self.now, gone=gone))
        if (gone or pod.is_terminating) and not (old and old.is_terminating):
            self._enter(announced_eviction_of(pod, self.snapshot, self.now))
        if old and not deletion_requested_at(pod) and (requested_at := deletion_requested_at(old)):
            self.snapshot.history.deletion_requests[pod.uid] = requested_at

    def _observe_service(self, old: Service, new: Service) -> None:
        if (old.spec.selector, old.spec.ports) != (new.spec.selector, new.spec.ports):
            # Pods are absorbed after Services, so these are still the pods of the poll before.
            self.snapshot.history.observe_service_change(old, self.snapshot.service_index.served_ports(old), self.now)

    def _observe_departure(self, pod: Pod, watched: bool) -> None:
        self.departed_pods[pod.key] = pod
        requested_at = self.snapshot.history.deletion_requests.pop(pod.uid, None) or deletion_requested_at(pod)
        # After a relist we only know that it went at some time.
        if requested_at is None or not watched:
            return
        at = gone_at(pod, requested_at, self.now)
        node, workload = self.snapshot.nodes.get(pod.node), self.snapshot.top_owner(pod)
        termination = Termination(
            namespace=pod.namespace,
            name=pod.name,
            uid=pod.uid,
            node=pod.node,
            requested_at=requested_at,
            at=at,
            seconds=(at - requested_at).total_seconds(),
            grace_seconds=pod.spec.termination_grace_period_seconds,
            kubelet_version=node.status.node_info.kubelet_version if node else "",
            runtime_version=node.status.node_info.container_runtime_version if node else "",
            workload_kind=workload.kind if workload else "",
            workload_name=workload.name if workload else "",
            is_exact=requested_at < at == pod.metadata.deletion_timestamp,
        )
        self.delta.terminations.append(termination)
        self.snapshot.history.observe_termination(termination)

    def _observe_event(self, old: Event | None, event: Event) -> None:
        if event.involved_object.kind != "Pod":
            return
        key = event.about.key
        pod = self.departed_pods.get(key) or self.snapshot.pods.get(key)
        # An event that grows reports something new. One seen for the first time may sum up what is known.
        earliest = None if old else self.snapshot.first_seen(event)
        # Old kubelets wipe an evicted pod's status, so that only its event says when it happened.
        is_wiped = old is None and pod is not None and pod.is_finished and not pod.status.conditions
        self._enter(eviction_of_event(event, pod, self.snapshot, self.now), earliest, redates=is_wiped)
        if failures := new_probe_failures(old, event, pod, self.snapshot, self.now, first_poll=self.first_poll):
            self.delta.probe_failures.append(failures)

    def _enter(self, eviction: Eviction | None, earliest: datetime | None = None, *, redates: bool = False) -> None:
        if eviction and (entry := self.snapshot.ledger.enter(eviction, earliest, redates=redates)):
            self.delta.evictions[entry.id] = entry
            if redates:
                self.delta.redated.add(entry.id)
