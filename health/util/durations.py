"""Durations as people write them in configuration and URLs: `45s`, `5m`, `1h30m` or `7d`."""

from datetime import timedelta

import durationpy

from health.util import lazy_re as re

LONGEST = timedelta(days=3650)

# The library also takes text with no unit at all, and reads it as zero.
_GRAMMAR = re.compile(r"(\d+(\.\d+)?(ms|[smhdw]))+", re.ASCII)
_NUMBER = re.compile(r"\d{1,12}(\.\d{1,6})?", re.ASCII)


class Duration(timedelta):
    """Written as `45s`, `5m`, `4h` or `7d`."""

    __slots__ = ()


def has_no_unit(value: object) -> bool:
    return _NUMBER.fullmatch(str(value).strip()) is not None


def needs_a_unit(value: object) -> str:
    number = str(value).strip()
    return f"{number} has no unit: write {number}s for seconds, {number}m, {number}h or {number}d"


def parse_setting(value: object) -> timedelta:
    """In `kubevitals.yaml` a number may be seconds; see `store.config.misreadings`."""
    return parse_duration(f"{value}s" if has_no_unit(value) else value)


def parse_duration(value: object) -> timedelta:
    if has_no_unit(value):
        raise ValueError(needs_a_unit(value))
    text = str(value).replace(" ", "")
    if len(text) > 20 or not _GRAMMAR.fullmatch(text):
        raise ValueError(f"{value!r} is not a duration such as 45s, 5m, 4h or 7d")
    try:
        duration: timedelta = durationpy.from_str(text)
    except durationpy.DurationError:
        duration = timedelta.max
    if duration > LONGEST:
        raise ValueError(f"{value!r} is longer than ten years")
    return duration
