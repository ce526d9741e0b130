"""Of workers whose alert settings differ, as in a rolling upgrade, only those with the newest alert.

Otherwise one would tell a new recipient and the other would drop it, in every cycle.
"""

from datetime import datetime

from django.conf import settings
from django.db.models import Q
from django.utils.crypto import salted_hmac

from alerts.liveness.last_cycle import stalled_since
from alerts.models import Pulse
from store.config import AlertSettings


class OwnSettings:
    """One process's."""

    def __init__(self) -> None:
        self._digest = ""
        self._since: datetime | None = None
        self._were_in_force = True

    def are_in_force(self, alerts: AlertSettings, now: datetime) -> bool:
        """They come into force if they are newer than those that are, or if nobody with those runs cycles any more."""
        digest = salted_hmac(__name__, repr((alerts, settings.ALERT_TO)), algorithm="sha256").hexdigest()
        # A pod that has been replaced also gets the edit that came with its successor, which must not bring it back.
        if digest != self._digest and self._were_in_force:
            self._since = now
        self._digest = digest
        self._were_in_force = self._take_over(alerts, now)
        return self._were_in_force

    def _take_over(self, alerts: AlertSettings, now: datetime) -> bool:
        others = Pulse.objects.exclude(settings_digest=self._digest)
        if not others.exists():
            return True
        if not stalled_since(alerts, now):
            others = others.filter(Q(settings_since=None) | Q(settings_since__lte=self._since))
        return bool(others.update(settings_digest=self._digest, settings_since=self._since))
