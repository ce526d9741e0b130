"""A cron expression, read as Kubernetes does. Its parser, robfig/cron 3, differs from Unix cron and its ports."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_YEARS_SEARCHED = 5


class Cron(NamedTuple):
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    # Sunday is 0, and never 7.
    weekdays: frozenset[int]
    # If neither day field is a plain `*`, a day needs to match only one of them.
    either_day: bool

    def matches(self, local: datetime) -> bool:
        return local.minute in self.minutes and local.hour in self.hours and self._runs_on(local)

    def next_after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        """In UTC. A time that the zone's clocks skip is skipped, and one that they show twice counts twice."""
        at = moment.astimezone(UTC).replace(second=0, microsecond=0) + timedelta(minutes=1)
        while at.year <= moment.year + _YEARS_SEARCHED:
            local = at.astimezone(zone)
            if self.matches(local):
                return at
            at += timedelta(minutes=self._minutes_to_skip(local))
        return None

    def _runs_on(self, local: datetime) -> bool:
        by_date, by_weekday = local.day in self.days, local.isoweekday() % 7 in self.weekdays
        return local.month in self.months and ((by_date or by_weekday) if self.either_day else (by_date and by_weekday))

    def _minutes_to_skip(self, local: datetime) -> int:
        if not self._runs_on(local):
            # Stop short of midnight, which comes early on the day that summer time begins.
            return 60 * max(22 - local.hour, 1) - local.minute
        later = [minute for minute in self.minutes if minute > local.minute] if local.hour in self.hours else []
        return min(later, default=60) - local.minute


@lru_cache(maxsize=4096)
def parse_cron(expression: str) -> Cron:
    """Raises ValueError for one that Kubernetes refuses."""
    minutes, hours, days, months, weekdays = _SHORTHANDS.get(expression, expression).split()
    return Cron(
        _values(minutes, 0, 59),
        _values(hours, 0, 23),
        _values(days, 1, 31),
        _values(months, 1, 12, _MONTHS),
        _values(weekdays, 0, 6, _WEEKDAYS),
        either_day=not (_is_any(days) or _is_any(weekdays)),
    )


def _is_any(field: str) -> bool:
    return any(part.removesuffix("/1") in ("*", "?") for part in field.split(","))


def _values(field: str, lowest: int, highest: int, names: Sequence[str] = ()) -> frozenset[int]:
    def number(text: str) -> int:
        return lowest + names.index(text) if text in names else int(text)

    values: set[int] = set()
    for part in filter(None, field.lower().split(",")):
        span, has_step, step = part.partition("/")
        start, has_end, end = span.partition("-")
        if start in ("*", "?"):
            first, last = lowest, highest
        else:
            first = number(start)
            last = number(end) if has_end else highest if has_step else first
        stride = int(step) if has_step else 1
        if not lowest <= first <= last <= highest or stride < 1:
            raise ValueError(f"{part} is out of range")
        values.update(range(first, last + 1, stride))
    return frozenset(values)
