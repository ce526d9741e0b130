"""Run jobs side by side on threads that are used again. Starting a thread costs as much as a request."""

import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

# It starts a thread only when none is idle. Jobs wait for other jobs, so a limit could leave all waiting.
_threads = ThreadPoolExecutor(sys.maxsize, "side-by-side")


class SideBySide(Executor):
    """Each job begins at once. Leaving its `with` block waits for them all."""

    def __init__(self) -> None:
        self._jobs: list[Future[Any]] = []

    def submit(self, job: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> Future[T]:
        self._jobs.append(future := _threads.submit(job, *arguments, **options))
        return future

    def __exit__(self, *_: object) -> None:
        for job in self._jobs:
            job.exception()
