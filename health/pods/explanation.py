"""What is known about one particular failure, beyond its cause."""

from collections.abc import Sequence

from msgspec import Struct

from health.findings import Certainty
from health.text.parts import NOTHING, Text


class Explanation(Struct, frozen=True, gc=False):
    detail: str | None = None
    # A clause for the summary.
    why: Text = NOTHING
    # If there are none, the cause's own action is given.
    steps: Sequence[Text] = ()
    evidence: Sequence[Text] = ()
    # Only if it is not that of its detail.
    certainty: Certainty | None = None
