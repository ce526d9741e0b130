"""A Celery worker can stop receiving tasks after its broker restarts. This ends it, so that it is started anew."""

import logging
import os
import threading
import time
from collections.abc import Callable

from celery.signals import task_received
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)

CHECK_SECONDS = 10
MOST_UNANSWERED = 4


def guard_against_stalls(queue_task: Callable[[], object]) -> None:
    """While the worker is idle, `queue_task` sends it test tasks. It has stalled if several never arrive."""
    received = threading.Event()
    task_received.connect(lambda **_: received.set(), weak=False)

    def watch() -> None:
        unanswered = 0
        while unanswered < MOST_UNANSWERED:
            time.sleep(CHECK_SECONDS)
            if received.is_set():
                received.clear()
                unanswered = 0
                continue
            try:
                queue_task()
                unanswered += 1
            except (OperationalError, OSError):
                unanswered = 0
        logger.error("The broker takes tasks but none arrives here. Exiting, to be restarted.")
        os._exit(1)

    threading.Thread(target=watch, name="stall-guard", daemon=True).start()
