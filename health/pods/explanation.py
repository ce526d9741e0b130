"""What is known about one particular failure, beyond its cause."""

from collections.abc import Sequence
from dataclasses import dataclass

from health.findings import Certainty
from health.text.parts import NOTHING, Text


@dataclass(frozen=True, slots=True)
class Explanation:
    detail: str | None = None
    # A clause for the summary.
    why: Text = NOTHING
    # If there are none, the cause's own action is given.
    steps: Sequence[Text] = ()
    evidence: Sequence[Text] = ()
    # Only if it is not that of its detail.
    certainty: Certainty | None = None
