"""All that is known of one incident, open or ended: its cause, its impact, and what changed before it."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.db.models import Q, QuerySet
from msgspec.structs import replace

from alerts.deciding.extent import beginning_of
from alerts.deciding.state import Standing
from alerts.models import IncidentRecord
from health.downtime.wording import Lack
from health.engine.chain import Link, chain_of
from health.findings import Finding
from health.objects.meta import Ref
from health.text.parts import Text
from health.text.saying import say
from store.models import ChangeRecord, Cluster, DowntimeSpell, FindingVersion, Gap
from store.models.downtime import LASTING
from store.models.findings import HAS_LOG, OPEN
from store.models.versions import CURRENT
from store.our_clock import steady_offset
from store.queries.changes import changes_before
from store.queries.downtime import Loss, lasting_spells, losses_from, spells_in, unwatched_in
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint

_MOST_FINDINGS = 1000
_MOST_VERSIONS = 2000
_MOST_GAPS = 10
# An alarm that ends at the first poll after a gap is dated this close to the gap's end.
_ONE_POLL = timedelta(seconds=1)
_LONG_COLUMNS = ("evidence", "remedy", "facts", "label_text")


@dataclass
class Story:
    incident: IncidentRecord
    # Narrowed to the incident's cluster.
    viewpoint: Viewpoint

    @property
    def cluster(self) -> Cluster:
        return self.viewpoint.clusters[self.incident.cluster_id]

    @property
    def clock_offset(self) -> timedelta:
        """How far the cluster's clock is ahead of ours."""
        return steady_offset(self.cluster.clock_offset_seconds)

    @property
    def is_over(self) -> bool:
        closed_at, at = self.incident.closed_at, self.viewpoint.at
        return closed_at is not None and (at is None or closed_at <= at)

    @cached_property
    def span(self) -> TimeRange:
        """From when the fault began to when it was over, or to now. On our clock."""
        incident = self.incident
        if self.is_over and incident.ended_at:
            return TimeRange(incident.began_at or incident.opened_at, incident.ended_at)
        first = self.viewpoint.of_all_namespaces.rows(DowntimeSpell).filter(incident.its_downtime).order_by("start")
        began = beginning_of(incident.opened_at, incident.began_at, *(spell.started_at for spell in first[:1]))
        return TimeRange(began, max(self.viewpoint.moment, incident.opened_at))

    @cached_property
    def unwatched(self) -> list[Gap]:
        """The times in it when kubevitals was not looking, oldest first."""
        return list(unwatched_in(self.viewpoint, self.span)[:_MOST_GAPS])[::-1]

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
        return versions.filter(valid_from__lte=incident.closed_at) if incident.closed_at else versions

    @cached_property
    def root(self) -> FindingVersion | None:
        """As it is now or, once it is over, at its worst. None if its versions have expired."""
        states = [version for version in self._root_versions if not version.resolved_at]
        if states and not self._root_versions[-1].resolved_at and not self.is_over:
            return states[-1]
        return max(reversed(states), key=lambda v: (v.severity_rank, "up_since" not in v.facts), default=None)

    @property
    def evidence(self) -> list[Text]:
        """The root's, less its line on the impact, which gives one moment where `losses` gives them all."""
        return [line for line in self.root.texts.evidence if line != self.root.impact] if self.root else []

    @property
    def title(self) -> str:
        """The stored one is the latest, so a rewound story has to work out what it was then."""
        then = (self.lead or self.root) if self.viewpoint.at and not self.is_over else None
        return then.title if then else self.incident.title

    @cached_property
    def lead(self) -> FindingVersion | None:
        """The alarm to act on now: the root or, once that has recovered, the foremost of those that are left."""
        left = [each for each in self.findings if not (each.resolved_at or self.viewpoint.has_gone(each))]
        ids = {each.finding_id for each in left}
        first = next((each for each in left if each.caused_by not in ids), None)
        return self.viewpoint.rows(FindingVersion).filter(pk=first.pk).first() if first and not self.is_over else None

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

    @property
    def is_recovering(self) -> bool:
        """It has no alarm left, and has yet to stay quiet or to get its workloads back."""
        return not self.is_over and self.root is not None and self.lead is None

    @property
    def is_folded(self) -> bool:
        return self.is_over and self.incident.standing == Standing.FOLDED

    @cached_property
    def losses(self) -> list[Loss]:
        if self.is_folded:
            return []
        return losses_from(spells_in(self.viewpoint, self.span).filter(self.incident.its_downtime))

    @cached_property
    def lacks(self) -> dict[Ref, Lack]:
        """The workloads that it has down or short now."""
        if self.is_over:
            return {}
        spells = lasting_spells(self.viewpoint).filter(self.incident.its_downtime)
        rows = spells.values_list("kind", "namespace", "name", "available", "desired")
        lacks = (Lack(Ref(*names), available, desired) for *names, available, desired in rows)
        return {lack.workload: lack for lack in lacks}

    @cached_property
    def caveats(self) -> list[Text]:
        """What its figures can't say."""
        lines = [
            say("kubevitals was not looking from {start} to {end}.", start=gap.start, end=gap.end)
            for gap in self.unwatched
        ]
        is_end_unseen = self.is_over and any(abs(gap.end - self.span.end) < _ONE_POLL for gap in self.unwatched)
        lines += [say("It ended at some time in that gap.")] if is_end_unseen else []
        if self.is_over and not self.incident.why_it_ended and self._outlasts():
            lines.append(say("Not every replica was back by then, but no alarm was left."))
        return lines

    def _outlasts(self) -> bool:
        later = LASTING | Q(end__gt=self.span.end.timestamp() + 1)
        return self.viewpoint.rows(DowntimeSpell).filter(self.incident.its_downtime, later).exists()


def story_of(incident: IncidentRecord, viewpoint: Viewpoint) -> Story:
    return Story(incident, viewpoint.narrowed_to(viewpoint.clusters[incident.cluster_id].name))
