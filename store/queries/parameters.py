"""Read the query parameters that pages and the API have in common."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.datastructures import MultiValueDict

from health.errors import InputError
from health.text.words import one_line
from health.util.durations import parse_duration
from health.util.times import parse_written_time
from store.accounts.viewer import Viewer
from store.queries.viewpoint import R, Viewpoint

# A request's `GET`, or a plain dict.
Parameters = Mapping[str, object]

EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
DEFAULT_RANGE = timedelta(hours=6)
TIME_FORMS = "a time such as 2030-01-31T08:15:00Z, `now`, or a time ago such as -15m"

# An unescaped `+` in a URL arrives as a space.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")


class ParameterError(InputError):
    def __init__(self, parameter: str, problem: str) -> None:
        self.parameter = one_line(parameter, 100)
        self.problem = one_line(problem)
        super().__init__(f"{self.parameter}: {self.problem}")


@dataclass(frozen=True, slots=True)
class TimeRange:
    start: datetime
    end: datetime

    @property
    def length(self) -> timedelta:
        return self.end - self.start


def viewpoint_from(viewer: Viewer, parameters: Parameters) -> Viewpoint:
    """Reads `at`, and `cluster`, which may be repeated."""
    names = values_of(parameters, "cluster")
    viewpoint = Viewpoint(viewer, time_from(parameters, "at"), tuple(names))
    for name in names:
        # A hidden cluster gets the same answer as one that doesn't exist.
        if not any(cluster.name == name for cluster in viewpoint.clusters.values()):
            raise ParameterError("cluster", f"there is no cluster named {_quoted(name)}")
    return viewpoint


def time_range_from(viewpoint: Viewpoint, parameters: Parameters, default: timedelta = DEFAULT_RANGE) -> TimeRange:
    """Reads `until` (default: the viewpoint's time), and `since` or else `range`, a length such as `6h`."""
    end = time_from(parameters, "until") or viewpoint.moment
    if viewpoint.at:
        end = min(end, viewpoint.at)
    try:
        length = parse_duration(text) if (text := value_of(parameters, "range")) else default
    except ValueError as error:
        raise ParameterError("range", str(error)) from error
    if not length:
        raise ParameterError("range", "it must be longer than zero")
    start = time_from(parameters, "since") or end - length
    if start >= end:
        raise ParameterError("since", "it must be before the end of the range")
    return TimeRange(start, end)


def within_range(records: QuerySet[R], span: TimeRange) -> QuerySet[R]:
    """A cluster's clock may be ahead of ours, so the end is left to the `until` filter."""
    return records.filter(at__gte=span.start)


def time_from(parameters: Parameters, name: str) -> datetime | None:
    """None if it is absent or `now`."""
    text = value_of(parameters, name)
    try:
        return None if text in ("", "now") else parse_time(text)
    except ValueError as error:
        raise ParameterError(name, str(error)) from error


def parse_time(text: str) -> datetime:
    """A time without an offset is UTC."""
    try:
        if text == "now":
            moment = timezone.now()
        elif text.startswith("-"):
            moment = timezone.now() - parse_duration(text[1:])
        else:
            moment = parse_written_time(_LOST_PLUS.sub(r"\1+\2", text))
    except ValueError:
        raise ValueError(f"{_quoted(text)} is not {TIME_FORMS}") from None
    if not EARLIEST <= moment < LATEST:
        raise ValueError(f"{_quoted(text)} is not between the years {EARLIEST.year} and {LATEST.year}")
    return moment.astimezone(UTC)


def as_parameter(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def local_period_from(parameters: Parameters) -> dict[str, str]:
    """`since` and `until` as a person means them: in their `time_zone`, and with all of the last day."""
    try:
        zone = ZoneInfo(name) if (name := value_of(parameters, "time_zone")) else UTC
    except (ValueError, KeyError, OSError):
        raise ParameterError("time_zone", f"{_quoted(name)} is not a time zone such as Europe/Paris") from None
    limits = {"since": time.min, "until": time.max}
    return {name: _with_offset(value_of(parameters, name), zone, hour) for name, hour in limits.items()}


def _with_offset(text: str, zone: tzinfo, hour_of_a_date: time) -> str:
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), hour_of_a_date, zone).isoformat()
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo is None:
            return moment.replace(tzinfo=zone).isoformat()
    return text


def whole_number_from(parameters: Parameters, name: str, lowest: int, highest: int) -> int | None:
    text = value_of(parameters, name)
    if not text:
        return None
    if not re.fullmatch(r"[0-9]{1,18}", text) or not lowest <= int(text) <= highest:
        raise ParameterError(name, f"{_quoted(text)} is not a whole number from {lowest} to {highest}")
    return int(text)


def value_of(parameters: Parameters, name: str) -> str:
    """Empty if it is absent; the last, if it is repeated."""
    values = values_of(parameters, name)
    return values[-1] if values else ""


def names_from(parameters: Parameters, name: str) -> list[str]:
    """Repeated, or with commas between."""
    return [part.strip() for value in values_of(parameters, name) for part in value.split(",") if part.strip()]


def values_of(parameters: Parameters, name: str) -> list[str]:
    """Leaves out empty values, which is how a form sends a field that was not filled in."""
    given = parameters.getlist(name) if isinstance(parameters, MultiValueDict) else [parameters.get(name, "")]
    values = [text for value in given if (text := str(value).strip())]
    if any("\0" in value for value in values):
        raise ParameterError(name, "it can't hold a NUL character")
    return values


def _quoted(text: str) -> str:
    return repr(one_line(text, 100))
