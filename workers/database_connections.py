"""Pass PostgreSQL connections from task to task. Celery closes a thread's after each, and a new one is costly.

Unlike psycopg's pool, this never makes a task wait, and needs no time to recover when the server is back.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import DatabaseError, connections
from urllib3.util import wait_for_read

_MOST_IDLE = 8
_LONGEST_IDLE_SECONDS = 30
# After a failover, the old server may never answer.
_PATIENCE_SECONDS = 2

# Django's connections, each with when it was given back. The latest is last.
_idle: list[tuple[float, Any]] = []
_lock = threading.Lock()


@contextmanager
def borrowed_connection() -> Iterator[None]:
    """With none idle, Django connects as usual."""
    _borrow()
    try:
        yield
    finally:
        _give_back()


@contextmanager
def connection_lent_out() -> Iterator[None]:
    """For a long wait. A query meanwhile gets a new connection."""
    _give_back()
    try:
        yield
    finally:
        _borrow()


def _open_connection() -> Any:
    """This thread's, if it has one."""
    return next((each for each in connections.all(initialized_only=True) if each.connection), None)


def _borrow() -> None:
    if _open_connection():
        return
    with _lock:
        if not _idle:
            return
        _, database = _idle.pop()
    if _answers(database):
        connections["default"] = database
    else:
        # The others lead to the same server.
        _close_idle(keep=0)
        _close(database)


def _give_back() -> None:
    database = _open_connection()
    if not database or database.vendor != "postgresql" or database.in_atomic_block or database.errors_occurred:
        return
    if not database.allow_thread_sharing:
        database.inc_thread_sharing()
    del connections["default"]
    with _lock:
        _idle.append((time.monotonic(), database))
    _close_idle(keep=_MOST_IDLE)


def _close_idle(keep: int) -> None:
    surplus = []
    with _lock:
        while _idle and (len(_idle) > keep or time.monotonic() - _idle[0][0] > _LONGEST_IDLE_SECONDS):
            surplus.append(_idle.pop(0)[1])
    for database in surplus:
        _close(database)


def _close(database: Any) -> None:
    with suppress(DatabaseError):
        database.close()


def _answers(database: Any) -> bool:
    """Django's own check has no time limit."""
    link = database.connection.pgconn
    with suppress(database.Database.Error):
        link.send_query(b"")
        while True:
            while link.is_busy():
                if not wait_for_read(link.socket, _PATIENCE_SECONDS):
                    return False
                link.consume_input()
            if (result := link.get_result()) is None:
                return True
            if result.error_message:
                return False
    return False
