"""`volume-full`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

VOLUME_FULL = Rule[Ref](
    id="volume-full",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.FULL,
)
