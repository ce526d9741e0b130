"""The data of the alerting parts that other pages include."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import urlencode

from django import template
from django.conf import settings
from django.template import RequestContext
from django.urls import reverse
from django.utils import timezone

from alerts.held_warnings import held_until
from alerts.liveness.cycle_failures import visible_failures
from alerts.models import CycleFailure, IncidentRecord, Silence
from alerts.queries import AlertingTrouble, first_mail_states, incident_of, trouble_for
from alerts.silenced_incidents import incidents_of_audit_records
from alerts.silencing import Silencing, silencings_of_finding, silencings_of_incidents
from dashboard.accounts.roles import viewer_of
from dashboard.templatetags.ui import badge
from store.accounts.viewer import Viewer
from store.config.file import current_refusals
from store.models import AuditRecord, FindingVersion, Role
from store.queries.downtime import lasting_spells
from store.queries.viewpoint import Viewpoint

register = template.Library()


TONES = {"sent": "healthy", "pending": "info", "failed": "critical", "held": "warning", "active": "info"}


@register.simple_tag(takes_context=True)
def alerting_trouble(context: RequestContext) -> AlertingTrouble | None:
    viewer = _viewer(context)
    return trouble_for(viewer, timezone.now()) if viewer else None


@register.simple_tag(takes_context=True)
def cycle_failures(context: RequestContext) -> list[CycleFailure]:
    viewer = _viewer(context)
    return visible_failures(viewer) if viewer else []


@register.simple_tag(takes_context=True)
def config_refusals(context: RequestContext) -> list[str]:
    """The file is about every cluster and team, so a limited viewer is not shown its mistakes."""
    viewer = _viewer(context)
    return [str(refusal) for refusal in current_refusals()] if viewer and viewer.scope.is_everything else []


@register.simple_tag(takes_context=True)
def finding_alerting(context: RequestContext, finding: FindingVersion) -> dict[str, object] | None:
    """Only for an alarm as it is now: nothing can be done about the past."""
    viewer, subject = _viewer(context), finding.as_finding()
    if viewer is None or settings.DEMO or finding.valid_to or finding.resolved_at or not subject.severity.is_alarm:
        return None
    cluster = finding.cluster.name
    if finding.kind == "Node":
        # With the rule, so that silencing a small trouble doesn't hide the node's death.
        matchers = {"node": finding.name, "rule": finding.rule}
    elif finding.namespace:
        matchers = {"namespace": finding.namespace, "name": finding.workload_name or finding.name}
    elif finding.backed_by and viewer.namespaces is not None:
        matchers = {"namespace": finding.backed_by, "rule": finding.rule}
    else:
        matchers = {"rule": finding.rule}
    incident = incident_of(finding, viewer)
    return {
        "incident": incident,
        "mail_states": first_mail_states([incident], viewer)[incident.pk] if incident else [],
        "silencings": silencings_of_finding(finding, viewer, timezone.now()),
        "may_operate": viewer.has_role(Role.OPERATOR)
        and viewer.scope.has_place(cluster, matchers.get("namespace", "")),
        "silence_url": _silence_url(cluster, **matchers),
    }


@register.simple_tag(takes_context=True)
def incident_silence_url(context: RequestContext, finding: FindingVersion) -> str:
    viewpoint = context["visit"].viewpoint
    scope = viewpoint.viewer.scope.in_cluster(finding.cluster_id)
    own = {"namespace": _own_namespace_in(finding, viewpoint) or min(scope.namespaces)} if scope.namespaces else {}
    return _silence_url(viewpoint.cluster_of(finding).name, group=finding.group, **own)


@register.simple_tag(takes_context=True)
def object_silence_url(context: RequestContext, **matchers: str) -> str:
    """For the page of a node or a workload. Empty where nothing can be silenced."""
    visit = context["visit"]
    may_silence = visit.viewpoint.viewer.has_role(Role.OPERATOR) and not (settings.DEMO or visit.viewpoint.at)
    is_own = visit.viewpoint.has_namespace(matchers.get("namespace", ""))
    return _silence_url(visit.cluster.name, **matchers) if may_silence and is_own else ""


@register.simple_tag(takes_context=True)
def silencings_by_incident(
    context: RequestContext, incidents: Iterable[IncidentRecord] | IncidentRecord
) -> dict[str, list[Silencing]]:
    shown = [incidents] if isinstance(incidents, IncidentRecord) else list(incidents)
    return silencings_of_incidents(shown, context["visit"].viewpoint)


@register.simple_tag(takes_context=True)
def silenced_incidents(context: RequestContext, records: Iterable[AuditRecord]) -> dict[str, IncidentRecord]:
    return incidents_of_audit_records(records, viewer_of(context.request))


@register.simple_tag
def hours_begin_at(incident: IncidentRecord) -> datetime | None:
    return held_until(incident, timezone.now())


@register.simple_tag
def other_matchers(silence: Silence, incident: IncidentRecord | None) -> str:
    """The incident's title takes the place of the `group`."""
    return silence.matchers_in_words(but="group" if incident else "")


@register.simple_tag
def state_badge(state: str, prefix: str = "") -> str:
    """For a message or a silence."""
    return badge(TONES.get(state, "neutral"), f"{prefix}{state}".capitalize())


def _own_namespace_in(finding: FindingVersion, viewpoint: Viewpoint) -> str | None:
    """The finding's own or, if that is not the viewer's, one of theirs in which its incident has cost a replica."""
    scope = viewpoint.viewer.scope.in_cluster(finding.cluster_id)
    losses = lasting_spells(viewpoint).filter(group=finding.group).values_list("namespace", flat=True)
    return next(filter(scope.has_namespace, (finding.namespace, finding.backed_by)), None) or losses.first()


def _silence_url(cluster: str, **matchers: str) -> str:
    return f"{reverse('new-silence')}?{urlencode({'cluster': cluster} | matchers)}"


def _viewer(context: RequestContext) -> Viewer | None:
    if visit := context.get("visit"):
        viewer: Viewer = visit.viewpoint.viewer
        return viewer
    return viewer_of(context.request) if context.request.user.is_authenticated else None
