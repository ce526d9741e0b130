"""The list of findings, and one finding with its remedy."""

from django.db.models import Q, QuerySet

from alerts.queries import visible_incidents
from dashboard.listing import listing
from dashboard.page_context import Content, Visit, page
from dashboard.paging import first_rows
from dashboard.timelines import finding_entries, newest_first
from health.objects.meta import Ref
from health.rules.catalogue import with_checks
from store.config.file import current_config
from store.config.links import links_for, object_links
from store.models import FindingVersion
from store.models.findings import HAS_LOG
from store.queries.changes import changes_before
from store.queries.filters import FindingFilter

MOST_VERSIONS = 200
SHOWN_BESIDE_AN_OBJECT = 6
SYMPTOMS_SHOWN = 25


@page("findings.html", needs=("Node", "Pod"))
def findings(visit: Visit) -> Content:
    fields = ("state", "severity", "rule", "team", "namespace", "selector")
    return listing(visit, FindingFilter, visit.viewpoint.findings(), *fields)


@page("finding.html")
def finding(visit: Visit, finding_id: str) -> Content:
    history = visit.viewpoint.past_versions(FindingVersion).filter(finding_id=finding_id)
    current = history.last()
    if current is None:
        raise visit.not_found(FindingVersion, finding_id=finding_id)
    visit.narrow_to(visit.viewpoint.cluster_of(current).name)
    brief_history = history.defer("evidence", "remedy", "facts", "label_text").reverse()[:MOST_VERSIONS]
    checks = current_config().policy_for(visit.cluster.name).checks
    related, rule = visit.viewpoint.findings(), with_checks(checks.values()).get(current.rule)
    # While it is open, what it causes now; afterwards, all that it caused.
    symptom_filters = {"caused_by": finding_id, "state": "all" if current.resolved_at else ""}
    cause = rule.causes.get(current.cause) if rule else None
    return {
        "finding": current,
        "incident_id": _incident_id(visit, current),
        "changes": changes_before(visit.viewpoint, [current.as_finding()], current.since)[:SHOWN_BESIDE_AN_OBJECT],
        "links": links_for(
            current_config(), visit.cluster.name, current.as_finding(), current.resolved_at or visit.now
        ),
        **_log(current, related),
        "cause": cause,
        "detail": cause.details.get(current.detail) if cause else None,
        "root": related.filter(finding_id=current.caused_by).first() if current.caused_by else None,
        "symptoms": first_rows(FindingFilter(symptom_filters, related).filtered(), SYMPTOMS_SHOWN),
        "all_symptoms_url": visit.links.to_list("findings", **symptom_filters),
        "timeline": newest_first(finding_entries(visit, list(brief_history)[::-1])),
    }


def _incident_id(visit: Visit, finding: FindingVersion) -> str | None:
    """Its root may have recovered since, which changes its group."""
    had_it = Q(members__finding_id=finding.finding_id) | Q(former_members__finding_id=finding.finding_id)
    incidents = visible_incidents(visit.viewpoint).filter(Q(closed_at=None) | Q(closed_at__gte=finding.opened_at))
    by_group = incidents.filter(group=finding.group).values_list("pk", flat=True).first()
    return by_group or incidents.filter(had_it).values_list("pk", flat=True).first()


def _log(finding: FindingVersion, others: QuerySet[FindingVersion]) -> Content:
    """Its own, or that of a crash that it explains."""
    logged = finding if "log" in finding.facts else others.filter(HAS_LOG, caused_by=finding.finding_id).first()
    return {"logged": logged, "log": logged.log_lines} if logged else {}


def links_about(visit: Visit, subject: Ref, **more: str) -> Content:
    """For `parts/links.html`."""
    span = (visit.time_range.start, visit.time_range.end)
    return {"links": object_links(current_config(), visit.cluster.name, subject, span, more)}


def findings_about(visit: Visit, **filters: str) -> Content:
    """For `parts/object_findings.html`."""
    rows: QuerySet[FindingVersion] = FindingFilter(filters, visit.viewpoint.findings()).filtered()
    return {
        "findings": first_rows(rows, SHOWN_BESIDE_AN_OBJECT),
        "all_findings_url": visit.links.to_list("findings", **filters),
    }
