"""Drop the tasks that have piled up while workers were away or behind.

Celery's `expires` would compare the sender's clock with the worker's, which may differ by more than a task's interval.
"""

import threading
import time
from typing import Any

from celery import Task

from workers.database_connections import borrowed_connection

_HEADER = "repeats_every"
_began: dict[str, float] = {}
_lock = threading.Lock()


def every(seconds: float, **headers: str) -> dict[str, Any]:
    """The options with which to queue a task that is queued again after that long."""
    return {"headers": {_HEADER: seconds, **headers}}


class RepeatedTask(Task):  # type: ignore[type-arg]
    def __call__(self, *arguments: object, **options: object) -> object:
        """Does nothing if this worker has only just begun the same task."""
        key, interval = f"{self.name}{arguments}", (self.request.headers or {}).get(_HEADER, 0)
        with _lock:
            now = time.monotonic()
            if key in _began and now - _began[key] < interval / 4:
                return None
            _began[key] = now
        with borrowed_connection():
            return self.run(*arguments, **options)
