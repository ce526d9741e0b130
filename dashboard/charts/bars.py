"""Bar charts that compare groups."""

from collections.abc import Sequence
from typing import NamedTuple

from dashboard.charts.chart import COLOURS, Chart, Trace, dotted_line, fill, label_axis, plain

ROW_HEIGHT = 28
GROUPED_HEIGHT = 20


class Bar(NamedTuple):
    label: str
    value: float
    url: str
    tone: str = "info"
    # The value in words, if the plain number won't do.
    text: str = ""
    # In place of the tone's.
    colour: str = ""

    @property
    def words(self) -> str:
        return self.text or f"{self.value:,.0f}"


def bar_chart(title: str, bars: Sequence[Bar], note: str = "", when_empty: str = "None.") -> Chart:
    traces = [_trace(bars) | {"marker": {"color": [bar.colour or COLOURS[bar.tone] for bar in bars]}}] if bars else []
    description = "; ".join(f"{bar.label}: {bar.words}" for bar in bars)
    return Chart(title, traces, _layout([bars]), note, description, when_empty)


def grouped_bar_chart(title: str, series: dict[str, list[Bar]], note: str, when_empty: str, full: float = 0) -> Chart:
    """Every series has the same labels. A line marks `full`, and the axis reaches at least that far."""
    traces = [
        _trace(bars) | {"name": name, "marker": fill(index)}
        for index, (name, bars) in enumerate(series.items())
        if bars
    ]
    description = "; ".join(f"{bar.label}, {name}: {bar.words}" for name, bars in series.items() for bar in bars)
    return Chart(title, traces, _layout(list(series.values()), full), note, description, when_empty)


def _trace(bars: Sequence[Bar]) -> Trace:
    return {
        "type": "bar",
        "orientation": "h",
        "x": [bar.value for bar in bars],
        "y": list(range(len(bars))),
        "text": [plain(bar.words) for bar in bars],
        "textposition": "outside",
        "cliponaxis": False,
        "hovertext": [plain(f"{bar.label}: {bar.words}") for bar in bars],
        "hoverinfo": "text",
        "customdata": [bar.url for bar in bars],
    }


def _layout(series: Sequence[Sequence[Bar]], full: float = 0) -> dict[str, object]:
    bars = [bar for one in series for bar in one]
    longest = max([full, *(bar.value for bar in bars)])
    return {
        "height": GROUPED_HEIGHT * len(bars) + 50 if len(series) > 1 else ROW_HEIGHT * len(bars) + 16,
        "showlegend": len(series) > 1,
        "bargap": 0.3,
        "shapes": [dotted_line(full)] if full else [],
        "margin": {"r": 12 + 7 * max([len(bar.words) for bar in bars], default=0)},
        "xaxis": {"visible": False, "fixedrange": True, "range": [0, longest or 1]},
        "yaxis": label_axis([bar.label for bar in series[0]]),
    }
