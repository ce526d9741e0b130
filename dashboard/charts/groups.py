"""Bars for the largest groups of a list's rows. Each leads to the list of its rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from django.db.models import Aggregate, QuerySet

from dashboard.charts.bars import Bar, bar_chart
from dashboard.charts.chart import Chart
from dashboard.page_context import Visit
from store.queries.tallies import MOST_GROUPS, tally

# Takes the filters that select one group.
Address = Callable[..., str]
_MOST_BARS = 200
_MOST_TIED = 30


def largest_groups(visit: Visit, title: str, bars: Sequence[Bar], note: str = "", when_empty: str = "None.") -> Chart:
    """It says so if it leaves any out, and doesn't cut between equal ones."""
    ranked = sorted(bars, key=lambda bar: -bar.value)
    count = bars_wanted(visit, MOST_GROUPS)
    while count < min(len(ranked), _MOST_TIED) and ranked[count].value == ranked[count - 1].value:
        count += 1
    return cut_to(bar_chart(title, ranked[:count], note, when_empty), count, len(ranked), "largest")


def bars_wanted(visit: Visit, usually: int) -> int:
    return _MOST_BARS if visit.parameters.get("bars") == "all" else usually


def is_drawn(visit: Visit, place: int) -> bool:
    """Whether `largest_groups` may draw the bar with so many before it. The rest are only counted, and need no link."""
    return place < bars_wanted(visit, _MOST_TIED)


def cut_to(chart: Chart, shown: int, total: int, which: str) -> Chart:
    if shown >= total:
        return chart
    part = f"The {shown} {which} of {total if total <= _MOST_BARS else f'over {_MOST_BARS}'}"
    return replace(chart, note=". ".join(filter(None, (chart.note, part))), is_cut=shown < _MOST_BARS)


def bars_by(rows: QuerySet[Any], column: str, address: Address) -> list[Bar]:
    return [
        Bar(value or "unknown", int(amount), address(**{column: value}) if value else "")
        for value, amount in tally(rows, column, most=_MOST_BARS + 1)
    ]


def bars_by_object(
    visit: Visit, rows: QuerySet[Any], columns: tuple[str, ...], address: Address, total: Aggregate | None = None
) -> list[Bar]:
    """For names that mean something only within one cluster. Rows that lack the last column are left out."""
    bars: list[Bar] = []
    named = rows.exclude(**{columns[-1]: ""})
    for cluster_id, *names, amount in tally(named, "cluster", *columns, total=total, most=_MOST_BARS + 1):
        cluster = visit.viewpoint.clusters[cluster_id].name
        label = "/".join(names) + (f" ({cluster})" if visit.has_many_clusters else "")
        url = address(cluster=cluster, **dict(zip(columns, names, strict=True))) if is_drawn(visit, len(bars)) else ""
        bars.append(Bar(label, int(amount), url))
    return bars
