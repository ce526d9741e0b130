"""A polling worker's own queue, and the proof that it still works through it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from celery.signals import task_prerun
from django.db import DatabaseError, InterfaceError, connection
from kombu.exceptions import OperationalError

from health.errors import InputError
from store.polls.placement import give_up_slot, note_clusters, note_working, take_slot
from workers import tasks

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 1.5
_PASSING_ERRORS = (DatabaseError, InterfaceError, OperationalError, OSError, InputError)


@contextmanager
def own_queue(*, is_of_run: bool) -> Iterator[str]:
    """Only a task that begins counts as proof, so the clusters also leave a worker that is stuck or cut off."""
    with closing(connection):
        slot = tasks.own_slot = take_slot(is_of_run=is_of_run)
    has_worked, stopping = threading.Event(), threading.Event()
    task_prerun.connect(lambda **_: has_worked.set(), weak=False)

    def report() -> None:
        while not stopping.wait(_CHECK_SECONDS):
            try:
                if has_worked.is_set():
                    has_worked.clear()
                    note_working(slot)
                    note_clusters(slot, tasks.current_targets())
                    tasks.forget_clusters_of_others(slot)
                else:
                    tasks.prove_alive.apply_async(queue=tasks.queue_of(slot))
            except _PASSING_ERRORS as error:
                # The polls meet the same error, and log it.
                logger.debug("Could not report for duty: %s", error)
                connection.close()

    threading.Thread(target=report, name="duty", daemon=True).start()
    try:
        yield tasks.queue_of(slot)
    finally:
        stopping.set()
        with suppress(*_PASSING_ERRORS):
            give_up_slot(slot)
