"""A workload's revisions: one for each pod template that it has had."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.revisions import ControllerRevision
from health.objects.template import PodTemplate
from health.objects.workloads import ReplicaSet, Workload
from health.state.snapshot import Snapshot
from health.text.parts import Text
from health.text.saying import quote, say
from health.workloads.departures import revision_name


@dataclass(frozen=True, slots=True)
class Revision:
    workload: Ref
    # As `kubectl rollout history` counts. None if the revision is known only from its pods.
    number: int | None
    # That of its ReplicaSet or ControllerRevision.
    name: str
    template: PodTemplate | None
    created_at: datetime | None
    pods: Sequence[Pod]
    # A rollback gives an old revision a new number, so `created_at` is not when it was rolled out.
    is_reused: bool = False

    @property
    def title(self) -> Text:
        return say("revision {which}", which=self.number or quote(self.workload, self.name))


def revisions_of(workload: Workload, snapshot: Snapshot, pods: Iterable[Pod] = ()) -> list[Revision]:
    """Oldest first, each with its share of `pods`. Where no revisions were read, the pods stand in for them."""
    by_name = defaultdict(list)
    for pod in pods:
        by_name[revision_name(pod)].append(pod)
    numbered: list[tuple[int, ReplicaSet | ControllerRevision, PodTemplate | None]] = []
    for child in snapshot.children_of(workload.ref):
        if isinstance(child, ControllerRevision):
            numbered.append((child.revision, child, child.template))
        elif isinstance(child, ReplicaSet):
            number_text = child.metadata.annotations.revision or child.metadata.annotations.rollout_revision
            if number_text.isdecimal():
                numbered.append((int(number_text), child, child.spec.template))
    revisions: list[Revision] = []
    for number, child, template in sorted(numbered, key=lambda entry: entry[0]):
        created = child.metadata.creation_timestamp
        is_older = any(created and each.created_at and created < each.created_at for each in revisions)
        is_reused = is_older or bool(child.metadata.annotations.revision_history)
        its_pods = by_name.get(child.name, [])
        revisions.append(Revision(workload.ref, number, child.name, template, created, its_pods, is_reused))
    if revisions:
        return revisions
    revisions = [_from_pods(workload.ref, name, members) for name, members in by_name.items() if name]
    newest = workload.status.update_revision
    return sorted(revisions, key=lambda r: (r.name == newest, r.created_at.timestamp() if r.created_at else 0))


def _from_pods(workload: Ref, name: str, pods: list[Pod]) -> Revision:
    """Only the containers make the template, since a controller gives each pod its own volumes and placement."""
    spec = {"containers": pods[0].spec.containers, "initContainers": pods[0].spec.init_containers}
    template = msgspec.convert({"spec": msgspec.to_builtins(spec)}, PodTemplate)
    created = min(filter(None, (pod.metadata.creation_timestamp for pod in pods)), default=None)
    return Revision(workload, None, name, template, created, pods)
