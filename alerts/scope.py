"""Which incidents a reader who is limited to some namespaces sees, and in what words."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from django.db.models import Case, Count, DateTimeField, Exists, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce

from alerts.models import IncidentRecord
from alerts.models.stints import IsOfItsGroups
from health.findings import Severity
from store.models import FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.queries.dialects import is_one_of, without_an_index
from store.queries.incidents import SEVERITIES
from store.queries.viewpoint import Viewpoint
from store.scope.findings import their_own
from store.scope.grants import Scope
from store.scope.rows import loaded_for, restricted

_UNNAMED = ("", "", "An incident in another namespace")


def incidents_of(viewpoint: Viewpoint) -> QuerySet[IncidentRecord]:
    """Whatever their time."""
    return viewpoint.built_once(_incidents_of).all()


def _incidents_of(viewpoint: Viewpoint) -> QuerySet[IncidentRecord]:
    incidents, scope = IncidentRecord.objects.filter(cluster__in=list(viewpoint.clusters)), viewpoint.viewer.scope
    if scope.namespaces is None:
        return incidents
    return loaded_for(incidents.filter(_concerning(scope)), scope, _word_for)


def _concerning(scope: Scope) -> Q:
    # This says nothing that `their_own` doesn't, but lets an index pass over the other teams' part of a group.
    could_be_theirs = scope.covering(in_a_group=True) | Q(namespace="")
    theirs = could_be_theirs & their_own(scope)
    return IncidentRecord.having_a_finding(theirs) | IncidentRecord.having_a_loss(scope.covering(in_a_group=True))


def foremost_first(findings: QuerySet[FindingVersion], scope: Scope) -> QuerySet[FindingVersion]:
    """One that follows from another of the reader's own comes after the rest."""
    own_root = FindingVersion.objects.filter(scope.covering(), finding_id=OuterRef("caused_by"))
    # PostgreSQL may answer an EXISTS by reading all that the reader has ever had.
    is_later = Coalesce(Subquery(own_root.values(one=Value(1))[:1]), 0)
    return findings.alias(is_later=is_later).order_by("is_later", "-severity_rank", "-valid_from")


def findings_while_open() -> QuerySet[FindingVersion]:
    """Of any group, in the time of an outer query's incident."""
    end = Coalesce(OuterRef("closed_at"), "valid_from", output_field=DateTimeField())
    is_late_enough = CURRENT | Q(valid_to__gt=OuterRef("opened_at"))
    return FindingVersion.objects.filter(without_an_index(OPEN), is_late_enough, valid_from__lte=end)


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
        findings = _visible_during(shared, scope)
        leads = _leads_of(shared, findings, scope)
        for incident, seen in _by_incident(shared, _tallies_of(shared, findings)):
            _narrow(incident, leads.get(incident.pk), seen, scope.in_cluster(incident.cluster_id))


def _ids_among(ids: Collection[str], wanted: Q) -> set[str]:
    return set(IncidentRecord.objects.filter(wanted, pk__in=ids).values_list("pk", flat=True))


class _Named(NamedTuple):
    """A version of a finding that the reader may see."""

    finding_id: str
    group: str
    valid_from: datetime
    valid_to: datetime | None
    rule: str
    title: str


class _Tally(NamedTuple):
    """Such versions that are alike in all that an incident is worded by. A storm has too many to load."""

    # None where they need not be told apart.
    finding_id: str | None
    group: str
    valid_from: datetime
    valid_to: datetime | None
    namespace: str
    backed_by: str
    team: str
    severity_rank: int
    size: int


_Seen = TypeVar("_Seen", bound=_Named | _Tally)


def _visible_during(incidents: Sequence[IncidentRecord], scope: Scope) -> QuerySet[FindingVersion]:
    is_late_enough = CURRENT | Q(valid_to__gt=min(incident.opened_at for incident in incidents))
    return restricted(FindingVersion.objects.filter(OPEN, is_late_enough), scope)


def _groups_of(*incidents: IncidentRecord) -> set[str]:
    return {group for each in incidents for group in (each.group, *(stint["group"] for stint in each.stints))}


def _leading(incidents: Sequence[IncidentRecord]) -> Q:
    return is_one_of("finding_id", {each.finding_id for each in incidents})


def _belonging_to(incidents: Sequence[IncidentRecord]) -> Q:
    """One query serves them all, as they often share their groups."""
    return is_one_of("group", _groups_of(*incidents)) | _leading(incidents)


def _by_incident(
    incidents: Sequence[IncidentRecord], rows: Sequence[_Seen]
) -> Iterator[tuple[IncidentRecord, list[_Seen]]]:
    """Each with those of its rows that were open while it was, in the order given."""
    places: defaultdict[str | None, list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        places[row.group].append(place)
        places[row.finding_id].append(place)
    for incident in incidents:
        keys = [*_groups_of(incident), incident.finding_id]
        found = sorted({place for key in keys for place in places[key]})
        yield incident, [rows[place] for place in found if _was_open_in(incident, rows[place])]


def _was_open_in(incident: IncidentRecord, row: _Seen) -> bool:
    has_begun = incident.closed_at is None or row.valid_from <= incident.closed_at
    return has_begun and (row.valid_to is None or row.valid_to > incident.opened_at)


def _present_in(incident: IncidentRecord, seen: Sequence[_Seen]) -> list[_Seen]:
    """While it is open, it is about what is wrong now."""
    return [each for each in seen if incident.closed_at or each.valid_to is None]


def _leads_of(
    incidents: Sequence[IncidentRecord], findings: QuerySet[FindingVersion], scope: Scope
) -> dict[str, _Named]:
    """By incident, its own leading finding or, failing that, the foremost that the reader may see."""
    foremost = foremost_first(findings, scope).values_list(*_Named._fields)
    leads = {}
    for incident, seen in _by_incident(incidents, [*map(_Named._make, foremost.filter(_leading(incidents)))]):
        if own := [each for each in _present_in(incident, seen) if each.finding_id == incident.finding_id]:
            leads[incident.pk] = own[0]
    rest = [incident for incident in incidents if incident.pk not in leads]
    for incident, seen in _by_incident(rest, [*map(_Named._make, foremost.filter(_belonging_to(rest)))]):
        if choices := _present_in(incident, seen) or seen:
            leads[incident.pk] = min(choices, key=lambda each: each.finding_id != incident.finding_id)
    return leads


def _tallies_of(incidents: Sequence[IncidentRecord], findings: QuerySet[FindingVersion]) -> list[_Tally]:
    matters = Q(severity_rank__gt=Severity.INFO.rank) | is_one_of("team", {each.team for each in incidents} - {""})
    # Those that have closed count past versions too, and one finding can have several.
    in_closed = is_one_of("group", _groups_of(*(each for each in incidents if each.closed_at)))
    told_apart = Case(When(_leading(incidents) | in_closed, then="finding_id"))
    rows = findings.filter(_belonging_to(incidents), matters).annotate(told_apart=told_apart)
    return [*map(_Tally._make, rows.values_list("told_apart", *_Tally._fields[1:-1]).annotate(Count("pk")))]


def _narrow(incident: IncidentRecord, lead: _Named | None, seen: Sequence[_Tally], scope: Scope) -> None:
    """It is named after the foremost finding that they may see, and counts only the alarms that they may see."""
    present = _present_in(incident, seen)
    incident.finding_id, incident.rule, incident.title = (lead.finding_id, lead.rule, lead.title) if lead else _UNNAMED
    if not any(each.team == incident.team and scope.has_namespace(each.namespace or each.backed_by) for each in seen):
        incident.team = ""
    # A group's latest stint says whether its alarms have gone on to another incident.
    handed_on = {stint["group"]: stint.get("until") and not incident.closed_at for stint in incident.stints}
    alarms = [each for each in present if each.severity_rank > Severity.INFO.rank and not handed_on.get(each.group)]
    count = len({each.finding_id for each in alarms}) if incident.closed_at else sum(each.size for each in alarms)
    incident.alarm_count = min(incident.alarm_count, count)
    worst = max((each.severity_rank for each in alarms), default=0)
    incident.visible_severity = SEVERITIES.get(min(Severity(incident.severity).rank, worst))
    own = (each.severity_rank for each in alarms if scope.has_namespace(each.namespace or each.backed_by))
    incident.own_severity = SEVERITIES[max(own, default=Severity.WARNING.rank)]
    given = getattr(incident, "acknowledgement", None)
    if given and not given.namespaces:
        given.comment, given.replaced = "", None
