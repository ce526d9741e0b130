"""What is known about one particular failure, beyond its cause."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Explanation:
    detail: str | None = None
    # A clause for the summary.
    why: str = ""
    # If there are none, the cause's own action is given.
    steps: Sequence[str] = ()
    evidence: Sequence[str] = ()
