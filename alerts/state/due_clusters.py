"""Find the clusters that need a decision, in a few indexed reads however many findings are open."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b

from django.db.models import OuterRef, QuerySet, Subquery

from alerts.deciding.state import Acknowledged
from alerts.deciding.timing import Terms
from alerts.models import Bookmark
from alerts.state.acknowledged import acknowledged_by_cluster
from health.findings import finding_id
from health.objects.meta import Ref
from health.rules.cluster.cluster_blind import CLUSTER_BLIND
from store.models import Cluster, FindingVersion
from store.models.clusters import LAST_SEEN
from store.models.versions import CURRENT
from store.our_clock import was_set_back


@dataclass(frozen=True, slots=True)
class Look:
    """A cluster as it stood before its findings were read, so that a change in between is noticed next time."""

    cluster_id: int
    name: str
    is_removed: bool
    polled_at: datetime | None
    findings_changed_at: datetime | None
    basis: str
    bookmark: Bookmark | None
    clock_offset_seconds: float = 0
    # By incident.
    acknowledged: Mapping[str, list[Acknowledged]] = field(default_factory=dict)


def clusters_to_decide(terms: Terms) -> list[Look]:
    looks = _look(terms)
    due = {look.cluster_id: look for look in looks if _is_due(look, terms.now)}
    # Clusters mostly go blind together, and should then share a mail.
    blind = {look.cluster_id: look for look in looks if look.bookmark and look.bookmark.has_blind_incident}
    return list((due | blind if due.keys() & blind.keys() else due).values())


def _blind_versions(cluster_names: Iterable[str]) -> QuerySet[FindingVersion]:
    ids = [finding_id(name, CLUSTER_BLIND.id, Ref("Cluster", "", name)) for name in cluster_names]
    return FindingVersion.objects.filter(CURRENT, finding_id__in=ids)


def _look(terms: Terms) -> list[Look]:
    # Polls stamp their versions in rising order. `cluster-blind` is written outside them, so it is read apart.
    polled = FindingVersion.objects.filter(cluster=OuterRef("pk")).exclude(rule=CLUSTER_BLIND.id)
    clusters = list(
        Cluster.objects.filter(demo=False)
        .annotate(changed_at=Subquery(polled.order_by("-valid_from").values("valid_from")[:1]))
        .values_list("pk", "name", "removed_at", LAST_SEEN, "changed_at", "clock_offset_seconds")
    )
    blind = dict(_blind_versions(row[1] for row in clusters).values_list("cluster", "pk"))
    bookmarks = Bookmark.objects.in_bulk()
    acknowledged = acknowledged_by_cluster()
    settings = _digest(terms.settings, terms.routes, terms.poll_interval, sorted(terms.undelivered))
    looks = []
    for pk, name, removed_at, polled_at, changed_at, offset in clusters:
        silences = [silence for silence in terms.silences if silence.cluster in ("", name)]
        basis = _digest(settings, silences, acknowledged[pk], blind.get(pk))
        seen = (polled_at, changed_at, basis, bookmarks.get(pk), offset, acknowledged[pk])
        looks.append(Look(pk, name, removed_at is not None, *seen))
    return looks


def _is_due(look: Look, now: datetime) -> bool:
    mark = look.bookmark
    if look.is_removed:
        return mark is not None
    return (
        mark is None
        or (mark.basis, mark.findings_changed_at) != (look.basis, look.findings_changed_at)
        or was_set_back(mark.decided_at, now)
        or (mark.wake_at is not None and mark.wake_at <= now)
        or (mark.wake_at_poll is not None and look.polled_at is not None and mark.wake_at_poll <= look.polled_at)
    )


def _digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()
