"""A time that comes back every week, such as office hours or a maintenance window."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import field

from health.policy import Section
from health.text.words import one_line
from health.util import lazy_re as re
from store.config.route_checks import as_tuple

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
TIME_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3]):[0-5]\d|24:00", re.ASCII)


class Hours(Section, frozen=True, kw_only=True):
    # As in `mon-fri`, `sat,sun` or a list.
    days: str | tuple[str, ...] = "mon-sun"
    start: str = field(name="from", default="00:00")
    # If it is not after `from`, it is on the next day.
    end: str = field(name="to", default="24:00")
    zone: str = "UTC"

    def __post_init__(self) -> None:
        weekdays(self.days)
        for key, value in (("from", self.start), ("to", self.end)):
            if not TIME_OF_DAY.fullmatch(value):
                raise ValueError(f"`{key}` is {one_line(value, 40)!r}, which is not a time of day such as 08:00")
        if _since_midnight(self.start) == _since_midnight(self.end):
            raise ValueError("`from` and `to` are the same; leave both out for the whole day")
        zone_named(self.zone)

    def __str__(self) -> str:
        return f"{', '.join(as_tuple(self.days))}, {self.start} to {self.end} ({self.zone})"

    def spans(self, after: datetime) -> Iterator[tuple[datetime, datetime]]:
        """The start and end, in UTC, of each time that ends after `after`. It never runs out."""
        zone, days = zone_named(self.zone), weekdays(self.days)
        start, end = _since_midnight(self.start), _since_midnight(self.end)
        end += timedelta(days=end < start)
        midnight = datetime.combine(after.astimezone(zone).date() - timedelta(days=1), time.min, zone)
        while True:
            # Sums in a zone go by its wall clock, so 08:00 stays 08:00 when summer time begins.
            first, last = ((midnight + each).astimezone(UTC) for each in (start, end))
            if midnight.weekday() in days and last > max(after, first):
                yield first, last
            midnight += timedelta(days=1)

    def next_from(self, moment: datetime) -> datetime:
        """`moment` itself if it is within these hours, or else when they next begin."""
        return max(moment, next(self.spans(moment))[0])


def zone_named(name: str) -> ZoneInfo:
    """Raises `ValueError`."""
    try:
        return ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise ValueError(f"{one_line(name, 60)!r} is not a time zone such as Europe/Berlin") from None


@lru_cache
def weekdays(days: str | tuple[str, ...]) -> frozenset[int]:
    """Monday is 0. A range may run over the weekend, as `fri-mon` does. Raises `ValueError`."""
    found: set[int] = set()
    for part in ",".join(as_tuple(days)).split(","):
        first, dash, last = part.partition("-")
        start, end = _weekday(first), _weekday(last if dash else first)
        found.update((start + later) % 7 for later in range((end - start) % 7 + 1))
    return frozenset(found)


def _weekday(text: str) -> int:
    word = text.strip().lower()
    for number, day in enumerate(DAYS):
        if len(word) >= 3 and day.startswith(word):
            return number
    raise ValueError(f"{one_line(text, 40)!r} is not a day; write `days` as in mon-fri or sat,sun")


def _since_midnight(text: str) -> timedelta:
    hours, minutes = text.split(":")
    return timedelta(hours=int(hours), minutes=int(minutes))
