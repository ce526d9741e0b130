"""A stored workload's revisions: what each changed, and how its pods do."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count

from health.objects.revisions import ControllerRevision
from health.state.snapshot import Snapshot
from health.workloads.differences import Difference, differences
from health.workloads.revisions import revisions_of
from store.labels import labels_from_text
from store.models import OtherVersion, WorkloadVersion
from store.queries.replicas import UNFINISHED, owned_by
from store.queries.viewpoint import Viewpoint

_MOST_SHOWN = 10
_HASH_LABELS = ("pod-template-hash", "controller-revision-hash")


@dataclass(frozen=True, slots=True)
class RevisionRow:
    number: int | None
    # None for one that a rollback brought back, at a time that it doesn't record.
    created_at: datetime | None
    images: list[str]
    # From the revision before. None for the oldest that is kept.
    differences: list[Difference] | None
    pods: int
    ready: int


def revision_rows(viewpoint: Viewpoint, workload: WorkloadVersion) -> list[RevisionRow]:
    """The newest first."""
    snapshot, inside = Snapshot(), {"namespace": workload.namespace}
    replica_sets = viewpoint.versions(WorkloadVersion).filter(
        owner_kind=workload.kind, owner_name=workload.name, **inside
    )
    others = viewpoint.versions(OtherVersion).filter(key__startswith=f"{ControllerRevision.kind}/{workload.ref.key}-")
    for row in replica_sets if workload.kind == "Deployment" else others:
        snapshot.put(row.object)
    pods, ready = Counter[str](), Counter[str]()
    staying = viewpoint.pods_to_narrow().filter(owned_by(workload.ref), UNFINISHED, deletion_at=None)
    for label_text, is_ready, count in staying.values_list("label_text", "ready").annotate(Count("pk")):
        labels = labels_from_text(label_text)
        mark = next(filter(None, map(labels.get, _HASH_LABELS)), "").rpartition("-")[2]
        pods[mark] += count
        ready[mark] += count * is_ready
    revisions, rows = revisions_of(workload.object, snapshot)[-_MOST_SHOWN - 1 :], []
    for before, each in zip([None, *revisions], revisions, strict=False):
        mark = each.name.rpartition("-")[2]
        changed = differences(before.template, each.template) if before and before.template and each.template else None
        images = [container.image for container in each.template.spec.containers] if each.template else []
        rows.append(
            RevisionRow(
                each.number, None if each.is_reused else each.created_at, images, changed, pods[mark], ready[mark]
            )
        )
    return rows[::-1][:_MOST_SHOWN]
