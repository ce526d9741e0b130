"""Tell an outside service that polls are working, so that it can raise the alarm if all of kubevitals goes."""

import logging
import threading
import time

from alerts.channels.failures import DeliveryError
from alerts.channels.web import call
from health.errors import InputError
from store.config.file import current_config
from store.config.secrets import secret_url

logger = logging.getLogger(__name__)


class OutboundPing:
    def __init__(self) -> None:
        self._in_flight = threading.Lock()
        self._pinged: float | None = None

    def ping(self, url: str, every_seconds: float) -> None:
        if not self._in_flight.acquire(blocking=False):
            return
        is_started = False
        try:
            if self._pinged is None or time.monotonic() - self._pinged >= every_seconds:
                self._pinged = time.monotonic()
                threading.Thread(target=self._call, args=[url], name="heartbeat", daemon=True).start()
                is_started = True
        finally:
            if not is_started:
                self._in_flight.release()

    def _call(self, url: str) -> None:
        try:
            call(url)
        except DeliveryError as error:
            logger.warning("The heartbeat URL was not reached: %s", error)
        finally:
            self._in_flight.release()


_ping = OutboundPing()


def ping_after_good_poll() -> None:
    """Returns at once and never raises. Each worker process pings at most once in `heartbeat_every`."""
    try:
        settings = current_config().alerts
        if settings.heartbeat_url:
            _ping.ping(secret_url(settings.heartbeat_url), settings.heartbeat_every.total_seconds())
    except (InputError, OSError, RuntimeError) as error:
        logger.warning("The heartbeat was not sent: %s", error)
