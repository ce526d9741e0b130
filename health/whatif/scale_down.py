"""Which pods go when a Deployment or a StatefulSet is scaled down."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from health.errors import InputError
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.workloads import Deployment, ReplicaSet, StatefulSet
from health.state.snapshot import Snapshot
from health.text.words import count_of
from health.whatif.common import RemovedPod, ScaleDown, is_active, require, unknown_name
from health.whatif.deletion_order import DeletionOrder, deletion_cost, most_restarts
from health.whatif.stateful_scale_down import stateful_scale_down

SCALABLE_KINDS = (Deployment.kind, StatefulSet.kind)


def scale_down(
    snapshot: Snapshot, namespace: str, name: str, replicas: int, now: datetime, kind: str = ""
) -> ScaleDown:
    """With no `kind`, it is the Deployment of that name, or else the StatefulSet."""
    if replicas < 0:
        raise InputError("the number of replicas can't be negative")
    require(snapshot, "Pod")
    ref, deployments = Ref(Deployment.kind, namespace, name), _replica_sets_by_deployment(snapshot)
    known = {Deployment.kind: [each.key for each in deployments], StatefulSet.kind: list(snapshot.all(StatefulSet))}
    if kind == StatefulSet.kind:
        require(snapshot, kind)
    kinds = [kind] if kind else [each for each in SCALABLE_KINDS if known[each]] or [Deployment.kind]
    found = next((each for each in kinds if ref.key in known[each]), None)
    if found is None:
        raise unknown_name(" or ".join(kinds), ref.key, (key for each in kinds for key in known[each]))
    if found == StatefulSet.kind:
        return stateful_scale_down(snapshot.all(StatefulSet)[ref.key], replicas, snapshot)
    active = {each: [pod for pod in snapshot.pods_of(each) if is_active(pod)] for each in sorted(deployments[ref])}
    return _of_deployment(snapshot, ref, {each: pods for each, pods in active.items() if pods}, replicas, now)


def _of_deployment(
    snapshot: Snapshot, ref: Ref, by_set: Mapping[Ref, Sequence[Pod]], replicas: int, now: datetime
) -> ScaleDown:
    related = [pod for pods in by_set.values() for pod in pods]
    order = DeletionOrder(related, now)
    sizes, notes = dict.fromkeys(by_set, replicas), []
    if len(by_set) > 1:
        sizes = _proportional_sizes(snapshot, ref, by_set, replicas)
        notes.append("A rollout is under way: its ReplicaSets shrink in proportion, and then the rollout goes on.")
    removed = []
    for replica_set, pods in by_set.items():
        ranked = order.sorted(pods)
        count = max(len(ranked) - sizes[replica_set], 0)
        removed += [_explained(pod, ranked[count] if count < len(ranked) else None, order) for pod in ranked[:count]]
    if not removed:
        notes.append(f"No pod goes: {ref.key} has {count_of(len(related), 'active pod')}.")
    is_a_choice = 0 < len(removed) < len(related)
    return ScaleDown(removed, order.holds_until(related) if is_a_choice else None, notes)


def _replica_sets_by_deployment(snapshot: Snapshot) -> dict[Ref, list[Ref]]:
    """Works from the pods, since a dump may lack the ReplicaSets and the Deployment."""
    owners: dict[Ref, list[Ref]] = {other.ref: [] for other in snapshot.all(Deployment).values()}
    for controller in snapshot.controllers():
        if controller.kind == "ReplicaSet":
            owner = snapshot.top_owner(next(iter(snapshot.children_of(controller))))
            if owner and owner.kind == "Deployment":
                owners.setdefault(owner, []).append(controller)
    return owners


def _proportional_sizes(
    snapshot: Snapshot, ref: Ref, by_set: Mapping[Ref, Sequence[Pod]], replicas: int
) -> dict[Ref, int]:
    """How the Deployment controller shares a new size, surge included, among ReplicaSets."""
    sizes, created = {}, {}
    for key, pods in by_set.items():
        replica_set = snapshot.all(ReplicaSet).get(key.key)
        sizes[key] = replica_set.desired if replica_set else len(pods)
        created[key] = str((replica_set or pods[0]).metadata.creation_timestamp)
    ceiling_before, ceiling = sum(sizes.values()), replicas
    if deployment := snapshot.all(Deployment).get(ref.key):
        ceiling_before = deployment.surge_ceiling
        ceiling = replace(deployment, spec=replace(deployment.spec, replicas=replicas)).surge_ceiling if replicas else 0
    to_remove = sum(sizes.values()) - ceiling
    largest_first = sorted(sizes, key=lambda key: (-sizes[key], created[key]))
    if to_remove <= 0:
        return sizes
    for key in largest_first:
        if to_remove:
            share = min(sizes[key] - math.floor(sizes[key] * ceiling / max(ceiling_before, 1) + 0.5), to_remove)
            sizes[key] -= share
            to_remove -= share
    sizes[largest_first[0]] = max(sizes[largest_first[0]] - to_remove, 0)
    return sizes


def _explained(pod: Pod, spared: Pod | None, order: DeletionOrder) -> RemovedPod:
    """Say why this pod is removed and `spared`, the first pod that stays, is not."""
    if spared is None:
        return RemovedPod(pod.namespace, pod.name, pod.node or None, "all", "its ReplicaSet is scaled to zero")
    criterion = order.decide(pod, spared).criterion
    other, crowd = spared.name, order.pods_by_node
    reasons = {
        "unassigned": "it has no node yet",
        "phase": f"it is {pod.status.phase or 'Pending'}, and {other} is {spared.status.phase}",
        "not-ready": f"it is not Ready, and {other} is",
        "deletion-cost": f"its deletion cost is {deletion_cost(pod)}, against {deletion_cost(spared)} for {other}",
        "crowded-node": f"its node holds {crowd[pod.node]} of these pods, against {crowd[spared.node]} for {other}",
        "ready-time": f"it has been Ready for less time than {other}",
        "restarts": f"it has restarted more than {other} ({max(most_restarts(pod))} times)",
        "age": f"it is newer than {other}",
        "uid": f"it is about as old as {other} (the same power of two), and has the lower UID",
        "tie": f"nothing tells it from {other}, so either may go",
    }
    return RemovedPod(pod.namespace, pod.name, pod.node or None, criterion, reasons[criterion])
