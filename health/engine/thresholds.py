"""A rule's numbers, which the configuration can change."""

from collections.abc import Mapping
from datetime import timedelta
from typing import ClassVar, Self

from msgspec import Struct

from health.util.durations import parse_setting


class Thresholds(Struct, frozen=True):
    """A rule's numbers. Declare each as `name: Annotated[timedelta | float | int, "what it means"] = default`."""

    rule: ClassVar[str]

    @classmethod
    def configured(cls, overrides: Mapping[str, str | float]) -> Self:
        defaults = cls()
        return cls(**{name: _read_like(getattr(defaults, name), value) for name, value in overrides.items()})


def _read_like(default: object, value: str | float) -> object:
    if isinstance(default, timedelta):
        return parse_setting(value)
    if isinstance(value, str) or not 0 <= value < 10**9:
        raise ValueError(f"{value!r} is not a number from 0 up")
    return value
