"""Replicas repeat most of their fields. Keeping one copy of each halves the memory of a large cluster."""

from collections import defaultdict
from sys import intern
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import force_setattr

POOL_SIZE = 20_000

# By the struct's type and then the field's name, as fields that encode alike may differ in type.
_pools: defaultdict[type, defaultdict[str, dict[bytes, Any]]] = defaultdict(lambda: defaultdict(dict))
_encode = msgpack.Encoder().encode


def share_fields(struct: Struct, *names: str) -> None:
    """Point each named field at an equal value that was seen before, if there is one."""
    pools = _pools[type(struct)]
    for name in names:
        value = getattr(struct, name)
        if value:
            pool = pools[name]
            if len(pool) > POOL_SIZE:
                pool.clear()
            force_setattr(struct, name, pool.setdefault(_encode(value), value))


def share_strings(struct: Struct, *names: str) -> None:
    for name in names:
        force_setattr(struct, name, intern(getattr(struct, name)))
