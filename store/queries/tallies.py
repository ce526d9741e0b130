"""Rows added up in the database, for charts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any

from django.db.models import Aggregate, Count, Min, QuerySet
from django.db.models.functions import Ceil

from store.models import TerminationRecord
from store.models.ledgers import IN_SAMPLE, SAMPLE_ONE_IN
from store.queries.dialects import EpochSeconds
from store.queries.parameters import TimeRange

MOST_GROUPS = 10
# The times of a group with more terminations than this are worked out from a sample.
_MOST_COUNTED = 50_000
# Each unit, its length, and the longest range that it suits.
STEPS = (
    ("minute", timedelta(minutes=1), timedelta(hours=6)),
    ("hour", timedelta(hours=1), timedelta(days=14)),
    ("day", timedelta(days=1), timedelta.max),
)


@dataclass(frozen=True, slots=True)
class TallyOverTime:
    unit: str
    step: timedelta
    # For each value of the column, the total in each step that has any.
    totals: dict[str, dict[datetime, int]]

    @property
    def in_all(self) -> int:
        return sum(sum(steps.values()) for steps in self.totals.values())


@dataclass(frozen=True, slots=True)
class Durations:
    """In seconds, rounded up."""

    count: int
    median: float
    ninetieth: float
    # They are those of a sample, and `count` is an estimate.
    is_sampled: bool = False


def tally(
    rows: QuerySet[Any], *columns: str, total: Aggregate | None = None, most: int = MOST_GROUPS
) -> list[tuple[Any, ...]]:
    """The largest groups, each as its columns and then its total."""
    groups = rows.values_list(*columns).annotate(total=total or Count("pk"))
    return list(groups.order_by("-total", *columns)[:most])


def tally_over_time(rows: QuerySet[Any], column: str, span: TimeRange, total: Aggregate) -> TallyOverTime:
    unit, step = next((unit, step) for unit, step, longest in STEPS if span.length <= longest)
    seconds = int(step.total_seconds())
    # Django's own way to cut a time short would call Python for each row on SQLite.
    groups = rows.annotate(step=EpochSeconds("at") / seconds).values_list(column, "step").annotate(total=total)
    totals: defaultdict[str, dict[datetime, int]] = defaultdict(dict)
    # Asked for an order, PostgreSQL would sort the rows rather than the few groups.
    for value, number, amount in sorted(groups.order_by()):
        totals[value][datetime.fromtimestamp(number * seconds, UTC)] = int(amount)
    return TallyOverTime(unit, step, dict(totals))


def durations_by(rows: QuerySet[TerminationRecord], column: str) -> dict[str, Durations]:
    """SQLite has no percentiles, so we count the terminations of each length in seconds and work them out here."""
    sampled = {
        value: Counter({seconds: SAMPLE_ONE_IN * count for seconds, count in lengths.items()})
        for value, lengths in _lengths(rows.filter(IN_SAMPLE), column).items()
        if SAMPLE_ONE_IN * lengths.total() > _MOST_COUNTED
    }
    if sampled:
        rows = rows.filter(**{f"{column}__in": set(_stored_values(column)) - sampled.keys()})
    counts = sampled | _lengths(rows, column)
    commonest = sorted(counts, key=lambda value: -counts[value].total())[:MOST_GROUPS]
    return {
        v: Durations(counts[v].total(), _share(counts[v], 0.5), _share(counts[v], 0.9), is_sampled=v in sampled)
        for v in sorted(commonest)
    }


def _stored_values(column: str) -> Iterator[str]:
    """One step through an index for each. DISTINCT, or a test for "none of these", would read every row."""
    rows = TerminationRecord.objects.all()
    while (value := rows.aggregate(least=Min(column))["least"]) is not None:
        yield value
        rows = TerminationRecord.objects.filter(**{f"{column}__gt": value})


def _lengths(rows: QuerySet[TerminationRecord], column: str) -> dict[str, Counter[float]]:
    counts: defaultdict[str, Counter[float]] = defaultdict(Counter)
    groups = rows.order_by().annotate(whole=Ceil("seconds")).values_list(column, "whole").annotate(n=Count("*"))
    for value, seconds, count in groups:
        counts[value][seconds] = count
    return counts


def _share(counts: Counter[float], share: float) -> float:
    ordered, wanted = sorted(counts), share * counts.total()
    running = accumulate(counts[seconds] for seconds in ordered)
    return next(seconds for seconds, reached in zip(ordered, running, strict=True) if reached >= wanted)
