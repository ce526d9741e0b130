"""Work an answer out once in a poll, for all the pods that share it."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

from health.engine.context import Context

W = TypeVar("W", bound=Callable[[Any, Context], object])
_UNKNOWN = object()


def once_per(key_of: Callable[[Any], Hashable] | None = None) -> Callable[[W], W]:
    """For a function of a subject and the context. Subjects with the same key get the answer for the first."""

    def decorate(work_out: W) -> W:
        @wraps(work_out)
        def remembered(subject: object, context: Context) -> object:
            key = (work_out, key_of(subject) if key_of else subject)
            answer = context.remembered.get(key, _UNKNOWN)
            if answer is _UNKNOWN:
                answer = context.remembered[key] = work_out(subject, context)
            return answer

        return cast(W, remembered)

    return decorate
