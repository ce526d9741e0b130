"""The eviction ledger: one entry for each evicted pod, however many traces it left."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from health.objects.meta import Ref, ref_from_tuple

# Events live for an hour, so an older entry can't be reported again by one.
REMEMBERED_FOR = timedelta(hours=2)
# How far apart the pod's and an event's account of one eviction can be.
SAME_EVICTION = timedelta(minutes=2)

EVICTED_BY = {
    "node-pressure": "The kubelet, to free memory, disk or process IDs.",
    "storage-limit": "The kubelet, because the pod exceeded its own ephemeral-storage or emptyDir limit.",
    "admission": "The kubelet, which refused to run the pod.",
    "preemption": "The scheduler or the kubelet, to make room for a pod of higher priority.",
    "node-shutdown": "The kubelet, in a graceful shutdown.",
    "taint": "The taint manager, for a NoExecute taint.",
    "api": "A caller of the Eviction API, such as a drain, an autoscaler or the descheduler.",
    "pod-gc": "The pod garbage collector, because the pod's node was gone.",
}
EVICTION_CAUSES = tuple(EVICTED_BY)


class Eviction(Struct, frozen=True, kw_only=True):
    # The pod's UID, unless all we first had was an event without one.
    id: str
    uid: str = ""
    namespace: str
    name: str
    node: str = ""
    cause: str
    at: datetime
    reason: str = ""
    message: str = ""
    workload_kind: str = ""
    workload_name: str = ""
    # The pod's, for routes and silences to match once it is gone.
    labels: dict[str, str] = {}

    @property
    def ref(self) -> Ref:
        return ref_from_tuple(("Pod", self.namespace, self.name))

    @property
    def workload(self) -> Ref | None:
        return ref_from_tuple((self.workload_kind, self.namespace, self.workload_name)) if self.workload_kind else None


def completed(known: Eviction, report: Eviction, *, redates: bool) -> Eviction:
    """`known` with what another report of the same eviction adds. `redates` says that its time may be too early."""
    details = ("uid", "node", "message", "workload_kind", "workload_name", "labels")
    at = report.at if redates and report.at - known.at > SAME_EVICTION else known.at
    return replace(known, at=at, **{name: getattr(known, name) or getattr(report, name) for name in details})


class Ledger:
    def __init__(self, entries: Iterable[Eviction] = ()) -> None:
        self._by_pod: dict[Ref, dict[str, Eviction]] = {}
        for entry in entries:
            self._keep(entry)

    def entries(self) -> list[Eviction]:
        return [entry for entries in self._by_pod.values() for entry in entries.values()]

    def of(self, pod: Ref) -> list[Eviction]:
        return list(self._by_pod.get(pod, {}).values())

    def enter(self, eviction: Eviction, earliest: datetime | None, *, redates: bool) -> Eviction | None:
        """Returns the entry if it is new or has gained details.

        `earliest` is when a repeated event began. `redates` says that the time known so far may be too early.
        """
        known = next((entry for entry in self.of(eviction.ref) if _is_same(entry, eviction, earliest)), None)
        if known is None:
            return self._keep(eviction)
        entry = completed(known, eviction, redates=redates)
        return self._keep(entry) if entry != known else None

    def forget_old(self, now: datetime) -> None:
        oldest = now - REMEMBERED_FOR
        for entry in [entry for entry in self.entries() if entry.at < oldest]:
            entries = self._by_pod[entry.ref]
            del entries[entry.id]
            if not entries:
                del self._by_pod[entry.ref]

    def _keep(self, entry: Eviction) -> Eviction:
        self._by_pod.setdefault(entry.ref, {})[entry.id] = entry
        return entry


def _is_same(entry: Eviction, report: Eviction, earliest: datetime | None) -> bool:
    if entry.uid and report.uid:
        return entry.uid == report.uid
    # A StatefulSet reuses names, so without a UID only the time tells two evictions apart.
    return (earliest or report.at) - entry.at <= SAME_EVICTION and entry.at - report.at <= SAME_EVICTION
