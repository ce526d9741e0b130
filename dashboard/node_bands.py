"""Nodes sorted into a few bands by state, Lease age or commitment, for maps and charts."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import F

from dashboard.page_context import Visit
from dashboard.tones import NODE_STATES
from store.polls.leases import latest_heartbeats
from store.queries.lease_ages import BANDS
from store.queries.trouble_ranks import RANK

MOST_ON_MAP = 6000
STAND_IN_NAME = "-node-"


@dataclass(frozen=True, slots=True)
class Scale:
    # Each band's lowest value, tone and label, worst first. The last is for nodes that have no value.
    bands: tuple[tuple[float, str, str], ...]

    def band_of(self, value: float | None) -> int:
        if value is None:
            return len(self.bands) - 1
        return next(index for index, (lowest, _, _) in enumerate(self.bands) if value >= lowest)


_LEASE_TONES = ("critical", "warning", "info", "healthy", "unknown")
LEASE_AGES = Scale(tuple((lowest, tone, name) for (lowest, name), tone in zip(BANDS, _LEASE_TONES, strict=True)))
COMMITMENTS = Scale(
    (
        # Exactly full still fits.
        (1.000001, "critical", "Over 100%"),
        (0.9, "warning", "90 to 100%"),
        (0.7, "info", "70 to 90%"),
        (float("-inf"), "healthy", "Under 70%"),
        (0, "unknown", "Unknown"),
    )
)
COLOURINGS = {"state": "State", "lease": "Lease age", "commitment": "Commitment"}
# By the rank of a node's trouble.
_ALARM_BANDS = {3: ("critical", "Critical alarm"), 2: ("warning", "Warning")}
_CORDONED = ("info", "Cordoned")


def node_map(visit: Visit, colouring: str) -> dict[str, Any]:
    """What `static/js/node_map.js` draws, and its legend."""
    nodes = visit.viewpoint.nodes().annotate(rank=F(RANK))
    rows: list[Any] = [*nodes.values_list("zone", "name", "state", "commitment", "cordoned", "rank", named=True)]
    if colouring == "state":
        bands, states = list(NODE_STATES.values()), list(NODE_STATES)
        placed = [(states.index(row.state), "") for row in rows]
    elif colouring == "lease":
        bands, beats = _bands_of(LEASE_AGES), latest_heartbeats([visit.cluster.pk]).get(visit.cluster.pk)
        ages = [beats.age_of(row.name) if beats else None for row in rows]
        placed = [(LEASE_AGES.band_of(age), "" if age is None else f"{age:.0f} s") for age in ages]
    else:
        bands = _bands_of(COMMITMENTS)
        shares = [row.commitment for row in rows]
        placed = [(COMMITMENTS.band_of(share), "" if share is None else f"{share:.0%}") for share in shares]
    placed = [_with_exceptions(bands, colouring, row, *place) for row, place in zip(rows, placed, strict=True)]
    if not visit.is_live(visit.cluster.pk, "Node"):
        bands = [("unknown", f"Was {label.lower()}") if tone == "healthy" else (tone, label) for tone, label in bands]

    counts = [0] * len(bands)
    zones = defaultdict(list)
    worst_first = sorted(zip(placed, rows, strict=True), key=lambda pair: (_urgency(bands[pair[0][0]]), pair[0][0]))
    for index, ((band, detail), (zone, name, *_)) in enumerate(worst_first):
        counts[band] += 1
        if index < MOST_ON_MAP:
            zones[zone].append((name, band, detail))
    before, _, after = visit.links.to_object(visit.cluster.pk, "Node", "", STAND_IN_NAME).rpartition(STAND_IN_NAME)
    return {
        "zones": [
            {"name": zone or ("No zone" if len(zones) > 1 else ""), "nodes": zones[zone]} for zone in sorted(zones)
        ],
        "bands": bands,
        "legend": sorted(
            ((tone, f"{label}: {count:,}") for (tone, label), count in zip(bands, counts, strict=True) if count),
            key=_urgency,
        ),
        "left_out": max(len(rows) - MOST_ON_MAP, 0),
        "urlBefore": before,
        "urlAfter": after,
    }


def _with_exceptions(
    bands: list[tuple[str, str]], colouring: str, node: Any, band: int, detail: str
) -> tuple[int, str]:
    """A node with an alarm is never green, and a cordon is always named. Adds any band that this needs."""
    tone, label = bands[band]
    exception = _ALARM_BANDS.get(node.rank) or (_CORDONED if node.cordoned and colouring == "state" else None)
    notes = ["cordoned"] if node.cordoned else []
    if exception and tone == "healthy":
        if exception not in bands:
            bands.append(exception)
        band, notes = bands.index(exception), notes if exception is _CORDONED else [exception[1].lower(), *notes]
    return band, ", ".join([detail or label, *notes]) if notes else detail


def _urgency(band: tuple[str, str]) -> int:
    return ("critical", "warning", "info", "unknown", "healthy").index(band[0])


def _bands_of(scale: Scale) -> list[tuple[str, str]]:
    return [(tone, label) for _, tone, label in scale.bands]
