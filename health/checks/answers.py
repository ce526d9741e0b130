"""Evaluate an expression only once for all the objects that agree in what it reads."""

from hashlib import blake2b
from typing import Any, NamedTuple

from msgspec.json import encode

from health.checks.expression import ExpressionError, Run, holds
from health.checks.problems import MOST_STEPS, TOO_COSTLY
from health.checks.reads import reads_of

_MOST_KEPT = 20_000


class Answer(NamedTuple):
    holds: bool
    error: str
    steps: int


class Answers:
    def __init__(self) -> None:
        # By a hash, so that no value of an object is kept.
        self._known: dict[tuple[str, bytes], Answer] = {}

    def of(self, source: str, fields: dict[str, Any]) -> Answer:
        try:
            part = reads_of(source).part_of(fields)
            key = source, blake2b(encode(part), digest_size=16).digest()
        except ExpressionError as error:
            return Answer(False, str(error), 0)
        except RecursionError:
            return Answer(False, TOO_COSTLY, 0)
        if (answer := self._known.get(key)) is None:
            if len(self._known) >= _MOST_KEPT:
                self._known.clear()
            answer = self._known[key] = _evaluated(source, part)
        return answer


def _evaluated(source: str, fields: dict[str, Any]) -> Answer:
    run = Run(MOST_STEPS)
    try:
        return Answer(holds(source, fields, run), "", MOST_STEPS - run.steps_left)
    except ExpressionError as error:
        return Answer(False, str(error), MOST_STEPS - run.steps_left)
