"""Which incidents a reader who is limited to some namespaces sees, and in what words."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Case, DateTimeField, Exists, F, Func, IntegerField, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import IsNull

from alerts.models import FormerMember, IncidentRecord, MemberRecord
from alerts.models.stints import IsOfItsGroups
from health.findings import Severity
from store.models import FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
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
    return IncidentRecord.having_a_finding(their_own(scope)) | IncidentRecord.having_a_loss(scope.covering())


def foremost_first(findings: QuerySet[FindingVersion], scope: Scope) -> QuerySet[FindingVersion]:
    """One that follows from another of the reader's own comes after the rest."""
    follows_their_own = Exists(FindingVersion.objects.filter(scope.covering(), finding_id=OuterRef("caused_by")))
    return findings.alias(is_later=follows_their_own).order_by("is_later", "-severity_rank", "-valid_from")


def _word_for(incidents: Sequence[IncidentRecord], scope: Scope) -> None:
    """Each is named after the foremost finding that they may see, and counts only the alarms that they may see."""
    its_findings = findings_while_open().filter(
        Q(IsOfItsGroups()) | Q(group=OuterRef("group")) | Q(finding_id=OuterRef("finding_id"))
    )
    views = IncidentRecord.objects.filter(pk__in=[incident.pk for incident in incidents]).values(
        "pk",
        lead=_naming_one(its_findings, scope),
        is_shared=Exists(its_findings.exclude(scope.covering())) | ~Exists(its_findings),
        is_their_team=Exists(its_findings.filter(their_own(scope), team=OuterRef("team"))),
        alarms=_over_visible_alarms("COUNT(DISTINCT %(expressions)s)", "finding_id", scope),
        rank=_over_visible_alarms("MAX(%(expressions)s)", "severity_rank", scope),
        own_rank=_over_visible_alarms("MAX(%(expressions)s)", "severity_rank", scope, their_own(scope)),
    )
    by_id: dict[str, Any] = {view["pk"]: view for view in views}
    leads = FindingVersion.objects.filter(pk__in=[view["lead"] for view in by_id.values()])
    names = {row[0]: row[1:] for row in leads.values_list("pk", "finding_id", "rule", "title")}
    earlier = IncidentRecord.objects.filter(pk__in={pk for incident in incidents for pk in incident.earlier})
    known = set(earlier.filter(_concerning(scope)).values_list("pk", flat=True))
    for incident in incidents:
        # It may have been deleted since it was read.
        view = by_id.get(incident.pk, {})
        incident.key, incident.is_shared = "", view.get("is_shared", True)
        incident.finding_id, incident.rule, incident.title = names.get(view.get("lead", 0), _UNNAMED)
        incident.team = incident.team if view.get("is_their_team") else ""
        incident.earlier = [pk for pk in incident.earlier if pk in known]
        incident.has_namespace = scope.in_cluster(incident.cluster_id).has_namespace
        if incident.is_shared:
            incident.own_severity = SEVERITIES[view.get("own_rank") or Severity.WARNING.rank]
            incident.alarm_count = min(incident.alarm_count, view.get("alarms", 0))
            incident.visible_severity = SEVERITIES.get(min(Severity(incident.severity).rank, view.get("rank") or 0))
            given = getattr(incident, "acknowledgement", None)
            if given and not given.namespaces:
                given.comment, given.replaced = "", None


def findings_while_open() -> QuerySet[FindingVersion]:
    """Of any group, in the time of an outer query's incident."""
    end = Coalesce(OuterRef("closed_at"), "valid_from", output_field=DateTimeField())
    return FindingVersion.objects.filter(OPEN, CURRENT | Q(valid_to__gt=OuterRef("opened_at")), valid_from__lte=end)


def _naming_one(findings: QuerySet[FindingVersion], scope: Scope) -> Coalesce:
    """SQLite can't order a subquery by the outer row, so each choice has its own."""
    foremost = foremost_first(restricted(findings, scope), scope).values("pk")
    is_lead = Q(finding_id=OuterRef("finding_id"))
    # While it is open, it is named after what is wrong now.
    is_wrong_now = CURRENT & Q(IsNull(OuterRef("closed_at"), rhs=True))
    choices = (is_wrong_now & is_lead, is_wrong_now, is_lead, Q())
    return Coalesce(*(Subquery(foremost.filter(choice)[:1]) for choice in choices))


def _over_visible_alarms(aggregate: str, column: str, scope: Scope, *narrowed: Q) -> Case:
    """Over those that are open or, once it has ended, all that it had."""

    def over(table: type[MemberRecord | FormerMember], wanted: Q) -> Subquery:
        members = table.objects.filter(incident=OuterRef(OuterRef("pk"))).values("finding_id")
        alarms = findings_while_open().filter(wanted, finding_id__in=members, severity_rank__gt=Severity.INFO.rank)
        total = Func(F(column), template=aggregate, output_field=IntegerField())
        return Subquery(restricted(alarms.filter(*narrowed), scope).values(total=total))

    return Case(When(ended_at=None, then=over(MemberRecord, CURRENT)), default=over(FormerMember, Q()))
