"""`autoscaler-stuck`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

AUTOSCALER_STUCK = Rule[Ref](
    id="autoscaler-stuck",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.CANNOT_SCALE,
)
