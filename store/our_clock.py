"""Compare stored times with the clock of the machine that runs kubevitals.

That clock can be set back, by NTP or by restoring a virtual machine. Times that were stored before then lie in the
future, and a plain comparison would stop polls and alerts until the clock had caught up. These functions don't.
"""

from datetime import datetime, timedelta

from django.db.models import Q

# How far the clocks of the machines that run kubevitals may differ before it looks as if one was set back.
CLOCK_LEEWAY = timedelta(seconds=60)
# An API server gives its time in whole seconds.
_OFFSET_NOISE = 2


def steady_offset(seconds: float) -> timedelta:
    """How far a cluster's clock is ahead of ours, without the wobble that would make one length differ from another."""
    return timedelta(seconds=round(seconds) if abs(seconds) >= _OFFSET_NOISE else 0)


def was_set_back(stored: datetime, now: datetime) -> bool:
    """`stored` is when something happened."""
    return stored > now


def age_of(stored: datetime | None, now: datetime, leeway: timedelta = timedelta()) -> timedelta:
    """What never happened, or lies over `leeway` in the future, counts as long ago, so that it is done again."""
    return timedelta.max if stored is None or was_set_back(stored, now + leeway) else now - stored


def timer_start(stored: datetime, now: datetime) -> datetime:
    """A timer that would start in the future starts again now."""
    return now if was_set_back(stored, now) else stored


def next_in_order(previous: datetime | None, now: datetime, step: timedelta = timedelta()) -> datetime:
    """The time for a new version: now, but at least `step` after the previous one, since versions need an order."""
    return max(now, previous + step) if previous else now


def still_waiting(column: str, now: datetime, longest: timedelta) -> Q:
    """Rows whose wait, which ends at the time in `column`, is not over.

    No wait is set for more than `longest`, so one with much more left is from before the clock was set back, and is
    over. Twice `longest` leaves room for machines whose clocks differ a little.
    """
    return Q((f"{column}__gt", now), (f"{column}__lte", now + 2 * longest))
