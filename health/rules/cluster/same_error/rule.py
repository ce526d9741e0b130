"""`same-error`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

SAME_ERROR = Rule[Ref](
    id="same-error",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.SHARED_BY_FAILURES,
)
