"""When a kubelet last renewed its Lease, on the API server's clock."""

from datetime import datetime, timedelta

from msgspec import Struct

from health.objects.node import Lease

# The server's stamp has whole seconds and a request takes a moment, so a smaller difference is no skew.
SKEW_NOISE = timedelta(seconds=3)
_USUAL_DURATION_SECONDS = 40
_LONGEST_DURATION_SECONDS = 3600


class Heartbeat(Struct, frozen=True, array_like=True, gc=False):
    at: datetime
    # How far the node's clock is ahead of the API server's.
    skew_seconds: float = 0
    # False if `at` is the node's own claim, as in dumps, which lack managedFields.
    server_stamped: bool = True
    duration_seconds: int = _USUAL_DURATION_SECONDS
    # In a dump: it looks long silent, but that may be the node's clock.
    clock_in_doubt: bool = False

    @property
    def extra_wait(self) -> timedelta:
        """A kubelet renews four times in a Lease's duration. This much more lets a long Lease miss three too."""
        return timedelta(seconds=0.75 * (self.duration_seconds - _USUAL_DURATION_SECONDS))


def heartbeat_of(lease: Lease) -> Heartbeat | None:
    claimed = lease.spec.renew_time
    stamped = max([manager.time for manager in lease.metadata.managed_fields if manager.time], default=None)
    duration = min(max(lease.spec.lease_duration_seconds or 0, _USUAL_DURATION_SECONDS), _LONGEST_DURATION_SECONDS)
    if stamped is None:
        return Heartbeat(claimed, 0, False, duration, lease.clock_in_doubt) if claimed else None
    if claimed is None or abs(claimed - stamped) <= SKEW_NOISE:
        return Heartbeat(stamped, duration_seconds=duration)
    return Heartbeat(stamped, round((claimed - stamped).total_seconds()), duration_seconds=duration)
