"""When a cluster's data is too old to be shown as live."""

from datetime import datetime, timedelta

from store.config import Config
from store.our_clock import CLOCK_LEEWAY, age_of

SHORTEST_STALE = timedelta(seconds=60)


def looks_stale(seen_at: datetime, now: datetime, config: Config) -> bool:
    """By the clock alone. Data from before the clock was set back may be of any age."""
    return age_of(seen_at, now, CLOCK_LEEWAY) > max(SHORTEST_STALE, 3 * config.poll_interval)
