"""What polls have seen that neither the objects nor their events will still say later."""

from datetime import datetime

from msgspec import Struct

from health.objects.meta import KubeObject
from health.terminations import Termination


class History(Struct, omit_defaults=True):
    """Stored as JSON with each cluster, so give a new field a default, and rename none."""

    # By pod UID, for terminating pods whose deadline has since been rewritten.
    deletion_requests: dict[str, datetime] = {}

    def observe(self, old: KubeObject | None, new: KubeObject | None, now: datetime) -> None:
        """Called for each change, in order. `new` is None for a deletion."""

    def observe_termination(self, termination: Termination) -> None:
        """Called for each pod that finished a graceful deletion."""

    def forget_old(self, now: datetime) -> None:
        """Called once a poll."""
