"""Keep an error in one cluster's part of the alert cycle from stopping the others, and make it known."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime

from django.conf import settings
from django.db import connection, transaction

from alerts.models import CycleFailure
from store.accounts.viewer import Viewer

logger = logging.getLogger(__name__)


class Failures:
    """The errors of one cycle, by cluster name. The empty name stands for work that is about no single cluster."""

    def __init__(self) -> None:
        self._errors: dict[str, Exception] = {}

    @contextmanager
    def caught(self, cluster: str = "") -> Iterator[None]:
        try:
            with recoverable():
                yield
        except Exception as error:
            self._errors.setdefault(cluster, error)

    def store(self, earlier: dict[str, str], now: datetime) -> None:
        """Logs only what `earlier`, from `stored_failures`, doesn't have, and forgets what has stopped failing."""
        for cluster, error in self._errors.items():
            if earlier.get(cluster) != (name := type(error).__name__):
                what = f"Alerting for {cluster}" if cluster else "The digest or a summary"
                logger.error("%s failed, and is tried again in each cycle", what, exc_info=error)
                CycleFailure.objects.update_or_create(
                    cluster=cluster, defaults={"error": name}, create_defaults={"error": name, "since": now}
                )
        for cluster in earlier.keys() - self._errors.keys():
            logger.info("Alerting%s works again", cluster and f" for {cluster}")
            CycleFailure.objects.filter(cluster=cluster).delete()


@contextmanager
def recoverable() -> Iterator[None]:
    """After a failed query PostgreSQL refuses the rest of the transaction, unless it can go back to a savepoint."""
    with transaction.atomic() if connection.in_atomic_block else nullcontext():
        yield


def stored_failures() -> dict[str, str]:
    return dict(CycleFailure.objects.values_list("cluster", "error"))


def visible_failures(viewer: Viewer) -> list[CycleFailure]:
    failures = CycleFailure.objects.order_by("cluster")
    if viewer.scope.clusters is not None:
        failures = failures.filter(cluster__in=viewer.scope.clusters - {""})
    return [] if settings.DEMO else list(failures)
