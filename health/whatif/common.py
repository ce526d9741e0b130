"""What the predictions share."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from difflib import get_close_matches
from typing import Self, TypeVar

from msgspec import Struct

from health.errors import InputError
from health.objects.admission import PriorityClass, ServiceAccount
from health.objects.meta import KubeObject
from health.objects.node import Node
from health.objects.pod import Pod
from health.state.absence import Absence
from health.state.snapshot import Snapshot
from health.text.words import some_of

_Object = TypeVar("_Object", bound=KubeObject)


class PodOutcome(Struct, frozen=True):
    namespace: str
    name: str
    node: str | None
    why: str

    @classmethod
    def of(cls, pod: Pod, why: str) -> Self:
        return cls(pod.namespace, pod.name, pod.node or None, why)


class RemovedPod(Struct, frozen=True):
    namespace: str
    name: str
    node: str | None
    criterion: str
    why: str


class ScaleDown(Struct, frozen=True):
    # In the order of removal.
    pods: list[RemovedPod]
    # The controller compares ages, so after this the answer can differ.
    holds_until: datetime | None
    notes: list[str]


def unknown_name(what: str, name: str, known: Iterable[str]) -> InputError:
    names = list(known)
    if nearest := get_close_matches(name, names, n=1):
        return InputError(f"there is no {what} {name!r}; did you mean {nearest[0]!r}?")
    return InputError(f"there is no {what} {name!r}; " + (f"there are {some_of(names)}" if names else "there are none"))


def require(snapshot: Snapshot, *kinds: str) -> None:
    for kind in kinds:
        if not snapshot.knows(kind):
            raise InputError(f"this prediction needs the {kind}s: {snapshot.missing[kind]}")


def is_read(snapshot: Snapshot, kind: str) -> bool:
    """kubectl leaves no trace of a kind of which there is none. A dump that even has these two asked for every kind."""
    is_full_dump = snapshot.knows(ServiceAccount.kind) and snapshot.knows(PriorityClass.kind)
    return snapshot.knows(kind) or (is_full_dump and snapshot.absences.get(kind) is Absence.NOT_IN_INPUT)


def node_named(snapshot: Snapshot, name: str) -> Node:
    if name not in snapshot.nodes:
        require(snapshot, "Node")
        raise unknown_name("node", name, snapshot.nodes)
    return snapshot.nodes[name]


def nodes_in_zone(snapshot: Snapshot, zone: str) -> list[str]:
    require(snapshot, "Node")
    names = sorted(node.name for node in snapshot.nodes.values() if zone and node.zone == zone)
    if not names:
        raise unknown_name("zone", zone, {node.zone for node in snapshot.nodes.values()} - {""})
    return names


def by_namespace(objects: Iterable[_Object]) -> defaultdict[str, list[_Object]]:
    grouped = defaultdict(list)
    for each in objects:
        grouped[each.namespace].append(each)
    return grouped


def is_active(pod: Pod) -> bool:
    return not pod.is_finished and not pod.is_terminating


def would_move(pod: Pod) -> bool:
    """Whether it needs another node when its own goes. DaemonSet and static pods belong to their node."""
    metadata = pod.metadata
    return not (metadata.deletion_timestamp or metadata.annotations.mirror or pod.is_finished or pod.is_daemon)


def is_fargate(node: Node) -> bool:
    """Fargate makes a node for each pod, so a replacement always has room."""
    return node.metadata.labels.get("eks.amazonaws.com/compute-type") == "fargate"
