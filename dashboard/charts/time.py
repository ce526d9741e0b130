"""Charts over time. Times are in milliseconds since the epoch."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from dashboard.charts.chart import (
    COLOURS,
    Chart,
    Trace,
    count_axis,
    fill,
    label_axis,
    milliseconds,
    plain,
    series_index,
)
from dashboard.page_context import Visit
from health.text.words import format_duration
from store.models import Gap
from store.queries.parameters import TimeRange
from store.queries.series import Series, series_of
from store.queries.tallies import TallyOverTime

SHORTEST_AXIS = timedelta(minutes=2)
DASHES = ("solid", "dash", "dot")
NO_SAMPLES = "No poll was stored in this time range."


class Line(NamedTuple):
    name: str
    tone: str
    values: Sequence[float | None]


class Stretch(NamedTuple):
    """A time in which one row of a timeline had one state."""

    row: str
    state: str
    tone: str
    start: datetime
    end: datetime


def samples(visit: Visit, *figures: str) -> Series:
    return series_of(visit.viewpoint, watched_range(visit), figures)


def watched_range(visit: Visit) -> TimeRange:
    """Leaves out the time before any cluster was watched, so that a new installation's charts aren't mostly blank."""
    asked = visit.time_range
    first = min([cluster.watched_since for cluster in visit.viewpoint.clusters.values()], default=asked.start)
    return TimeRange(max(asked.start, min(first, asked.end - SHORTEST_AXIS)), asked.end)


def line_chart(
    visit: Visit, title: str, times: Sequence[datetime], lines: Sequence[Line], rewind_to: str, unit: str = ""
) -> Chart:
    """A click opens `rewind_to` as of the time that was clicked. An unknown value breaks the line."""
    known = [line for line in lines if any(value is not None for value in line.values)]
    span = watched_range(visit)
    # The last value is drawn on to the edge, or it would have no width.
    moments = [milliseconds(moment) for moment in (*times, span.end)]
    time_label = "<br>%{hovertext}"
    traces: list[Trace] = [
        {
            "type": "scatter",
            # A lone point between two breaks would have no line.
            "mode": "lines+markers",
            "marker": {"size": 2},
            "name": line.name,
            "x": moments,
            "y": [*line.values, line.values[-1]],
            "line": {"color": COLOURS[line.tone], "width": 2, "shape": "hv", "dash": DASHES[index % len(DASHES)]},
            "hovertemplate": f"{line.name}: %{{y}}{unit}{time_label if line is known[-1] else ''}<extra></extra>",
        }
        for index, line in enumerate(known)
    ]
    peaks = {line.name: max(value for value in line.values if value is not None) for line in known}
    layout = _over_time(visit, span) | {"hovermode": "x unified", "meta": {"rewindTo": rewind_to}}
    highest = max([*peaks.values(), 100 if unit == "%" else 1])
    layout["yaxis"] = count_axis(highest) | {"ticksuffix": unit, "range": [-0.03 * highest, 1.08 * highest]}
    description = "Peaks: " + "; ".join(f"{name} {peak}{unit}" for name, peak in peaks.items())
    when_empty = "No whole minute of polls had been stored by this time." if visit.viewpoint.at else NO_SAMPLES
    return Chart(title, traces, layout, "Click to rewind" if traces else "", description, when_empty)


def tally_chart(visit: Visit, title: str, tally: TallyOverTime, url_name: str, column: str) -> Chart:
    """A click lists the rows that the bar adds up."""
    width = tally.step.total_seconds() * 1000
    # The browser adds each bar's times to one address, since there can be 3,000 bars.
    traces: list[Trace] = [
        {
            "type": "bar",
            "name": plain(value),
            "x": [milliseconds(start) for start in totals],
            "y": list(totals.values()),
            "offset": 0,
            "width": width,
            "marker": fill(series_index(column, value, index)),
            "hovertemplate": "%{y} from %{hovertext}",
            "meta": {"listAt": visit.link_to_part(url_name, **{column: value}), "step": width},
        }
        for index, (value, totals) in enumerate(tally.totals.items())
    ]
    span = watched_range(visit)
    starts = [start for totals in tally.totals.values() for start in totals]
    shown = TimeRange(min([span.start, *starts]), max([span.end, *(start + tally.step for start in starts)]))
    sums = {value: sum(totals.values()) for value, totals in tally.totals.items()}
    tallest = max([sum(totals.get(start, 0) for totals in tally.totals.values()) for start in set(starts)], default=0)
    layout = _over_time(visit, shown) | {"barmode": "stack", "yaxis": count_axis(tallest)}
    # A long legend wraps, and would squeeze the bars.
    layout["height"] = 200 + 25 * (len(traces) // 3)
    description = "; ".join(f"{value}: {total}" for value, total in sums.items())
    return Chart(title, traces, layout, f"Per {tally.unit}", description, "None in this time range.")


def timeline_chart(visit: Visit, title: str, stretches: Sequence[Stretch], rewind_to: str, note: str) -> Chart:
    if not stretches:
        return Chart(title, [], {}, when_empty=NO_SAMPLES)
    rows = list(dict.fromkeys(stretch.row for stretch in stretches))
    words = [f"{one.row}: {one.state} for {format_duration(one.end - one.start)}" for one in stretches]
    trace = {
        "type": "bar",
        "orientation": "h",
        "base": [milliseconds(stretch.start) for stretch in stretches],
        "x": [milliseconds(stretch.end) - milliseconds(stretch.start) for stretch in stretches],
        "y": [rows.index(stretch.row) for stretch in stretches],
        "text": [plain(stretch.state) for stretch in stretches],
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "textfont": {"color": "#0e1219"},
        "hovertext": [plain(line) for line in words],
        "hoverinfo": "text",
        "marker": {"color": [COLOURS[stretch.tone] for stretch in stretches]},
    }
    span = TimeRange(min(stretch.start for stretch in stretches), max(stretch.end for stretch in stretches))
    layout = _over_time(visit, span) | {"height": 46 + 30 * len(rows), "bargap": 0.2, "showlegend": False}
    layout |= {
        "uniformtext": {"mode": "hide", "minsize": 11},
        "yaxis": label_axis(rows),
        "meta": {"rewindTo": rewind_to},
    }
    return Chart(title, [trace], layout, note or "Click to rewind", "; ".join(words[:30]))


def _over_time(visit: Visit, span: TimeRange) -> dict[str, Any]:
    axis = {"type": "date", "range": [milliseconds(span.start), milliseconds(span.end)], "showgrid": False}
    return {"xaxis": axis, "showlegend": True, "shapes": [_shaded(gap) for gap in visit.gaps]}


def _shaded(gap: Gap) -> dict[str, Any]:
    area = {"x0": milliseconds(gap.start), "x1": milliseconds(gap.end), "y0": 0, "y1": 1, "yref": "paper"}
    return area | {"type": "rect", "fillcolor": COLOURS["unknown"], "opacity": 0.45, "line": {"width": 0}}
