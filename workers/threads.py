"""Run jobs side by side on threads that are used again. Starting a thread costs as much as a request."""

import threading
from collections.abc import Callable
from concurrent import futures
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")
_Job = tuple[futures.Future[Any], Callable[[], object]]

# Five for each of 32 polls at once.
_MOST_IDLE = 160
# The inbox of each thread that waits for a job.
_idle: list[SimpleQueue[_Job]] = []


class SideBySide(futures.Executor):
    """Each job begins at once. Leaving its `with` block waits for them all."""

    def __init__(self) -> None:
        self._jobs: list[futures.Future[Any]] = []

    def submit(self, job: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> futures.Future[T]:
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="side-by-side", daemon=True).start()
        future = futures.Future[T]()
        future.set_running_or_notify_cancel()
        inbox.put((future, partial(job, *arguments, **options)))
        self._jobs.append(future)
        return future

    def __exit__(self, *_: object) -> None:
        for job in self._jobs:
            job.exception()


def _serve(inbox: SimpleQueue[_Job]) -> None:
    while True:
        _run(*inbox.get())
        if len(_idle) >= _MOST_IDLE:
            return
        _idle.append(inbox)


def _run(future: futures.Future[Any], job: Callable[[], object]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)
        # The error's traceback holds this frame, and the cycle would keep a snapshot in memory.
        del future, job
