"""Make a long message short enough to quote."""

from functools import lru_cache

from health.text.words import one_line


@lru_cache(maxsize=8192)
def shortened(message: str, limit: int = 400) -> str:
    """The middle of a long one is cut out. Runtime errors put their cause last, so the end matters most."""
    line = one_line(message, len(message) + 1)
    return line if len(line) <= limit else f"{line[: limit // 3]} … {line[-2 * limit // 3 :]}"
