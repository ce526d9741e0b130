"""What the messages of one decision read from the store. Each thing is read once, however many are told of it."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from alerts.deciding.state import Entry, Incident
from alerts.history.story import Story
from alerts.models import IncidentEvent, IncidentRecord
from health.findings import Finding
from health.text.scoping import may_name
from store.accounts.viewer import COMMAND_LINE
from store.models import ChangeRecord, Cluster, FindingVersion
from store.queries.changes import changes_before
from store.queries.viewpoint import Viewpoint
from store.scope.findings import word_for
from store.scope.grants import Scope
from store.scope.rows import loaded_for, restricted

_T = TypeVar("_T")
# The namespaces that a message may name. None for all.
Reader = frozenset[str] | None
_MOST_NOTES = 3
# A root is only named, and these can list every workload that it took down.
_NOT_TOLD_OF_A_ROOT = ("evidence", "remedy", "facts", "label_text")


@dataclass(frozen=True)
class _InOneCluster(Viewpoint):
    cluster: Cluster = field(kw_only=True)

    @cached_property
    def clusters(self) -> dict[int, Cluster]:
        return {self.cluster.pk: self.cluster}


class Sources:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self._known: dict[Hashable, Any] = {}

    def _once(self, key: Hashable, read: Callable[[], _T]) -> _T:
        if key not in self._known:
            self._known[key] = read()
        known: _T = self._known[key]
        return known

    def cluster(self, name: str) -> Cluster:
        return self._once(("cluster", name), lambda: Cluster.objects.get(name=name, demo=False))

    def versions(self, reader: Reader, entries: Collection[Entry]) -> dict[int, FindingVersion]:
        """Of their findings and, less the long texts, of the roots of those. Only those that the reader may see."""
        leads, scope = frozenset(entry.version for entry in entries), Scope(None, reader)
        named = (root for entry in entries for root in entry.roots if may_name(root.namespace, scope.has_namespace))
        roots = frozenset(root.version for root in named) - leads
        return self._once(("versions", reader, leads, roots), lambda: _visible_versions(leads, roots, scope))

    def changes(self, reader: Reader, cluster: str, findings: Sequence[Finding]) -> list[ChangeRecord]:
        """Just before the first of them began."""
        key = ("changes", reader, cluster, *(each.id for each in findings))
        return self._once(key, lambda: changes_before(self._viewpoint(reader, cluster), findings, findings[0].since))

    def notes(self, incident: Incident) -> list[IncidentEvent]:
        """The latest that are for everyone, oldest first."""
        return self._once(("notes", incident.id), lambda: _latest_notes(incident))

    def end_of_the_last(self, incident: Incident) -> tuple[str, datetime | None]:
        """How and when the latest other incident of its group ended."""
        return self._once(("last", incident.id), lambda: _end_of_the_last(incident))

    def story(self, reader: Reader, entry: Entry, *, has_ended: bool) -> Story:
        def record() -> IncidentRecord:
            made = IncidentRecord.of(entry.incident, self.cluster(entry.cluster).pk)
            if has_ended:
                # Its end is stored along with the message.
                made.ended_at, made.closed_at = made.ended_at or self.now, made.closed_at or self.now
            return made

        key = (entry.incident.id, has_ended)
        shared = self._once(("record", key), record)
        return self._once(("story", key, reader), lambda: Story(shared, self._viewpoint(reader, entry.cluster)))

    def _viewpoint(self, reader: Reader, cluster: str) -> Viewpoint:
        return _InOneCluster(replace(COMMAND_LINE, namespaces=reader), None, [cluster], cluster=self.cluster(cluster))


def _visible_versions(leads: frozenset[int], roots: frozenset[int], scope: Scope) -> dict[int, FindingVersion]:
    # Their own are far quicker to ask for than all that they may see, and mostly enough.
    own = FindingVersion.objects.filter(scope.covering())
    found = (own if scope.namespaces is None else loaded_for(own, scope, word_for)).in_bulk(leads)
    if roots or len(found) < len(leads):
        visible = restricted(FindingVersion.objects.all(), scope)
        found |= visible.in_bulk(leads - found.keys()) | visible.defer(*_NOT_TOLD_OF_A_ROOT).in_bulk(roots)
    return found


def _latest_notes(incident: Incident) -> list[IncidentEvent]:
    notes = IncidentEvent.objects.filter(incident=incident.id, notify=True)
    return list(notes.order_by("-at", "-pk")[:_MOST_NOTES])[::-1]


def _end_of_the_last(incident: Incident) -> tuple[str, datetime | None]:
    others = IncidentRecord.objects.filter(group=incident.group).exclude(pk=incident.id).order_by("opened_at")
    return others.values_list("ending", "ended_at").last() or ("", None)
