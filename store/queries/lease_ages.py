"""Nodes with the age of their Lease. Ages are not in a column, so they are filtered and sorted here."""

from datetime import datetime
from typing import NamedTuple

from health.nodes.leases import Heartbeat
from store.polls.leases import latest_heartbeats
from store.queries.filters import NodeFilter
from store.queries.parameters import Parameters, value_of, whole_number_from
from store.queries.viewpoint import Viewpoint

# Each band's lowest age in seconds, with its name. The last is for nodes whose age is not known.
BANDS = ((60, "60 s or more"), (30, "30 to 60 s"), (15, "15 to 30 s"), (0, "Under 15 s"), (0, "No Lease"))


class LeaseAge(NamedTuple):
    # Of the node's version.
    pk: int
    cluster_id: int
    name: str
    state: str
    silent_since: datetime | None
    zone: str
    heartbeat: Heartbeat | None
    seconds: float | None

    @property
    def band(self) -> int:
        if self.seconds is None:
            return len(BANDS) - 1
        return next(index for index, (lowest, _) in enumerate(BANDS) if self.seconds >= lowest)


def lease_ages(viewpoint: Viewpoint, parameters: Parameters) -> list[LeaseAge]:
    """Of the nodes that the filters choose, oldest first unless another order is asked for. Past ages are not kept."""
    beats = {} if viewpoint.at else latest_heartbeats(viewpoint.clusters)
    silent_first = NodeFilter({"ordering": "silent_since"}, viewpoint.nodes()).filtered()
    nodes = NodeFilter(parameters, silent_first).filtered()
    ages = []
    for pk, cluster_id, name, *rest in nodes.values_list("pk", "cluster", "name", "state", "silent_since", "zone"):
        known = beats.get(cluster_id)
        latest = (known.by_node.get(name), known.age_of(name)) if known else (None, None)
        ages.append(LeaseAge._make((pk, cluster_id, name, *rest, *latest)))
    return ages if value_of(parameters, "ordering") else sorted(ages, key=lambda age: -(age.seconds or 0))


def band_from(parameters: Parameters) -> int | None:
    return whole_number_from(parameters, "band", 0, len(BANDS) - 1)


def in_band(ages: list[LeaseAge], band: int | None) -> list[LeaseAge]:
    return [age for age in ages if band is None or age.band == band]
