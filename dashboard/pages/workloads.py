"""The list of workloads, and one workload."""

from typing import cast

from django.db.models import Count, Q

from dashboard.charts.chart import Chart
from dashboard.charts.marks import with_rollouts
from dashboard.charts.time import Line, line_chart, watched_range
from dashboard.charts.usage import usage_charts
from dashboard.listing import listing, own_pods_worst_first
from dashboard.page_context import Content, Visit, page
from dashboard.pages.changes import changes_of
from dashboard.pages.findings import findings_about, links_about
from dashboard.pages.predictions import scale_down_prediction
from dashboard.paging import page_of
from dashboard.timelines import event_entries, newest_first
from health.objects.meta import Ref
from health.whatif.scale_down import SCALABLE_KINDS
from store.models import PodVersion, WorkloadVersion
from store.queries.calls import calls_of
from store.queries.filters import WORKLOAD_KINDS, WorkloadFilter
from store.queries.replicas import UNFINISHED, owned_by, replica_history
from store.queries.revisions import revision_rows
from store.queries.usage import sizings_of


@page("workloads.html", needs=WORKLOAD_KINDS)
def workloads(visit: Visit) -> Content:
    return listing(
        visit, WorkloadFilter, visit.viewpoint.workloads(), "troubled", "kind", "team", "namespace", "selector"
    )


@page("workload.html", needs=("Pod",))
def workload(visit: Visit, namespace: str, kind: str, name: str) -> Content:
    viewpoint, ref = visit.viewpoint, Ref(kind, namespace, name)
    # An operator's own kind is known only as its pods' owner.
    row = cast(WorkloadVersion | None, viewpoint.last_known(ref)) if kind in WORKLOAD_KINDS else None
    cron_job = viewpoint.last_known(ref) if kind == "CronJob" else None
    content = findings_about(visit, namespace=namespace, workload_kind=kind, workload_name=name)
    pods = viewpoint.pods().filter(owned_by(ref))
    known_pods = viewpoint.past_versions(PodVersion).filter(owned_by(ref))
    if not (row or cron_job or content["findings"] or known_pods.exists() or visit.is_in_a_ledger(owned_by(ref), ref)):
        raise visit.not_found(WorkloadVersion, key=str(ref))
    has_gone = row is not None and viewpoint.has_gone(row)
    content |= changes_of(visit, ref) | links_about(visit, ref, workload=name)
    content |= pods.filter(UNFINISHED).aggregate(
        present=Count("pk"), terminating=Count("pk", filter=Q(deletion_at__isnull=False))
    )
    content |= {
        "ref": ref,
        "workload": row,
        "has_gone": has_gone,
        "page": page_of(own_pods_worst_first(visit.parameters, pods), visit.parameters),
        "timeline": newest_first(event_entries(visit, ref)),
        "charts": _replica_charts(visit, ref),
        "usage_charts": usage_charts(visit, ref, visit.links.to_object(visit.cluster.pk, *ref)),
        "sizings": sizings_of(viewpoint, ref),
        "calls": None if has_gone else calls_of(viewpoint, ref),
        "cron_job": cron_job and cron_job.object,
        "revisions": revision_rows(viewpoint, row) if row and not has_gone else [],
    }
    if row and kind == "Deployment" and not has_gone:
        content["ceiling"] = row.object.surge_ceiling
    if row and kind in SCALABLE_KINDS and not has_gone:
        content |= {"can_scale": True} | scale_down_prediction(visit, row)
    return content


def _replica_charts(visit: Visit, ref: Ref) -> list[Chart]:
    span = watched_range(visit)
    history = replica_history(visit.viewpoint, ref, span, visit.statuses[visit.cluster.pk].data_at)
    serving = [Line("Available", "healthy", history.available), Line("Wanted", "neutral", history.wanted)]
    lines = [
        Line("Pods, terminating included", "info", history.present),
        Line("Terminating", "warning", history.terminating),
        Line("Surge ceiling", "critical", history.ceiling),
    ]
    here, changes = visit.links.to_object(visit.cluster.pk, *ref), visit.viewpoint.changes().filter(**ref._asdict())
    drawn = {"Available against wanted": serving} if ref.kind in WORKLOAD_KINDS and ref.kind != "Job" else {}
    return [
        with_rollouts(visit, line_chart(visit, title, history.times, each, here), changes)
        for title, each in (drawn | {"Replicas": lines}).items()
    ]
