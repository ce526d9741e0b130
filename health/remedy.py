"""A remedy is plain text, one step a line. A line that starts with `$ ` is a command to copy."""

import shlex
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from health.text.words import one_line

PROMPT = "$ "
LONGEST_STEP = 4000
_quoted = lru_cache(maxsize=1024)(shlex.quote)


class Command(str):
    """A shell-quoted command line."""

    __slots__ = ()

    @classmethod
    def of(cls, *arguments: str) -> "Command":
        return cls(" ".join(map(_quoted, arguments)))


class Step(NamedTuple):
    text: str
    is_command: bool


def remedy_text(steps: Iterable[str]) -> str:
    """Only a `Command` gets the prompt, so text from a cluster can't pass itself off as one."""
    lines = [
        PROMPT + one_line(step, LONGEST_STEP) if isinstance(step, Command) else one_line(step).lstrip(PROMPT)
        for step in steps
    ]
    return "\n".join(filter(None, lines))


def remedy_steps(remedy: str) -> list[Step]:
    return [Step(line.removeprefix(PROMPT), line.startswith(PROMPT)) for line in remedy.split("\n") if line]
