"""What reading `kubevitals.yaml` gives."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from store.config import Config


class Refusal(NamedTuple):
    """What a running service does not take from the file."""

    # It starts with the file's name.
    problem: str
    # A sentence that says what holds until that is mended.
    meanwhile: str

    def __str__(self) -> str:
        return f"{self.problem}{'' if self.problem.endswith('?') else '.'} {self.meanwhile}"


class Reading(NamedTuple):
    config: Config
    # By their place in the file; see `store.config.misreadings`.
    refusals: Mapping[tuple[str | int, ...], Refusal] = {}
    is_blank: bool = False
    # Unlike `refusals`, they hold back neither an edit nor a command.
    broken_checks: Sequence[Refusal] = ()

    @property
    def mistakes(self) -> list[Refusal]:
        return [*self.refusals.values(), *self.broken_checks]
