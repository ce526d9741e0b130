"""How much of some machines' room no pod has requested."""

from collections.abc import Iterable

from store.queries.reservations import MachineShape

RESOURCES = ("cpu", "memory")


def headroom_of(shapes: Iterable[MachineShape], resource: str) -> int | None:
    """In percent of what is allocatable. It is below zero if more than that is requested, and None if unknown."""
    known = [shape for shape in shapes if shape.share_of(shape.requests, resource) is not None]
    room = sum(shape.nodes * shape.allocatable[resource] for shape in known)
    taken = sum(shape.nodes * shape.requests[resource] for shape in known)
    return 100 - round(100 * taken / room) if room else None
