"""The list of pods, and one pod, which may have gone."""

from typing import cast

from django.db.models import Max, QuerySet, Sum

from dashboard.charts.trends import trend_charts
from dashboard.listing import listing
from dashboard.page_context import Content, Visit, page
from dashboard.pages.findings import findings_about, links_about
from dashboard.standing import standing_of
from dashboard.timelines import event_entries, eviction_entries, newest_first, pod_entries
from health.objects.meta import Ref, ResourceList
from health.objects.pod import Pod
from health.pods.terminations import deletion_requested_at
from health.util.quantity import amounts_of, format_amount
from store.models import PodVersion, ProbeFailureRecord
from store.models.findings import HAS_LOG
from store.queries.filters import PodFilter

MOST_VERSIONS = 200
MOST_EVICTIONS = 10


@page("pods.html", needs=("Pod",))
def pods(visit: Visit) -> Content:
    content = listing(
        visit, PodFilter, visit.viewpoint.pods_to_list(), "troubled", "phase", "team", "namespace", "node", "selector"
    )
    return content | {"charts": trend_charts(visit, "Pending and terminating pods")}


@page("pod.html", needs=("Pod", "Event"))
def pod(visit: Visit, namespace: str, name: str) -> Content:
    viewpoint, ref = visit.viewpoint, Ref("Pod", namespace, name)
    row = cast(PodVersion | None, viewpoint.last_known(ref))
    named = {"namespace": namespace, "name": name}
    versions = list(viewpoint.past_versions(PodVersion).filter(key=str(ref)).defer("body").reverse()[:MOST_VERSIONS])
    evictions = viewpoint.evictions().filter(**named)[:MOST_EVICTIONS]
    failures = viewpoint.probe_failures().filter(**named)
    timeline = [*pod_entries(visit, versions[::-1]), *eviction_entries(evictions), *event_entries(visit, ref)]
    content = findings_about(visit, kind="Pod", **named) | named | {"pod": row, "timeline": newest_first(timeline)}
    if row is None:
        record = evictions.first() or failures.first() or viewpoint.terminations().filter(**named).first()
        if not (record or content["findings"]):
            raise visit.not_found(PodVersion, key=str(ref))
        return content | {"known": record}
    crash = viewpoint.findings().filter(HAS_LOG, kind="Pod", **named).first()
    return content | {
        **links_about(visit, ref, node=row.node, workload=row.workload_name),
        "logged": crash,
        "log": crash.log_lines if crash and crash.facts.get("uid") == row.uid else [],
        "known": row,
        "has_gone": viewpoint.has_gone(row),
        "node_is_silent": standing_of(visit, row).is_on_silent_node,
        "containers": _containers(row.object),
        "probes": _probes(row.object, failures.filter(uid=row.uid)),
        "resizes": [one for one in row.object.status.conditions if one.type.startswith("PodResize")],
        "termination": _termination(visit, row.object),
    }


def _containers(pod: Pod) -> list[Content]:
    statuses = {status.name: status for status in pod.all_statuses}
    containers = []
    for container in pod.all_containers:
        status, wanted = statuses.get(container.name), container.resources
        role = "sidecar" if container.restart_policy == "Always" else "init"
        asked = (_in_words(wanted.requests), _in_words(wanted.limits))
        given = status.resources if status else None
        granted = (_in_words(given.requests), _in_words(given.limits)) if given else asked
        containers.append(
            {
                "spec": container,
                "role": role if container in pod.spec.init_containers else "",
                "status": status,
                "resources": [
                    (wish, fact if fact != wish else None) for wish, fact in zip(asked, granted, strict=True)
                ],
            }
        )
    return containers


def _in_words(resources: ResourceList) -> list[str]:
    return [f"{name} {format_amount(name, amount)}" for name, amount in sorted(amounts_of(resources).items())]


def _probes(pod: Pod, failures: QuerySet[ProbeFailureRecord]) -> list[Content]:
    totals = failures.order_by().values_list("container", "probe").annotate(Sum("count"), Max("at"))
    failed = {(container, probe): (int(count), latest) for container, probe, count, latest in totals}
    return [
        {"container": container.name, "type": probe_type, "settings": probe}
        | dict(zip(("failures", "failed_at"), failed.get((container.name, probe_type), (0, None)), strict=True))
        for container in pod.all_containers
        for probe_type, probe in container.probes.items()
    ]


def _termination(visit: Visit, pod: Pod) -> Content | None:
    deadline, grace = pod.metadata.deletion_timestamp, pod.metadata.deletion_grace_period_seconds or 0
    if deadline is None:
        return None
    overdue = (visit.now_in(visit.cluster.pk) - deadline).total_seconds()
    return {
        "deadline": deadline,
        "grace": grace,
        "requested_at": deletion_requested_at(pod),
        "overdue": overdue if overdue > 0 else None,
    }
