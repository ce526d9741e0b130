"""Moments marked on a chart over time, such as rollouts and incidents."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import QuerySet

from dashboard.charts.chart import COLOURS, Chart, dotted_line, milliseconds, plain
from dashboard.page_context import Visit
from health.text.words import format_time, one_line
from store.models import ChangeRecord

MOST_MARKS = 60


class Mark(NamedTuple):
    at: datetime
    text: str
    url: str


def marked(chart: Chart, name: str, tone: str, marks: Sequence[Mark]) -> Chart:
    """`marks` are the latest first."""
    if not (marks and chart.traces):
        return chart
    shown = marks[:MOST_MARKS]
    trace = {
        "type": "scatter",
        "mode": "markers",
        "name": name if len(marks) <= MOST_MARKS else f"{name} (the latest {MOST_MARKS})",
        "x": [milliseconds(mark.at) for mark in shown],
        "y": [0] * len(shown),
        "marker": {"symbol": "triangle-up", "size": 12, "color": COLOURS[tone]},
        "cliponaxis": False,
        "hovertext": [f"{plain(one_line(mark.text, 90))}<br>{format_time(mark.at)}" for mark in shown],
        "hoverinfo": "text",
        "customdata": [mark.url for mark in shown],
    }
    shapes = [*chart.layout["shapes"], *(dotted_line(milliseconds(mark.at)) for mark in shown)]
    description = f"{chart.description}. {name}: {len(shown)}"
    return replace(
        chart, traces=[*chart.traces, trace], layout=chart.layout | {"shapes": shapes}, description=description
    )


def with_rollouts(visit: Visit, chart: Chart, changes: QuerySet[ChangeRecord]) -> Chart:
    marks = []
    for change in visit.within_range(changes).filter(topic="revision")[: MOST_MARKS + 1]:
        offset = timedelta(seconds=visit.viewpoint.cluster_of(change).clock_offset_seconds)
        url = visit.links.to_object(change.cluster_id, change.kind, change.namespace, change.name)
        marks.append(Mark(change.at - offset, f"{change.namespace}/{change.name}: revision {change.new}", url))
    return marked(chart, "Rollout", "past", marks)
