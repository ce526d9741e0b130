"""Make a long message short enough to quote."""

from functools import lru_cache

from health.text.words import one_line
from health.wordings.error_chains import cause_within

_CUT = " … "


@lru_cache(maxsize=8192)
def shortened(message: str, limit: int = 400) -> str:
    """Keeps its start, which says what was tried, its end, and the clause that gives the cause."""
    line = one_line(message, len(message) + 1)
    if len(line) <= limit:
        return line
    head, tail = limit // 3, len(line) - (limit - limit // 3)
    cause = cause_within(line)
    if cause is None or cause.stop <= head or cause.start >= tail:
        return line[:head] + _CUT + line[tail:]
    head, tail = limit // 5, len(line) - limit // 6
    room = limit - limit // 5 - limit // 6 - 2 * len(_CUT)
    # The clauses just before the cause name what it happened to. The rest of its own clause may be a long list.
    end = min((line + ": ").index(": ", cause.stop), cause.stop + room // 3, cause.start + room)
    start = end - room
    if start <= head:
        return line[: head + room] + _CUT + line[tail:]
    if end >= tail:
        return line[:head] + _CUT + line[tail - room :]
    # Begin at a whole word, if that loses nothing of the cause.
    start = line.find(" ", start, cause.start) + 1 or start
    return _CUT.join((line[:head], line[start:end], line[tail:]))
