"""When a watch last showed that it works. One that is silent looks the same whether it is broken or has no news."""

import random
from datetime import datetime

from msgspec import Struct

# Where etcd reports its progress, a quiet kind gets a bookmark just before its standing watch ends, after 55 s.
USUAL_WAIT = 60
_LONGEST_WAIT = 300
# What the checks of one quiet kind may cost.
_OBJECTS_PER_SECOND = 10


class WatchProof(Struct, frozen=True, omit_defaults=True):
    """It is stored, so that restarts and moves between workers don't put off a check."""

    # When it was last known to have all changes, on our clock.
    current_at: datetime
    # The server's version then. A watch that delivers only older changes is lagging. Empty if versions don't compare.
    version: str = ""
    # The seconds after which it is checked against a list, unless it delivers something newer.
    wait: int = USUAL_WAIT
    # When the requests for its kind began to fail, if they still do.
    failing_since: datetime | None = None

    @property
    def has_failed_lately(self) -> bool:
        return self.wait < USUAL_WAIT

    def needs_check(self, now: datetime) -> bool:
        """A time far in the future is from before our clock was set back."""
        return abs(now - self.current_at).total_seconds() >= self.wait

    def wait_after_passing(self, objects: int) -> int:
        """It grows back after a failure. It grows beyond the usual only for a kind that is both large and quiet."""
        return min(2 * self.wait + 5, max(USUAL_WAIT, objects // _OBJECTS_PER_SECOND), _LONGEST_WAIT)


def staggered(wait: int) -> int:
    """A long wait is cut by up to a quarter, so that the lists of large kinds don't all fall into one poll."""
    return random.randint(max(USUAL_WAIT, wait * 3 // 4), wait) if wait > USUAL_WAIT else wait
