"""The pools that have the least room left."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from alerts.history.review.figures import Figure, Section
from alerts.history.review.period import Review
from health.text.parts import NOTHING, Text
from health.text.saying import say
from health.usage.pool_capacity import pool_forecasts
from health.usage.trends import Trail
from store.config.file import current_config
from store.queries.headroom import RESOURCES, headroom_of
from store.queries.parameters import as_parameter
from store.queries.reservations import MachineShape, chosen_shapes
from store.queries.usage import surveys
from store.queries.viewpoint import Viewpoint

# A cluster's id, a pool and a resource.
_Room = tuple[int, str, str]


def pool_headroom(review: Review) -> list[Section]:
    figures = sorted(_figures(review), key=lambda each: (each.value, each.label))
    return [Section.of("Pools with the least headroom", figures)]


def _figures(review: Review) -> Iterator[Figure]:
    """At the end of the period, against its start."""
    viewpoint, span = review.viewpoint, review.span
    at_end = viewpoint if review.is_to_date else replace(viewpoint, at=span.end)
    trails = _trails(viewpoint)
    before = _headrooms(replace(viewpoint, at=span.start))
    for room, value in _headrooms(at_end).items():
        cluster_id, pool, resource = room
        cluster, trail = viewpoint.clusters[cluster_id], trails.get(room)
        start = int(span.start.timestamp() + cluster.clock_offset_seconds)
        yield Figure(
            label=review.in_cluster(cluster_id, f"{pool}, {resource}"),
            value=value,
            before=before.get(room, _remembered(trail, start) if trail else None),
            unit="percent",
            page="reservations",
            parameters={"cluster": cluster.name, "pool": pool, "at": at_end.at and as_parameter(at_end.at)},
            note=_outlook(trail) if trail and review.is_to_date and value > 0 else NOTHING,
            measure=resource,
        )


def _headrooms(viewpoint: Viewpoint) -> dict[_Room, int]:
    """As the Reservations page has them. There are none for a time whose nodes have expired."""
    if viewpoint.at and viewpoint.at < viewpoint.present - current_config().retention.objects:
        return {}
    pools: defaultdict[tuple[int, str], list[MachineShape]] = defaultdict(list)
    for shape in chosen_shapes(viewpoint, {}):
        pools[shape.cluster.pk, shape.pool].append(shape)
    return {
        (*pool, resource): headroom
        for pool, shapes in pools.items()
        for resource in RESOURCES
        if (headroom := headroom_of(shapes, resource)) is not None
    }


def _trails(viewpoint: Viewpoint) -> dict[_Room, Trail]:
    return {
        (cluster.pk, key.partition(" ")[2], key.partition(" ")[0]): trail
        for cluster, survey in surveys(viewpoint)
        for key, trail in survey.pool_trails.items()
    }


def _remembered(trail: Trail, at: int) -> int | None:
    """A trail is coarser than the nodes' versions, but outlasts them."""
    return (
        100 - round(100 * (trail.value - trail.rise_since(at)) / int(trail.run)) if at >= trail.points[0][0] else None
    )


def _outlook(trail: Trail) -> Text:
    ends = pool_forecasts({"": trail}).get("")
    return say("Used up at about {at}", at=datetime.fromtimestamp(ends.at, UTC)) if ends else NOTHING
