"""Trends drawn from the clusters' samples."""

from collections.abc import Sequence
from dataclasses import replace

from dashboard.charts.chart import Chart
from dashboard.charts.time import Line, line_chart, samples
from dashboard.page_context import Visit
from store.queries.series import Series
from store.queries.terminating import terminating_series

# Each title, with the list that a click leads to, its unit, and each line's figure, name and tone.
TRENDS = {
    "Open alarms": ("findings", "", [("critical", "Critical", "critical"), ("warning", "Warning", "warning")]),
    "Nodes over time": ("nodes", "", [("nodes_down", "Down", "critical"), ("nodes", "All", "neutral")]),
    "Pending and terminating pods": (
        "pods",
        "",
        [("pods_pending", "Pending", "info"), ("pods_terminating", "Terminating", "warning")],
    ),
    "Terminating pods": (
        "terminations",
        "",
        [("pods_terminating", "Terminating", "info"), ("pods_stuck", "Stuck", "critical")],
    ),
    "Lease age": ("leases", " s", [("lease_age_max", "Oldest", "warning"), ("lease_age_median", "Median", "info")]),
}
COMMITMENT = "Requested share of allocatable"
COMMITMENT_FIGURES = ("cpu_requests", "cpu_allocatable", "memory_requests", "memory_allocatable")
CLICK_FILTERS = {"pods": {"troubled": "true"}}


def trend_charts(visit: Visit, *titles: str) -> list[Chart]:
    """Of whole clusters. One query serves them all."""
    figures = [figure for title in titles if title != COMMITMENT for figure, _, _ in TRENDS[title][2]]
    series = samples(visit, *figures, *(COMMITMENT_FIGURES if COMMITMENT in titles else ()))
    return _drawn(visit, series, titles)


def terminating_chart(visit: Visit, pod_filters: dict[str, str]) -> Chart:
    series = samples(visit, "pods_terminating", "pods_stuck")
    if pod_filters or visit.viewpoint.viewer.namespaces is not None:
        series = terminating_series(visit.viewpoint, pod_filters, series)
    return _drawn(visit, series, ["Terminating pods"], pod_filters)[0]


def _drawn(visit: Visit, series: Series, titles: Sequence[str], filters: dict[str, str] | None = None) -> list[Chart]:
    is_incomplete = len(set(series.clusters) - {0}) > 1
    charts = []
    for title in titles:
        if title == COMMITMENT:
            cpu, cpu_room, memory, memory_room = (series.figures[figure] for figure in COMMITMENT_FIGURES)
            url_name, unit = "reservations", "%"
            lines = [Line("CPU", "info", _shares(cpu, cpu_room)), Line("Memory", "past", _shares(memory, memory_room))]
        else:
            url_name, unit, drawn = TRENDS[title]
            lines = [Line(name, tone, series.figures[figure]) for figure, name, tone in drawn]
        target = visit.links.to_list(url_name, **filters or CLICK_FILTERS.get(url_name, {}))
        chart = line_chart(visit, title, series.times, lines, target, unit)
        if not chart.traces and visit.viewpoint.viewer.namespaces is not None:
            chart = replace(chart, when_empty="This is counted only for all namespaces together.")
        charts.append(replace(chart, note="A cluster with no data counts as last seen") if is_incomplete else chart)
    return charts


def _shares(parts: Sequence[int | None], wholes: Sequence[int | None]) -> list[float | None]:
    pairs = zip(parts, wholes, strict=True)
    return [round(100 * part / whole, 1) if part is not None and whole else None for part, whole in pairs]
