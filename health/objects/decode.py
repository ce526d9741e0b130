"""From JSON to typed objects and back."""

from functools import cache
from typing import Any, TypeVar

import msgspec

from health.objects.meta import KubeObject

T = TypeVar("T", bound=KubeObject)
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, OverflowError, RecursionError)


class UnreadableObjectError(ValueError):
    """One object has a shape that its kind can't have. Callers count it and go on."""


@cache
def decoder_for(object_type: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(object_type)


def decode_object(object_type: type[T], data: bytes | str | msgspec.Raw) -> T:
    try:
        decoded: T = decoder_for(object_type).decode(data)
    except DECODE_ERRORS:
        return convert_object(object_type, parse_leniently(data))
    return decoded


def convert_object(object_type: type[T], fields: object) -> T:
    """Build an object from parsed JSON or YAML, in which a null means the same as a missing field."""
    try:
        return msgspec.convert(_without_nulls(fields), object_type, strict=False)
    except (msgspec.ValidationError, OverflowError, RecursionError) as error:
        raise UnreadableObjectError(f"{object_type.__name__}: {error}") from error


def encode_object(obj: KubeObject) -> bytes:
    return msgspec.json.encode(obj)


def parse_leniently(data: bytes | str | msgspec.Raw) -> object:
    try:
        return msgspec.json.decode(data if isinstance(data, str) else bytes(data).decode(errors="replace"))
    except (msgspec.DecodeError, RecursionError) as error:
        raise UnreadableObjectError(str(error)) from error


def _without_nulls(value: object) -> object:
    # Some support-bundle collectors write the string "null", even for timestamps.
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None and item != "null"}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
