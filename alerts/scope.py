"""Which incidents a reader who is limited to some namespaces sees, and under what name."""

from django.db.models import Exists, OuterRef, Q, QuerySet, Value

from alerts.models import IncidentRecord
from store.models import FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.queries.viewpoint import Viewpoint
from store.scope.grants import Scope
from store.scope.rows import loaded_for, restricted


def incidents_of(viewpoint: Viewpoint) -> QuerySet[IncidentRecord]:
    """Whatever their time."""
    incidents, scope = IncidentRecord.objects.filter(cluster__in=list(viewpoint.clusters)), viewpoint.viewer.scope
    if scope.namespaces is None:
        return incidents
    is_theirs = scope.covering() | scope.covering("backed_by")
    return loaded_for(incidents.filter(IncidentRecord.having_a_finding(is_theirs)), scope, _name_for)


def foremost_first(findings: QuerySet[FindingVersion], scope: Scope) -> QuerySet[FindingVersion]:
    """One that follows from another of the reader's own comes after the rest."""
    follows_their_own = Exists(FindingVersion.objects.filter(scope.covering(), finding_id=OuterRef("caused_by")))
    return findings.alias(is_later=follows_their_own).order_by("is_later", "-severity_rank", "-valid_from")


def _name_for(incident: IncidentRecord, scope: Scope) -> None:
    """It is named after the foremost finding that they may see."""
    groups = {incident.group, *(stint["group"] for stint in incident.stints)}
    findings = FindingVersion.objects.filter(Q(group__in=groups) | Q(finding_id=incident.finding_id), OPEN)
    findings = findings.filter(CURRENT | Q(valid_to__gt=incident.opened_at))
    findings = findings.filter(valid_from__lte=incident.closed_at) if incident.closed_at else findings
    incident.is_shared = findings.exclude(scope.covering()).exists()
    foremost = foremost_first(restricted(findings, scope), scope).alias(is_lead=Q(finding_id=incident.finding_id))
    # While it is open, it is named after what is wrong now.
    foremost = foremost.alias(is_over=Value(False) if incident.closed_at else ~CURRENT)
    foremost = foremost.order_by("is_over", "-is_lead", *foremost.query.order_by)
    lead = foremost.values_list("finding_id", "rule", "title")
    incident.key = ""
    incident.finding_id, incident.rule, incident.title = lead.first() or ("", "", "An incident in another namespace")
    if incident.is_shared and (given := getattr(incident, "acknowledgement", None)):
        given.comment, given.replaced = "", None
