"""Usage against requests and limits."""

from dataclasses import replace
from datetime import datetime, timedelta

from dashboard.charts.chart import Chart
from dashboard.charts.time import Line, line_chart
from dashboard.page_context import Visit
from health.objects.meta import Ref
from health.usage.figures import Figures
from health.util.quantity import GIB, MIB
from store.queries.usage import usage_steps
from store.upkeep.usage_steps import TIERS

_MEAN, _PEAK = 0, 1
_NO_USAGE = (
    "No usage was measured in this time range. Install metrics-server for memory and CPU, or set kubelet_stats: true "
    "for disk, swap and stalls too."
)


def _lines_of(figure: str) -> list[tuple[str, str, str, int]]:
    return [
        ("Peak", "warning", figure, _PEAK),
        ("Mean", "info", figure, _MEAN),
        ("Requests", "neutral", f"{figure}_requests", _MEAN),
        ("Limits", "past", f"{figure}_limits", _MEAN),
        ("Eviction threshold", "critical", f"{figure}_threshold", _MEAN),
    ]


_STALLS = [
    ("CPU", "info", "cpu_stall", _PEAK),
    ("Memory", "warning", "memory_stall", _PEAK),
    ("Disk", "past", "io_stall", _PEAK),
]
# By title: its unit, where that is not one of bytes, and its lines.
_CHARTS = {
    "Memory used": (None, _lines_of("memory")),
    "CPU used": ("m", _lines_of("cpu")),
    "Disk used": (None, _lines_of("disk")),
    "Inodes used": ("", _lines_of("inodes")),
    "Swap used": (None, _lines_of("swap")),
    "Time spent waiting": ("%", _STALLS),
}
_NOTES = {"Node": "", "Pool": "Of one node. The peak is that of the fullest"}


def usage_charts(visit: Visit, ref: Ref, here: str) -> list[Chart]:
    times, steps = _with_breaks(visit, ref)
    charts = []
    for title, (unit, drawn) in _CHARTS.items():
        if not any(step[drawn[0][2]][_PEAK] for step in steps if drawn[0][2] in step):
            continue
        columns = [[step[figure][part] if figure in step else None for step in steps] for _, _, figure, part in drawn]
        highest = max(value or 0 for column in columns for value in column)
        size, unit = (1, unit) if unit is not None else (GIB, "Gi") if highest > 8 * GIB else (MIB, "Mi")
        lines = [
            Line(name, tone, [None if value is None else round(value / size, 1) for value in column])
            for (name, tone, _, _), column in zip(drawn, columns, strict=True)
            if not (name == "Mean" and column == columns[0])
        ]
        note = _NOTES.get(ref.kind, "Of one pod. The peak is that of the fullest")
        charts.append(replace(line_chart(visit, title, times, lines, here, unit), note=note))
    return charts or [Chart("Usage", [], {}, when_empty=_NO_USAGE)]


def _with_breaks(visit: Visit, ref: Ref) -> tuple[list[datetime], list[Figures]]:
    """An empty step breaks the lines where nothing was measured."""
    times: list[datetime] = []
    steps: list[Figures] = []
    rows = list(usage_steps(visit.viewpoint, ref, visit.time_range))
    for row, following in zip(rows, [*(row.at for row in rows[1:]), visit.time_range.end], strict=False):
        length = timedelta(seconds=max(row.seconds, TIERS[row.tier - 1][1] if row.tier else 0))
        times.append(row.at)
        steps.append(row.figures)
        if following - row.at > 3 * length:
            times.append(row.at + length)
            steps.append({})
    return times, steps
