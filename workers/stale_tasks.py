"""Drop the tasks that have piled up while workers were away or behind.

Celery's `expires` would compare the sender's clock with the worker's, which may differ by more than a task's interval.
"""

import threading
import time
from math import inf
from typing import Any

from celery import Task

from workers.database_connections import borrowed_connection

_HEADER = "repeats_every"
# With its turn, since a poll for an outdated one does nothing.
_began: dict[str, tuple[float, object]] = {}
_lock = threading.Lock()


def every(seconds: float, **headers: str) -> dict[str, Any]:
    """The options with which to queue a task that is queued again after that long."""
    return {"headers": {_HEADER: seconds, **headers}}


class RepeatedTask(Task):  # type: ignore[type-arg]
    def __call__(self, *arguments: object, **options: object) -> object:
        """Does nothing if this worker has only just begun the same task."""
        key, headers = f"{self.name}{arguments}", self.request.headers or {}
        with _lock:
            now = time.monotonic()
            began, of_turn = _began.get(key, (-inf, None))
            if now - began < headers.get(_HEADER, 0) / 4 and of_turn == headers.get("turn"):
                return None
            _began[key] = now, headers.get("turn")
        with borrowed_connection():
            return self.run(*arguments, **options)
