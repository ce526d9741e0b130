"""When the requests in a node pool will reach what it has."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from health.nodes.pools import pool_of
from health.nodes.reservations import is_virtual
from health.pods.requests import add_to
from health.state.snapshot import OTHER_PODS, Snapshot
from health.usage.trends import Forecast, Trail, extended, forecast
from health.util.quantity import Amounts, amounts_of

_DAY = 86400
_INTERVAL_SECONDS = 1800


def follow_pools(snapshot: Snapshot, now: datetime) -> None:
    """Trails are keyed by `<resource> <pool>`. A pool that changes size, as an autoscaled one does, starts anew."""
    history, at = snapshot.history, int(now.timestamp())
    is_fresh = any(0 <= at - trail.points[-1][0] < _INTERVAL_SECONDS for trail in history.pool_trails.values())
    if is_fresh or not all(map(snapshot.knows, ("Node", "Pod", OTHER_PODS))):
        return
    rooms: defaultdict[str, Amounts] = defaultdict(dict)
    requests: defaultdict[str, Amounts] = defaultdict(dict)
    for name, node in snapshot.nodes.items():
        if not is_virtual(node):
            add_to(rooms[pool_of(node)], amounts_of(node.status.allocatable))
            add_to(requests[pool_of(node)], snapshot.load_on(name).requests)
    earlier, history.pool_trails = history.pool_trails, {}
    for pool, amounts in rooms.items():
        for resource in filter(amounts.get, ("cpu", "memory")):
            key, room, taken = f"{resource} {pool}", amounts[resource], requests[pool].get(resource, 0)
            history.pool_trails[key] = extended(earlier.get(key), str(room), at, taken, room, 30 * _DAY)


def pool_forecasts(trails: Mapping[str, Trail]) -> dict[str, Forecast]:
    """Two days of growth are needed, to tell it from a day's load."""
    return {key: found for key, trail in trails.items() if (found := forecast(trail, int(trail.run), 2 * _DAY))}
