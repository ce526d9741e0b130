"""Replicas repeat most of their fields. Keeping one copy of each halves the memory of a large cluster."""

from itertools import repeat
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Struct, msgpack
from msgspec.structs import force_setattr

K = TypeVar("K")
V = TypeVar("V")

POOL_SIZE = 20_000

_encode = msgpack.Encoder().encode


class SharedFields:
    """Two or more fields of one struct type, which tend to repeat together."""

    def __init__(self, *names: str) -> None:
        self._names, self._values_of = names, attrgetter(*names)
        # By the hash of the encoding: a dict has no hash, and an encoding is large.
        self._rows: dict[int, tuple[Any, ...]] = {}
        self._columns: list[dict[int, Any]] = [{} for _ in names]
        self._latest: tuple[Any, ...] = (None,) * len(names)

    def share(self, struct: Struct) -> None:
        """Point each at an equal value that was seen before, if there is one.

        Only for a struct that is being made. What-ifs tell replicas by the `id` of their fields, which must not change.
        """
        values, known = self._values_of(struct), self._latest
        # Replicas are listed one after another.
        if values != known:
            key = hash(_encode(values))
            if values != (known := self._rows.get(key, ())):
                known = with_room(self._rows)[key] = self._one_by_one(values)
            self._latest = known
        # Each call gives None, so this is the whole loop, in C.
        any(map(force_setattr, repeat(struct), self._names, known))

    def _one_by_one(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        fields = zip(values, self._latest, self._columns, strict=True)
        return tuple([latest if value == latest else _pooled(value, pool) for value, latest, pool in fields])


def _pooled(value: Any, pool: dict[int, Any]) -> Any:
    known = with_room(pool).setdefault(hash(_encode(value)), value)
    return known if known is value or known == value else value


def with_room(pool: dict[K, V]) -> dict[K, V]:
    if len(pool) > POOL_SIZE:
        pool.clear()
    return pool
