"""Work an answer out once in a poll, for all the pods that share it."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

from health.engine.context import Context

W = TypeVar("W", bound=Callable[[Any, Context], object])


def once_per(key_of: Callable[[Any], Hashable] = lambda subject: subject) -> Callable[[W], W]:
    """For a function of a subject and the context. Subjects with the same key get the answer for the first."""

    def decorate(work_out: W) -> W:
        @wraps(work_out)
        def remembered(subject: object, context: Context) -> object:
            answers, key = context.remembered, (work_out, key_of(subject))
            if key not in answers:
                answers[key] = work_out(subject, context)
            return answers[key]

        return cast(W, remembered)

    return decorate
