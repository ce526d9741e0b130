"""Something outside a pod that its failure is put down to."""

from collections.abc import Sequence
from typing import NamedTuple

from health.engine.troubles import Shown
from health.findings import Certainty
from health.objects.meta import Ref
from health.text.parts import Text


class Blame(NamedTuple):
    on: Ref
    certainty: Certainty
    # A clause about the pod, such as "it calls Service data/redis, which has no Ready pod".
    why: Text
    steps: Sequence[Text]
    # The troubles whose finding is its root, the likeliest first.
    roots: Sequence[Shown]
    # It should pass by itself, so it is no alarm yet.
    is_passing: bool = False


def certainty_if(is_shown: object) -> Certainty:
    return Certainty.SHOWN if is_shown else Certainty.LIKELY
