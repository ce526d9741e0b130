"""Requests and limits that fit what a workload has used."""

import math
from collections.abc import Sequence
from datetime import timedelta
from statistics import quantiles
from typing import NamedTuple

from health.text.words import count_of, format_duration
from health.usage.figures import Figures
from health.util.quantity import MIB, format_amount

ENOUGH_HISTORY = timedelta(days=3)
_FEWEST_STEPS = 24


class Sizing(NamedTuple):
    """For one pod, with all its containers. Amounts are bytes and millicores."""

    resource: str
    request: int
    limit: int | None
    evidence: str


def sizings(steps: Sequence[tuple[timedelta, Figures]], oom_kills: int) -> list[Sizing]:
    """Nothing without `ENOUGH_HISTORY`. CPU gets no limit, as that would only slow it down."""
    known = [(length, figures) for length, figures in steps if "memory" in figures and "cpu" in figures]
    covered = sum((length for length, _ in known), timedelta())
    if covered < ENOUGH_HISTORY or len(known) < _FEWEST_STEPS:
        return []
    over, peak = f"Over {format_duration(covered)}", max(figures["memory"][1] for _, figures in known)
    # By the ten minutes, so that the many short steps of the last hour don't outweigh the days before.
    weighted = [figures for length, figures in known for _ in range(max(1, length // timedelta(minutes=10)))]
    usual = math.ceil(quantiles([figures["cpu"][0] for figures in weighted], n=20, method="inclusive")[-1])
    busy = f"{over}, its pods used at most {format_amount('cpu', usual)} on average, 95% of the time."
    fullest = f"{over}, its fullest pod peaked at {format_amount('memory', peak)}."
    if oom_kills:
        peak = max(peak, *(figures.get("memory_limits", (0, 0))[1] for _, figures in known))
        fullest += f" After {count_of(oom_kills, 'OOM kill')}, its need is only known to be above its limit."
    return [
        Sizing("memory", _rounded_up(1.1 * peak, 16 * MIB), _rounded_up(1.4 * peak, 16 * MIB), fullest),
        Sizing("cpu", _rounded_up(1.1 * usual, 10), None, busy),
    ]


def _rounded_up(amount: float, step: int) -> int:
    return max(1, math.ceil(round(amount) / step)) * step
