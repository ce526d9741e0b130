"""Which incidents a reader who is limited to some namespaces sees, and in what words."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import DateTimeField, Exists, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce

from alerts.models import IncidentRecord
from alerts.models.stints import IsOfItsGroups
from health.findings import Severity
from store.models import FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.queries.dialects import is_one_of
from store.queries.incidents import SEVERITIES
from store.queries.viewpoint import Viewpoint
from store.scope.findings import their_own
from store.scope.grants import Scope
from store.scope.rows import loaded_for, restricted

_UNNAMED = ("", "", "An incident in another namespace")


def incidents_of(viewpoint: Viewpoint) -> QuerySet[IncidentRecord]:
    """Whatever their time."""
    incidents, scope = IncidentRecord.objects.filter(cluster__in=list(viewpoint.clusters)), viewpoint.viewer.scope
    if scope.namespaces is None:
        return incidents
    return loaded_for(incidents.filter(_concerning(scope)), scope, _word_for)


def _concerning(scope: Scope) -> Q:
    # This says nothing that `their_own` doesn't, but lets an index pass over the other teams' part of a group.
    could_be_theirs = scope.covering() | Q(namespace="")
    theirs = could_be_theirs & their_own(scope)
    return IncidentRecord.having_a_finding(theirs) | IncidentRecord.having_a_loss(scope.covering())


def foremost_first(findings: QuerySet[FindingVersion], scope: Scope) -> QuerySet[FindingVersion]:
    """One that follows from another of the reader's own comes after the rest."""
    own_root = FindingVersion.objects.filter(scope.covering(), finding_id=OuterRef("caused_by"))
    # PostgreSQL may answer an EXISTS by reading all that the reader has ever had.
    is_later = Coalesce(Subquery(own_root.values(one=Value(1))[:1]), 0)
    return findings.alias(is_later=is_later).order_by("is_later", "-severity_rank", "-valid_from")


def findings_while_open() -> QuerySet[FindingVersion]:
    """Of any group, in the time of an outer query's incident."""
    end = Coalesce(OuterRef("closed_at"), "valid_from", output_field=DateTimeField())
    return FindingVersion.objects.filter(OPEN, CURRENT | Q(valid_to__gt=OuterRef("opened_at")), valid_from__lte=end)


def _word_for(incidents: Sequence[IncidentRecord], scope: Scope) -> None:
    # A column that was not loaded is left empty, as Django would load it later just as it is stored.
    earlier = {pk for incident in incidents for pk in vars(incident).setdefault("earlier", [])}
    known = _ids_among(earlier, _concerning(scope)) if earlier else set()
    its_lead = Q(finding_id=OuterRef("finding_id"))
    its_findings = findings_while_open().filter(Q(IsOfItsGroups()) | Q(group=OuterRef("group")) | its_lead)
    is_led_by_theirs = Exists(findings_while_open().filter(its_lead, scope.covering()))
    own = _ids_among([incident.pk for incident in incidents], Q(is_led_by_theirs))
    own = _ids_among(own, ~Q(Exists(its_findings.exclude(scope.covering())))) if own else own
    for incident in incidents:
        incident.key, incident.is_shared = "", incident.pk not in own
        incident.earlier = [pk for pk in incident.earlier if pk in known]
        incident.has_namespace = scope.in_cluster(incident.cluster_id).has_namespace
    if shared := [incident for incident in incidents if incident.is_shared]:
        for incident, seen in zip(shared, _visible_findings_of(shared, scope), strict=True):
            _narrow(incident, seen, scope.in_cluster(incident.cluster_id))


def _ids_among(ids: Collection[str], wanted: Q) -> set[str]:
    return set(IncidentRecord.objects.filter(wanted, pk__in=ids).values_list("pk", flat=True))


class _Seen(NamedTuple):
    """A version of a finding that the reader may see."""

    finding_id: str
    rule: str
    title: str
    group: str
    namespace: str
    backed_by: str
    team: str
    severity_rank: int
    valid_from: datetime
    valid_to: datetime | None

    def was_open_in(self, incident: IncidentRecord) -> bool:
        has_begun = incident.closed_at is None or self.valid_from <= incident.closed_at
        return has_begun and (self.valid_to is None or self.valid_to > incident.opened_at)


def _visible_findings_of(incidents: Sequence[IncidentRecord], scope: Scope) -> Iterator[list[_Seen]]:
    """For each in turn, foremost first. One query serves them all, as they often share their groups."""
    groups = [{incident.group, *(stint["group"] for stint in incident.stints)} for incident in incidents]
    theirs = is_one_of("group", set().union(*groups)) | is_one_of("finding_id", {each.finding_id for each in incidents})
    is_late_enough = CURRENT | Q(valid_to__gt=min(incident.opened_at for incident in incidents))
    findings = restricted(FindingVersion.objects.filter(theirs, OPEN, is_late_enough), scope)
    rows = list(map(_Seen._make, foremost_first(findings, scope).values_list(*_Seen._fields)))
    places = defaultdict(list)
    for place, row in enumerate(rows):
        places[row.group].append(place)
        places[row.finding_id].append(place)
    for incident, its_groups in zip(incidents, groups, strict=True):
        found = sorted({place for key in (*its_groups, incident.finding_id) for place in places[key]})
        yield [rows[place] for place in found if rows[place].was_open_in(incident)]


def _narrow(incident: IncidentRecord, seen: Sequence[_Seen], scope: Scope) -> None:
    """It is named after the foremost finding that they may see, and counts only the alarms that they may see."""
    # While it is open, it is about what is wrong now.
    present = [each for each in seen if incident.closed_at or each.valid_to is None]
    lead = min(present or seen, key=lambda each: each.finding_id != incident.finding_id, default=None)
    incident.finding_id, incident.rule, incident.title = (lead.finding_id, lead.rule, lead.title) if lead else _UNNAMED
    if not any(each.team == incident.team and scope.has_namespace(each.namespace or each.backed_by) for each in seen):
        incident.team = ""
    # A group's latest stint says whether its alarms have gone on to another incident.
    handed_on = {stint["group"]: stint.get("until") and not incident.closed_at for stint in incident.stints}
    alarms = [each for each in present if each.severity_rank > Severity.INFO.rank and not handed_on.get(each.group)]
    incident.alarm_count = min(incident.alarm_count, len({each.finding_id for each in alarms}))
    worst = max((each.severity_rank for each in alarms), default=0)
    incident.visible_severity = SEVERITIES.get(min(Severity(incident.severity).rank, worst))
    own = (each.severity_rank for each in alarms if scope.has_namespace(each.namespace or each.backed_by))
    incident.own_severity = SEVERITIES[max(own, default=Severity.WARNING.rank)]
    given = getattr(incident, "acknowledgement", None)
    if given and not given.namespaces:
        given.comment, given.replaced = "", None
