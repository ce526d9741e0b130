"""Terminations, evictions and probe failures: what happened to pods, added up and listed."""

from functools import partial

from django.db.models import Sum

from dashboard.charts.bars import Bar, bar_chart, grouped_bar_chart
from dashboard.charts.groups import bars_by, bars_by_object
from dashboard.charts.time import tally_chart, watched_range
from dashboard.charts.trends import trend_charts
from dashboard.listing import listing
from dashboard.paging import first_rows
from dashboard.visit import Content, Visit, page
from store.queries.filters import EvictionFilter, ProbeFailureFilter, TerminationFilter
from store.queries.tallies import durations_by, tally_over_time

WORKLOAD = ("namespace", "workload_name")
NONE_IN_RANGE = "None in this time range."
TERMINATING_SHOWN = 10


@page("terminations.html", needs=("Pod",))
def terminations(visit: Visit) -> Content:
    viewpoint = visit.viewpoint
    records = visit.within_range(viewpoint.terminations())
    content = listing(visit, TerminationFilter, records, "namespace", "node", "kubelet_version", "min_seconds")
    rule = "pod-stuck-terminating"
    stuck = bars_by(
        viewpoint.open_findings().filter(rule=rule), "cause", partial(visit.links.to_list, "findings", rule=rule)
    )
    durations: dict[str, list[Bar]] = {"Median": [], "90th percentile": []}
    for version, taken in durations_by(content["rows"], "kubelet_version").items():
        label, url = (
            f"{version or 'unknown'} ({taken.count:,})",
            visit.link_to_part("terminations", kubelet_version=version),
        )
        for bars, seconds in zip(durations.values(), (taken.median, taken.ninetieth), strict=True):
            bars.append(Bar(label, seconds, url, text=f"{seconds:,.0f} s"))
    terminating = viewpoint.pods().filter(deletion_at__isnull=False).order_by("deletion_at", "pk")
    return content | {
        "terminating": first_rows(terminating, TERMINATING_SHOWN),
        "charts": [
            *trend_charts(visit, "Terminating pods"),
            bar_chart("Stuck, by cause", [bar._replace(tone="warning") for bar in stuck], when_empty="None known."),
            grouped_bar_chart("Time to terminate, by kubelet version", durations, when_empty=NONE_IN_RANGE),
        ],
    }


@page("evictions.html", needs=("Pod", "Event"))
def evictions(visit: Visit) -> Content:
    records = visit.within_range(visit.viewpoint.evictions())
    content = listing(visit, EvictionFilter, records, "cause", "namespace", "node")
    rows, address = content["rows"], partial(visit.link_to_part, "evictions")
    over_time = tally_over_time(rows, "cause", watched_range(visit))
    groups = {
        "By cause": bars_by(rows, "cause", address),
        "By node": bars_by_object(visit, rows, ("node",), address),
        "By workload": bars_by_object(visit, rows, WORKLOAD, address),
    }
    charts = [bar_chart(title, bars, when_empty=NONE_IN_RANGE) for title, bars in groups.items()]
    return content | {"charts": [tally_chart(visit, "Evictions over time", over_time, "evictions", "cause"), *charts]}


@page("probes.html", needs=("Event",))
def probes(visit: Visit) -> Content:
    records = visit.within_range(visit.viewpoint.probe_failures())
    content = listing(visit, ProbeFailureFilter, records, "probe", "namespace", "node")
    rows, address, total = content["rows"], partial(visit.link_to_part, "probes"), Sum("count")
    over_time = tally_over_time(rows, "probe", watched_range(visit), total)
    groups = {
        "By type": bars_by(rows, "probe", address, total),
        "By workload": bars_by_object(visit, rows, WORKLOAD, address, total),
    }
    charts = [bar_chart(title, bars, when_empty=NONE_IN_RANGE) for title, bars in groups.items()]
    return content | {"charts": [tally_chart(visit, "Failures over time", over_time, "probes", "probe"), *charts]}
