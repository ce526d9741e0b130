"""Putting cluster text, times and counts into sentences."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from health.util import lazy_re as re

# Control characters, line separators and the bidirectional overrides that could disguise a command.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub(" ", text)


def one_line(text: str, limit: int = 1000) -> str:
    """Text from a cluster, made unable to start a line, a header or a terminal escape of its own."""
    line = printable(text).strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


@lru_cache(maxsize=4096)
def format_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def format_duration(duration: timedelta) -> str:
    seconds = round(abs(duration.total_seconds()))
    if seconds < 120:
        return f"{seconds} s"
    if seconds < 120 * 60:
        return f"{seconds // 60} min"
    return f"{seconds // 3600} h" if seconds < 48 * 3600 else f"{seconds // 86400} days"


def format_length(exact_seconds: float) -> str:
    """In two units, for a figure that people quote."""
    seconds = round(abs(exact_seconds))
    if seconds < 120:
        return f"{seconds} s"
    if seconds < 120 * 60:
        parts = zip(divmod(seconds, 60), ("min", "s"), strict=True)
    elif seconds < 48 * 3600:
        parts = zip(divmod(seconds // 60, 60), ("h", "min"), strict=True)
    else:
        parts = zip(divmod(seconds // 3600, 24), ("days", "h"), strict=True)
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number:,} {noun}s"


def some_of(names: Iterable[str], most: int = 5) -> str:
    """`a, b and 3 more`, sorted so that the same names always give the same text."""
    ordered = sorted(names)
    shown = ", ".join(ordered[:most])
    return shown if len(ordered) <= most else f"{shown} and {len(ordered) - most:,} more"
