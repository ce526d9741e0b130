"""Whether a CronJob is overdue. One with no `timeZone` runs in its controller's zone, which the API doesn't show."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from health.util.durations import parse_duration
from health.workloads.cron import Cron, parse_cron

_next_after = lru_cache(maxsize=20_000)(Cron.next_after)


def overdue_run(
    schedule: str, time_zone: str, past_runs: tuple[datetime, ...], *, after: datetime, before: datetime
) -> set[datetime]:
    """When the first run after `after` was due, in each zone that it may run in. `past_runs` is newest first.

    Empty unless that is before `before` in all of them, and also if the schedule or the zone can't be read.
    """
    if schedule.startswith(("TZ=", "CRON_TZ=")):
        time_zone, _, schedule = schedule.partition("=")[2].partition(" ")
    try:
        times = _due_times(schedule.strip(), time_zone, past_runs, after, before)
    except (KeyError, OSError, OverflowError, ValueError):
        return set()
    overdue = {due for due in times if due and due < before}
    return overdue if overdue == times else set()


def _due_times(
    schedule: str, time_zone: str, past_runs: tuple[datetime, ...], after: datetime, before: datetime
) -> frozenset[datetime | None]:
    if schedule.startswith("@every "):
        return frozenset({after + parse_duration(schedule.removeprefix("@every "))})
    cron = parse_cron(schedule)
    due = _next_after(cron, after, ZoneInfo(time_zone) if time_zone else UTC)
    if time_zone or due is None:
        return frozenset({due})
    # Most controllers run in UTC, and most runs are on time. Then no other zone needs to be loaded.
    if due >= before and all(cron.matches(run.astimezone(UTC)) for run in past_runs):
        return frozenset({due})
    return _in_fitting_zones(cron, past_runs, after)


@lru_cache(maxsize=20_000)
def _in_fitting_zones(cron: Cron, past_runs: tuple[datetime, ...], after: datetime) -> frozenset[datetime | None]:
    zones = _all_zones()
    for run in past_runs:
        fitting = [zone for zone in zones if cron.matches(run.astimezone(zone))]
        if not fitting:
            # That run, and those before it, had another schedule.
            break
        zones = fitting
    return frozenset(_next_in(cron, after, zone) for zone in zones)


def _next_in(cron: Cron, after: datetime, zone: tzinfo) -> datetime | None:
    """Hundreds of zones share a few offsets, and so their answers, unless their clocks change before the run."""
    offset = after.astimezone(zone).utcoffset()
    due = _next_after(cron, after, timezone(offset) if offset else UTC)
    return due if due is None or due.astimezone(zone).utcoffset() == offset else cron.next_after(after, zone)


@cache
def _all_zones() -> list[tzinfo]:
    # The whole hours are for a machine that has no time zone database.
    zones: list[tzinfo] = [timezone(timedelta(hours=hours)) for hours in range(-12, 15)]
    for name in available_timezones():
        with suppress(KeyError, OSError, ValueError):
            zones.append(ZoneInfo(name))
    return zones
