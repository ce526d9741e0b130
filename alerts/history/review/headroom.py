"""The pools that have the least room left."""

from collections.abc import Iterator
from datetime import UTC, datetime

from alerts.history.review.figures import Figure, Section
from alerts.history.review.period import Review
from health.text.parts import NOTHING
from health.text.saying import say
from health.usage.pool_capacity import pool_forecasts
from store.queries.usage import surveys


def pool_headroom(review: Review) -> list[Section]:
    return [Section("Pools with the least headroom", sorted(_headroom(review), key=lambda each: each.value or 0)).cut()]


def _headroom(review: Review) -> Iterator[Figure]:
    """The share that no pod has requested, at the end and at the start."""
    for cluster, survey in surveys(review.viewpoint):
        forecasts = pool_forecasts(survey.pool_trails)
        for key, trail in survey.pool_trails.items():
            resource, _, pool = key.partition(" ")
            end, start = (
                round(100 - 100 * (trail.value - trail.rise_since(at)) / int(trail.run))
                if at >= trail.points[0][0]
                else None
                for at in (
                    int(each.timestamp() + cluster.clock_offset_seconds + 1)
                    for each in (review.span.end, review.span.start)
                )
            )
            ends = forecasts.get(key)
            note = say("Used up at about {at}", at=datetime.fromtimestamp(ends.at, UTC)) if ends else NOTHING
            label, link = (
                review.in_cluster(cluster.pk, f"{pool}, {resource}"),
                {"cluster": cluster.name, "pool": pool},
            )
            if end is not None:
                yield Figure(label, end, start, "percent", "reservations", link, note)
