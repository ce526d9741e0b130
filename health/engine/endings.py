"""The ways in which a finding or an incident can end. `health.engine.outcomes` decides which it was."""

from datetime import timedelta
from enum import StrEnum

# For this long after a finding has ended as `UNCONFIRMED`, polls look whether its object has become well.
CONFIRM_WITHIN = timedelta(minutes=10)


class Ending(StrEnum):
    """Where several apply, the first of them is given."""

    RECOVERED = ""
    TURNED_OFF = "turned-off"
    IGNORED = "ignored"
    RECONFIGURED = "reconfigured"
    # Only an incident ends so: its finding stays open, as info.
    LOWERED = "lowered"
    OUT_OF_SCOPE = "out-of-scope"
    UNWATCHED = "unwatched"
    CLUSTER_REPLACED = "cluster-replaced"
    DELETED = "deleted"
    SCALED_TO_ZERO = "scaled-to-zero"
    SUSPENDED = "suspended"
    EXPIRED = "expired"
    BYPASSED = "bypassed"
    SUPERSEDED = "superseded"
    UNCONFIRMED = "unconfirmed"
    # Only an incident ends so: its leading finding is no longer stored.
    UNKNOWN = "unknown"
    # Only one recipient's part of an incident ends so.
    REASSIGNED = "reassigned"

    @property
    def is_unseen(self) -> bool:
        """The trouble may well go on, out of our sight."""
        return self in _OUT_OF_SIGHT


# Each is a whole sentence but for its full stop.
_OUT_OF_SIGHT = {
    Ending.TURNED_OFF: "Its rule was turned off in the configuration",
    Ending.IGNORED: "A kubevitals/ignore annotation now covers it",
    Ending.RECONFIGURED: "A threshold or another setting of its rule was changed",
    Ending.LOWERED: "It is now only info, which raises no alarm",
    Ending.OUT_OF_SCOPE: "The setting watch_namespaces no longer covers it",
    Ending.UNWATCHED: "Its cluster was taken out of the configuration",
    Ending.CLUSTER_REPLACED: "Its cluster was rebuilt, or the name now leads to another cluster",
}
ENDINGS = _OUT_OF_SIGHT | {
    Ending.DELETED: "Its object or its workload was deleted",
    Ending.SCALED_TO_ZERO: "Its workload was scaled to zero",
    Ending.SUSPENDED: "Its CronJob or its resource was suspended",
    Ending.EXPIRED: "It failed for good, and is too old to report any longer",
    Ending.BYPASSED: "What it held up has gone elsewhere or was withdrawn, so it was not seen to work",
    Ending.SUPERSEDED: "It is still not well, and another alarm has taken over",
    Ending.UNCONFIRMED: "It is no longer reported, but has not been seen to work",
    Ending.UNKNOWN: "How it ended is no longer on record",
    Ending.REASSIGNED: "Its Namespace has changed team, so it is now for others to handle",
}
