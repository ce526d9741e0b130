"""Compare a node's clock with the API server's, wherever both have dated the same thing."""

from collections import defaultdict
from collections.abc import Container
from datetime import datetime, timedelta
from typing import NamedTuple

from health.dumps.contents import Contents
from health.nodes.leases import SKEW_NOISE
from health.objects.event import Event
from health.objects.meta import KubeObject
from health.objects.node import Node
from health.objects.pod import Pod

# A kubelet renews its Lease every 10 s, so a smaller lag can't make it look silent.
HARMLESS_LAG = timedelta(seconds=15)
# Events that were held back arrive together.
ONE_BATCH = timedelta(seconds=10)
MOST_READINGS = 50


class ClockReading(NamedTuple):
    # On the API server's clock.
    at: datetime
    # How much earlier the node dated it.
    lag: timedelta
    # An event also lags if it was slow to arrive, as after a network cut.
    may_be_delay: bool = False

    @property
    def is_wrong(self) -> bool:
        return abs(self.lag) > HARMLESS_LAG


def clock_readings(contents: Contents, nodes: Container[str]) -> dict[str, list[ClockReading]]:
    """By node, newest first."""
    readings = defaultdict(list)
    for object_type in (Node, Pod, Event):
        for obj in contents.all(object_type).values():
            node = obj.node if isinstance(obj, Pod) else obj.reporting_node if isinstance(obj, Event) else obj.name
            if node in nodes and (reading := _reading_in(obj)):
                readings[node].append(reading)
    return {
        node: sorted(found, key=lambda reading: (reading.at, -reading.lag), reverse=True)[:MOST_READINGS]
        for node, found in readings.items()
    }


def newest_sound(readings: list[ClockReading], renew_time: datetime) -> ClockReading | None:
    """The newest that a delay can't explain. `renew_time` is what the node's Lease claims."""
    for reading in readings:
        # A kubelet that gets an event through at last renews its Lease too.
        if not reading.may_be_delay or reading.at - renew_time > HARMLESS_LAG:
            return reading
        alike = [other for other in readings if abs(other.lag - reading.lag) <= SKEW_NOISE]
        if any(not other.may_be_delay or abs(other.at - reading.at) > ONE_BATCH for other in alike):
            return reading
    return None


def _reading_in(obj: KubeObject) -> ClockReading | None:
    created = obj.metadata.creation_timestamp
    if created is None:
        return None
    # A repeated event can be written long after it first happened.
    if isinstance(obj, Event) and obj.occurrences == 1 and (dated := obj.first_timestamp or obj.event_time):
        return ClockReading(created, created - dated, created - dated > HARMLESS_LAG)
    # These can truly come later than the server's time, so they only ever show a clock that is behind.
    if isinstance(obj, Pod) and not obj.is_mirror and (started := obj.status.start_time):
        scheduled = obj.condition("PodScheduled")
        bound = max(created, (scheduled.last_transition_time if scheduled else None) or created)
        if bound - started > HARMLESS_LAG:
            return ClockReading(bound, bound - started)
    elif isinstance(obj, Node):
        first = min(filter(None, [condition.last_transition_time for condition in obj.status.conditions]), default=None)
        if first and created - first > HARMLESS_LAG:
            return ClockReading(created, created - first)
    return None
