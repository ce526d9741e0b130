"""`namespace-stuck`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

NAMESPACE_STUCK = Rule[Ref](
    id="namespace-stuck",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.STAYS_TERMINATING,
)
