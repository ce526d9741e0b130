"""Samples as a time series with a bounded number of points, for one cluster or the fleet."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import F, Max

from store.config.file import current_config
from store.models import Sample
from store.polls.samples import SAMPLE_SECONDS
from store.queries.dialects import EpochSeconds
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint

DEFAULT_POINTS = 240
MOST_POINTS = 1000
# The database finds a peak for each cluster in each step, so a large fleet gets fewer steps.
MOST_PEAKS = 8000
FEWEST_FLEET_POINTS = 40
MINUTE, HOUR, DAY = 60, 3600, 86400
STEPS = (10, 30, *(n * MINUTE for n in (1, 2, 5, 10, 30)), *(n * HOUR for n in (1, 2, 3, 6, 12)))
# A sample that began this long before a range can still reach into it.
LONGEST_SAMPLE = timedelta(hours=1)
# For several clusters, these figures show the highest value. All other figures are added up.
AGES = ("lease_age_median", "lease_age_max")


@dataclass(frozen=True, slots=True)
class Series:
    """Each list has one entry for each of `times`: the peak in the `step` that starts then. None is unknown."""

    step: timedelta
    times: list[datetime]
    # How many clusters had data. The others count with their last figures, unless none had data.
    clusters: list[int]
    figures: dict[str, list[int | None]]


class Bucket(NamedTuple):
    # In seconds since the epoch.
    sampled_until: int
    clusters: int
    values: Sequence[int | None]


def series_of(
    viewpoint: Viewpoint, time_range: TimeRange, figures: Sequence[str] = Sample.FIGURES, points: int = DEFAULT_POINTS
) -> Series:
    """At most `points` points, which is at least 2. Narrow the viewpoint for one cluster."""
    figures = list(dict.fromkeys(figures))
    # The next sample starts with the first poll after this one's end.
    slack = math.ceil(2 * current_config().poll_interval.total_seconds())
    # To add clusters up, each needs a sample in every step.
    shortest = SAMPLE_SECONDS + slack if len(viewpoint.clusters) > 1 else 0
    points = min(points, max(FEWEST_FLEET_POINTS, MOST_PEAKS // max(len(viewpoint.clusters), 1)))
    step = _step_of_at_least(max(time_range.length.total_seconds() / (points - 1), shortest))
    numbers = range(int(time_range.start.timestamp() // step), int(time_range.end.timestamp() // step) + 1)
    columns = [
        list(_step_by_step(buckets, numbers, step, slack, viewpoint.clusters[cluster].removed_at))
        for cluster, buckets in _buckets(viewpoint, time_range, figures, step).items()
    ]
    steps = list(zip(*columns, strict=True)) or [()] * len(numbers)
    with_data = [sum(bucket.clusters for bucket in buckets) for buckets in steps]

    hidden = () if viewpoint.viewer.namespaces is None else Sample.OF_ALL_NAMESPACES

    def combined(index: int, name: str) -> Iterator[int | None]:
        for buckets, count in zip(steps, with_data, strict=True):
            known = [value for bucket in buckets if bucket.values and (value := bucket.values[index]) is not None]
            yield (max(known) if name in AGES else sum(known)) if known and count and name not in hidden else None

    return Series(
        step=timedelta(seconds=step),
        times=[datetime.fromtimestamp(number * step, UTC) for number in numbers],
        clusters=with_data,
        figures={name: list(combined(index, name)) for index, name in enumerate(figures)},
    )


def _step_by_step(
    buckets: dict[int, Bucket], numbers: range, step: int, slack: int, removed_at: datetime | None
) -> Iterator[Bucket]:
    """Of one cluster. Without data it keeps its last figures: leaving it out would draw a recovery."""
    nothing = Bucket(0, 0, ())
    latest = buckets.get(max((number for number in buckets if number < numbers.start), default=-1), nothing)
    for number in numbers:
        latest = buckets.get(number, latest)
        if number in buckets or (number + 0.5) * step < latest.sampled_until + slack:
            yield latest
        else:
            yield nothing if removed_at and removed_at.timestamp() <= number * step else latest._replace(clusters=0)


def _step_of_at_least(seconds: float) -> int:
    """A round step length. Steps are counted from the epoch, so points stay in place when a chart refreshes."""
    return next((step for step in STEPS if step >= seconds), math.ceil(seconds / DAY) * DAY)


def _buckets(
    viewpoint: Viewpoint, time_range: TimeRange, figures: Sequence[str], step: int
) -> dict[int, dict[int, Bucket]]:
    """By cluster, and then by the number of the step."""
    samples = viewpoint.rows(Sample).filter(at__gte=time_range.start - LONGEST_SAMPLE, at__lte=time_range.end)
    if viewpoint.at and not settings.DEMO:
        # A sample holds the peaks of its whole minute or hour, some of which may have come after the rewind time.
        samples = samples.alias(end=EpochSeconds("at") + F("seconds")).filter(end__lte=viewpoint.at.timestamp())
    peaks = (
        samples.values("cluster", bucket=EpochSeconds("at") / step)
        .annotate(sampled_until=EpochSeconds(Max("at")) + Max(F("seconds")))
        .annotate(**{f"peak_{name}": Max(name) for name in figures})
        .values_list("cluster", "bucket", "sampled_until", *(f"peak_{name}" for name in figures))
    )
    buckets: defaultdict[int, dict[int, Bucket]] = defaultdict(dict)
    for cluster, number, until, *values in peaks:
        buckets[cluster][number] = Bucket(until, 1, values)
    return buckets
