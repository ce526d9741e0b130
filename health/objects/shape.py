"""A hash of what this release keeps of a kind. If it differs from the stored one, the kind's objects are read again."""

from functools import cache
from hashlib import sha256
from typing import get_args, get_origin

from msgspec import Struct
from msgspec.structs import fields

from health.objects.digests import key_mark
from health.objects.event import ROUTINE_REASONS, Event
from health.objects.kinds import EVENT_SUBJECTS
from health.objects.spec import KindSpec
from health.objects.workloads import Workload


def shape_of(spec: KindSpec) -> str:
    # The hosts that a template names are kept as digests, which a new key can't match.
    key = key_mark() if issubclass(spec.type, Workload) else ""
    # An event that was passed over before is as absent from the store as a field that was.
    kept_events = (frozenset(EVENT_SUBJECTS), frozenset(ROUTINE_REASONS)) if spec.type is Event else ()
    return _hashed(spec.path(), spec.revision, spec.type, kept_events, key)


@cache
def _hashed(path: str, revision: int, struct: type, kept: tuple[frozenset[str], ...], key: str) -> str:
    return sha256(repr((path, revision, _described(struct), tuple(map(sorted, kept)), key)).encode()).hexdigest()[:16]


@cache
def _described(annotation: object) -> object:
    """JSON names, types and plain defaults, at every depth. Renaming a class or reordering fields changes nothing."""
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return sorted(
            (field.encode_name, _described(field.type), isinstance(field.default, str | int) and field.default)
            for field in fields(annotation)
        )
    if get_origin(annotation):
        return sorted((_described(argument) for argument in get_args(annotation)), key=repr)
    return annotation.__name__ if isinstance(annotation, type) else ""
