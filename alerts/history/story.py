"""All that is known of one incident, open or ended: its cause, its impact, and what changed before it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import msgspec
from django.db.models import Q, QuerySet
from msgspec.structs import replace

from alerts.models import IncidentRecord
from health.engine.chain import Link, chain_of
from health.findings import Finding
from health.objects.meta import Ref
from store.bulk import batches
from store.models import ChangeRecord, Cluster, FindingVersion, PodVersion
from store.models.findings import HAS_LOG, OPEN
from store.models.versions import CURRENT
from store.queries.changes import changes_before
from store.queries.dialects import valid_at
from store.queries.losses import Loss, losses_in
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint

_MOST_FINDINGS = 1000
_MOST_VERSIONS = 2000
_LONG_COLUMNS = ("evidence", "remedy", "facts", "label_text")
# A fault can be far older than the poll that first saw it. The story goes back no further than this.
_LONGEST_PROLOGUE = timedelta(hours=1)


@dataclass
class Story:
    incident: IncidentRecord
    # Narrowed to the incident's cluster.
    viewpoint: Viewpoint
    # For an incident whose end is not stored yet.
    until: datetime | None = None

    @property
    def cluster(self) -> Cluster:
        return self.viewpoint.clusters[self.incident.cluster_id]

    @property
    def clock_offset(self) -> timedelta:
        """How far the cluster's clock is ahead of ours."""
        return timedelta(seconds=self.cluster.clock_offset_seconds)

    @property
    def is_over(self) -> bool:
        ended_at, at = self.incident.ended_at, self.viewpoint.at
        return ended_at is not None and (at is None or ended_at <= at)

    @cached_property
    def span(self) -> TimeRange:
        """From when the fault began to when it was over, or to now. On our clock."""
        opened_at = self.incident.opened_at
        began = min(opened_at, self.root.since - self.clock_offset) if self.root else opened_at
        end = (self.incident.quiet_since or self.incident.ended_at) if self.is_over else self.until
        return TimeRange(max(began, opened_at - _LONGEST_PROLOGUE), max(end or self.viewpoint.moment, opened_at))

    @cached_property
    def versions(self) -> list[FindingVersion]:
        """The states of its findings while it lasted, oldest first. The root's come whatever their number."""
        incident = self.incident
        of_members = Q(finding_id__in=incident.members.values("finding_id")[:_MOST_FINDINGS])
        of_former = Q(finding_id__in=incident.former_members.values("finding_id")[:_MOST_FINDINGS])
        others = self._during().filter(of_members | of_former).exclude(finding_id=incident.finding_id)
        brief = others.defer(*_LONG_COLUMNS)[:_MOST_VERSIONS]
        return sorted([*self._root_versions, *brief], key=lambda version: (version.valid_from, version.pk))

    @cached_property
    def _root_versions(self) -> list[FindingVersion]:
        return list(self._during().filter(finding_id=self.incident.finding_id).reverse()[:_MOST_VERSIONS])[::-1]

    def _during(self) -> QuerySet[FindingVersion]:
        """A finding keeps its id when it comes back, so its other versions belong to other incidents."""
        incident = self.incident
        versions = self.viewpoint.past_versions(FindingVersion).filter(CURRENT | Q(valid_to__gt=incident.opened_at))
        versions = versions.filter(OPEN | Q(valid_from__gt=incident.opened_at))
        return versions.filter(valid_from__lte=incident.ended_at) if incident.ended_at else versions

    @cached_property
    def root(self) -> FindingVersion | None:
        """As it is now or, once it is over, at its worst. None if its versions have expired."""
        states = [version for version in self._root_versions if not version.resolved_at]
        if states and not self._root_versions[-1].resolved_at and not self.is_over:
            return states[-1]
        return max(reversed(states), key=lambda v: (v.severity_rank, "up_since" not in v.facts), default=None)

    @cached_property
    def findings(self) -> list[FindingVersion]:
        """The last state of each: the root, and then the worst."""
        last = {version.finding_id: version for version in self.versions}
        return sorted(
            last.values(), key=lambda v: (v.finding_id != self.incident.finding_id, -v.severity_rank, v.since)
        )

    @cached_property
    def subjects(self) -> list[Finding]:
        return [version.as_subject() for version in self.findings]

    @cached_property
    def chain(self) -> list[Link]:
        """A symptom that has outlasted its root stays under it. A root that is no alarm is added."""
        linked = {version.finding_id: version.caused_by for version in self.versions if version.caused_by}
        known = {each.id: replace(each, caused_by=linked.get(each.id)) for each in self.subjects}
        asked = set(known)
        while wanted := {each.caused_by for each in known.values() if each.caused_by} - asked:
            asked |= wanted
            roots = self._during().filter(finding_id__in=list(wanted)[:_MOST_FINDINGS]).defer(*_LONG_COLUMNS)
            known |= {root.finding_id: root.as_subject() for root in roots}
        return chain_of(known.values())

    @cached_property
    def changes(self) -> list[ChangeRecord]:
        return changes_before(self.viewpoint, self.subjects, self.root.since) if self.root else []

    @cached_property
    def log(self) -> FindingVersion | None:
        """The finding nearest to the root that has the end of a crashed container's log."""
        pks = {version.finding_id: version.pk for version in self.findings if version.kind == "Pod"}
        pods = [pks[each.id] for link in self.chain for each in link.findings if each.id in pks][:_MOST_FINDINGS]
        logged = {each.pk: each for each in self.viewpoint.rows(FindingVersion).filter(HAS_LOG, pk__in=pods)}
        return next((logged[pk] for pk in pods if pk in logged and logged[pk].log_lines), None)

    @cached_property
    def nodes(self) -> list[str]:
        return [version.name for version in self.findings if version.kind == "Node"]

    @cached_property
    def workloads(self) -> set[Ref]:
        """Those with a finding, and those that had a pod on one of its nodes when it began."""
        workloads = {subject.workload for subject in self.subjects if subject.workload}
        pods = (
            self.viewpoint.rows(PodVersion).filter(valid_at(self.incident.opened_at)).exclude(workload_kind="DaemonSet")
        )
        for batch in batches(self.nodes):
            owners = pods.filter(node__in=batch).values_list("workload_kind", "namespace", "workload_name")
            workloads.update(Ref(*owner) for owner in owners.distinct())
        return workloads

    @cached_property
    def losses(self) -> list[Loss]:
        if self.is_over and self.incident.impact is not None:
            kept = msgspec.convert(self.incident.impact, list[Loss])
            return [loss for loss in kept if self.viewpoint.viewer.scope.has_namespace(loss.namespace)]
        return losses_in(self.viewpoint, self.span, self.workloads)

    def keep_impact(self) -> None:
        IncidentRecord.objects.filter(pk=self.incident.pk).update(impact=msgspec.to_builtins(self.losses))


def story_of(incident: IncidentRecord, viewpoint: Viewpoint) -> Story:
    return Story(incident, viewpoint.narrowed_to(viewpoint.clusters[incident.cluster_id].name))
