"""Links to clusters' objects, their states and their amounts, for pages that have a `Visit`."""

from datetime import datetime, timedelta

from django import template
from django.template import RequestContext
from django.utils.html import format_html, format_html_join

from dashboard.page_context import Visit
from dashboard.standing import standing_of
from dashboard.templatetags.ui import NO_VALUE, ago, badge
from health.rules.cluster.cluster_blind import CLUSTER_BLIND
from health.text.words import format_duration, format_length
from health.util.quantity import format_amount
from store.models import NodeVersion, PodVersion, WorkloadVersion
from store.models.ledgers import PodRecord
from store.models.versions import Versioned
from store.queries.parameters import as_parameter
from store.queries.revisions import RevisionRow

register = template.Library()

Row = Versioned | PodRecord


def _visit(context: RequestContext) -> Visit:
    visit: Visit = context["visit"]
    return visit


@register.simple_tag(takes_context=True)
def page_url(context: RequestContext, url_name: str, *path: str, **parameters: object) -> str:
    return _visit(context).links.to_page(url_name, *path, **parameters)


@register.simple_tag(takes_context=True)
def list_url(context: RequestContext, url_name: str, **parameters: object) -> str:
    return _visit(context).links.to_list(url_name, **parameters)


@register.simple_tag(takes_context=True)
def object_link(context: RequestContext, cluster_id: int, kind: str, namespace: str, name: str) -> str:
    if not name:
        return NO_VALUE
    url = _visit(context).links.to_object(cluster_id, kind, namespace, name)
    return format_html('<a class="name" href="{}">{}</a>', url, name) if url else name


@register.simple_tag(takes_context=True)
def node_link(context: RequestContext, cluster_id: int, name: str) -> str:
    return object_link(context, cluster_id, "Node", "", name)


@register.simple_tag(takes_context=True)
def cluster_link(context: RequestContext, cluster_id: int) -> str:
    return object_link(context, cluster_id, "Cluster", "", _visit(context).viewpoint.clusters[cluster_id].name)


@register.simple_tag(takes_context=True)
def workload_link(context: RequestContext, row: PodVersion | PodRecord) -> str:
    return object_link(context, row.cluster_id, row.workload_kind, row.namespace, row.workload_name)


@register.simple_tag(takes_context=True)
def place(context: RequestContext, row: Row) -> str:
    """The row's namespace and, if several are shown, its cluster."""
    visit = _visit(context)
    cluster = visit.viewpoint.cluster_of(row).name if visit.has_many_clusters else ""
    return " / ".join(filter(None, (cluster, row.namespace)))


@register.simple_tag(takes_context=True)
def age(context: RequestContext, row: Row, moment: datetime | None) -> str:
    """For a time that the row's cluster gave, whose clock may differ from ours."""
    visit = _visit(context)
    is_ours = getattr(row, "rule", "") == CLUSTER_BLIND.id
    return ago(moment, visit.now if is_ours else visit.now_in(row.cluster_id))


@register.simple_tag(takes_context=True)
def state_badge(context: RequestContext, row: NodeVersion | PodVersion | WorkloadVersion) -> str:
    """Never green with an open alarm, which it names, or on the word of old data. A table's rows are in `rows`."""
    visit = _visit(context)
    standing = standing_of(visit, row, context.get("rows") or ())
    why = format_html('<span class="muted small">{}</span>', "its node is silent") if standing.is_on_silent_node else ""
    if alarm := standing.alarm:
        url = visit.links.to_page("finding", alarm.finding_id)
        why = format_html('<a class="muted small alarm" href="{}">{}</a>', url, alarm.rule)
    return format_html("{}{}", badge(standing.tone, standing.label), why)


@register.simple_tag
def revision_badge(revision: RevisionRow) -> str:
    tone = "healthy" if revision.ready == revision.pods else "warning" if revision.ready else "critical"
    return badge(tone, f"{revision.ready:,} of {revision.pods:,} Ready")


@register.simple_tag(takes_context=True)
def heading(context: RequestContext, label: str, column: str, kind: str = "") -> str:
    """A column's heading, which sorts the table if it is `sortable`. A `number` or a `rank` sorts largest first."""
    if not context.get("sortable"):
        return format_html('<th scope="col" class="{}">{}</th>', kind, label)
    parameters = context.request.GET.copy()
    current = parameters.get("ordering")
    first, second = (f"-{column}", column) if kind in ("number", "rank") else (column, f"-{column}")
    parameters["ordering"] = second if current == first else first
    parameters.pop("page", None)
    direction = {column: "ascending", f"-{column}": "descending"}.get(current or "")
    state = format_html(' aria-sort="{}"', direction) if direction else ""
    markup = '<th scope="col" class="{}"{}><a href="?{}">{}</a></th>'
    return format_html(markup, kind, state, parameters.urlencode(), label)


@register.simple_tag(takes_context=True)
def kept_parameters(context: RequestContext, *names: str, all_but: str = "") -> str:
    """Hidden fields, by which a form keeps the parameters that it doesn't set. `all_but` may name several."""
    given = context.request.GET
    kept = [name for name in given if name not in (*all_but.split(), "page")] if all_but else names
    pairs = [(name, value) for name in kept for value in given.getlist(name)]
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', pairs)


@register.simple_tag(takes_context=True)
def shifted_by(context: RequestContext, seconds: int) -> str:
    """This page, that much later. It stops at the present."""
    parameters = context.request.GET.copy()
    moment = (_visit(context).now + timedelta(seconds=seconds)).replace(microsecond=0)
    parameters.setlist("at", [as_parameter(moment)] if moment < _visit(context).viewpoint.present else [])
    parameters.pop("page", None)
    return f"?{parameters.urlencode(safe=':')}"


@register.simple_tag
def share(part: int | str | None, whole: int | None) -> str:
    if not isinstance(part, int) or not whole:
        return NO_VALUE
    markup = (
        '<span class="share"><meter value="{0}" max="100" high="90" optimum="0" aria-hidden="true"></meter>{0}%</span>'
    )
    return format_html(markup, round(100 * part / whole))


@register.filter
def labels(row: Versioned) -> list[str]:
    return [f"{key}={value}" for key, value in sorted(row.labels.items())]


@register.filter
def amount(value: int | str | None, resource: str) -> str:
    """A template gives an empty string for a key that is absent."""
    return format_amount(resource, value) if isinstance(value, int) else NO_VALUE


@register.filter
def duration(seconds: float | None) -> str:
    # A grace period can be any 64-bit number.
    return NO_VALUE if seconds is None else format_duration(timedelta(seconds=min(abs(seconds), 10**12)))


@register.filter
def length_of(seconds: float) -> str:
    """More exact than `duration`."""
    return format_length(seconds)


@register.filter
def count(number: int | None) -> str:
    return NO_VALUE if number is None else f"{number:,}"
