"""Terminations, evictions, restarts and probe failures: what happened to pods, added up and listed."""

from functools import partial
from typing import Any

from django.db.models import Aggregate, Count, QuerySet, Sum

from dashboard.charts.bars import Bar, bar_chart, grouped_bar_chart
from dashboard.charts.chart import fill, series_index
from dashboard.charts.groups import bars_by, bars_by_object, largest_groups
from dashboard.charts.time import tally_chart, watched_range
from dashboard.charts.trends import terminating_chart
from dashboard.listing import listing
from dashboard.page_context import Content, Visit, page
from dashboard.paging import Page, first_rows
from dashboard.standing import standing_of
from health.findings import finding_id
from store.models import FindingVersion, PodVersion, RestartRecord
from store.queries.filters import (
    EvictionFilter,
    PodFilter,
    ProbeFailureFilter,
    RestartFilter,
    TerminationFilter,
)
from store.queries.tallies import durations_by, tally_over_time
from store.queries.terminating import STUCK, stuck_among

NONE_IN_RANGE = "None in this time range."
TERMINATING_SHOWN = 10
_UPPER_BOUNDS = "Upper bounds: some pods are timed by the poll that found them gone"


@page("terminations.html", needs=("Pod",))
def terminations(visit: Visit) -> Content:
    viewpoint = visit.viewpoint
    records = visit.within_range(viewpoint.terminations())
    content = listing(visit, TerminationFilter, records, "namespace", "node", "kubelet_version", "min_seconds")
    given = {name: values for name, values in visit.filters.items() if name in TerminationFilter.base_filters}
    of_pods = {name: ",".join(values) for name, values in given.items() if name in PodFilter.base_filters}
    of_terminating = of_pods | {"terminating": "true", "ordering": "deletion_at"}
    all_stuck = partial(visit.links.to_list, "findings", rule=STUCK, **of_pods)
    # This order has an index that holds only terminating pods, so there is no need to filter first.
    terminating = PodFilter(of_terminating, viewpoint.pods_to_narrow()).filtered()
    terminating = terminating.order_by("deletion_at", "key", "cluster")
    stuck = bars_by(stuck_among(viewpoint, terminating), "cause", all_stuck)
    durations: dict[str, list[Bar]] = {"Median": [], "90th percentile": []}
    for version, taken in durations_by(content["rows"], "kubelet_version").items():
        label, url = (
            f"{version or 'unknown'} ({'about ' if taken.is_sampled else ''}{taken.count:,})",
            visit.link_to_part("terminations", kubelet_version=version),
        )
        for bars, seconds in zip(durations.values(), (taken.median, taken.ninetieth), strict=True):
            bars.append(Bar(label, seconds, url, text=f"{seconds:,.0f} s"))
    # Left out under a filter that only a finished termination can meet.
    of_unfinished = (
        terminating_chart(visit, of_pods),
        bar_chart("Stuck, by cause", [bar._replace(tone="warning") for bar in stuck], when_empty="None known."),
    )
    return content | {
        "terminating": _still_terminating(visit, terminating),
        "terminating_count": terminating.count(),
        "stuck_count": sum(int(bar.value) for bar in stuck),
        "all_terminating_url": visit.links.to_list("pods", **of_terminating),
        "is_narrowed": bool(of_pods),
        "only_for_finished": [name.replace("_", " ") for name in given if name not in of_pods],
        "charts": [
            *(of_unfinished if given.keys() <= {*of_pods, "since", "until"} else ()),
            grouped_bar_chart("Time to terminate, by kubelet version", durations, _UPPER_BOUNDS, NONE_IN_RANGE),
        ],
    }


@page("evictions.html", needs=("Pod", "Event"))
def evictions(visit: Visit) -> Content:
    records = visit.within_range(visit.viewpoint.evictions())
    content = listing(visit, EvictionFilter, records, "cause", "namespace", "node")
    by_node = bars_by_object(visit, content["rows"], ("node",), partial(visit.link_to_part, "evictions"))
    content |= _added_up(visit, content["rows"], "evictions", "Evictions over time", "cause", Count("*"))
    content["charts"].append(largest_groups(visit, "By node", by_node, when_empty=NONE_IN_RANGE))
    return content


@page("probes.html", needs=("Event",))
def probes(visit: Visit) -> Content:
    records = visit.within_range(visit.viewpoint.probe_failures())
    content = listing(visit, ProbeFailureFilter, records, "probe", "namespace", "node")
    return content | _added_up(visit, content["rows"], "probes", "Failures over time", "probe", Sum("count"))


@page("restarts.html", needs=("Pod",))
def restarts(visit: Visit) -> Content:
    records = visit.within_range(visit.viewpoint.records(RestartRecord))
    content = listing(visit, RestartFilter, records, "reason", "namespace", "node")
    return content | _added_up(visit, content["rows"], "restarts", "Restarts over time", "reason", Sum("count"))


def _still_terminating(
    visit: Visit, terminating: QuerySet[PodVersion]
) -> Page[tuple[PodVersion, FindingVersion | None, str]]:
    """Each with the finding that says why it is stuck, or else with what is known."""
    viewpoint = visit.viewpoint
    pods = first_rows(terminating, TERMINATING_SHOWN)
    by_id = {finding_id(viewpoint.cluster_of(pod).name, STUCK, pod.ref): pod for pod in pods}
    found = {finding.finding_id: finding for finding in viewpoint.open_findings().filter(finding_id__in=list(by_id))}
    return Page(
        [(pod, found.get(key), _why_waiting(visit, pod, pods)) for key, pod in by_id.items()],
        pods.number,
        pods.has_next,
    )


def _why_waiting(visit: Visit, pod: PodVersion, pods: Page[PodVersion]) -> str:
    if standing_of(visit, pod, pods).is_on_silent_node:
        return "Its node is silent, so nothing can confirm that it has stopped. It is not counted as stuck yet"
    is_overdue = pod.deletion_at and pod.deletion_at < visit.now_in(pod.cluster_id)
    return f"Not known to be stuck: {'past its deadline, with no finding' if is_overdue else 'within its grace period'}"


def _added_up(visit: Visit, rows: QuerySet[Any], url_name: str, title: str, column: str, total: Aggregate) -> Content:
    """Charts over time, by `column`, and by workload. A pod that has no workload stands for itself."""
    address = partial(visit.link_to_part, url_name)
    over_time = tally_over_time(rows, column, watched_range(visit), total)
    by_column = [
        Bar(name, sum(steps.values()), address(**{column: name}), colour=fill(series_index(column, name, 0))["color"])
        for name, steps in over_time.totals.items()
    ]
    by_workload = bars_by_object(visit, rows, ("namespace", "workload_name"), address, total)
    by_workload += bars_by_object(visit, rows.filter(workload_name=""), ("namespace", "name"), address, total)
    charts = [
        tally_chart(visit, title, over_time, url_name, column),
        *(
            largest_groups(visit, heading, bars, when_empty=NONE_IN_RANGE)
            for heading, bars in ((f"By {column}", by_column), ("By workload", by_workload))
        ),
    ]
    return {"charts": charts, "list_size": over_time.in_all}
