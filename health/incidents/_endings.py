"""Why a finding is no longer open, where that is not a recovery."""

from enum import StrEnum

from health.findings import Finding
from health.objects.kinds import SPECS
from health.objects.pod import Pod
from health.objects.workloads import Job, Workload
from health.state.snapshot import Snapshot


class Ending(StrEnum):
    RECOVERED = ""
    TURNED_OFF = "turned-off"
    IGNORED = "ignored"
    # Only an incident ends so: its finding stays open, as info.
    LOWERED = "lowered"
    DELETED = "deleted"
    SCALED_TO_ZERO = "scaled-to-zero"
    EXPIRED = "expired"
    UNWATCHED = "unwatched"
    CLUSTER_REPLACED = "cluster-replaced"

    @property
    def is_unseen(self) -> bool:
        """The trouble may well go on, out of our sight."""
        return self not in (Ending.RECOVERED, Ending.DELETED, Ending.SCALED_TO_ZERO, Ending.EXPIRED)


# Each is a whole sentence but for its full stop.
ENDINGS = {
    Ending.TURNED_OFF: "Its rule was turned off in the configuration",
    Ending.IGNORED: "A kubevitals/ignore annotation now covers it",
    Ending.LOWERED: "It is now only info, which raises no alarm",
    Ending.DELETED: "Its object was deleted",
    Ending.SCALED_TO_ZERO: "Its workload was scaled to zero",
    Ending.UNWATCHED: "Its cluster was taken out of the configuration",
    Ending.CLUSTER_REPLACED: "Its cluster was rebuilt, or the name now leads to another cluster",
    Ending.EXPIRED: "It failed for good, and is too old to report any longer",
}


# They report on an object that is only named in an error, and need never have existed.
_NEED_NO_OBJECT = ("reference-missing", "quota-exhausted")


def fate_of_its_object(finding: Finding, snapshot: Snapshot) -> Ending:
    """A pod that goes is replaced, or was meant to go, so that counts as a recovery."""
    subject = snapshot.get(finding.ref)
    is_gone = subject is None and finding.kind in SPECS and snapshot.knows(finding.kind)
    if is_gone and finding.kind != Pod.kind and finding.rule not in _NEED_NO_OBJECT:
        return Ending.DELETED
    if isinstance(subject, Workload) and not isinstance(subject, Job) and not subject.desired:
        return Ending.SCALED_TO_ZERO
    owner = snapshot.get(subject.controller) if isinstance(subject, Pod) and subject.controller else None
    has_failed_for_good = isinstance(subject, Pod) and subject.status.phase == "Failed" and not subject.controller
    if isinstance(owner, Job) and not owner.controller:
        has_failed_for_good = any(each.type == "Failed" and each.is_true for each in owner.status.conditions)
    return Ending.EXPIRED if has_failed_for_good or finding.is_past_event else Ending.RECOVERED
