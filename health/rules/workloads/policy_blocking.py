"""`policy-blocking`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

POLICY_BLOCKING = Rule[Ref](
    id="policy-blocking",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.DENIES_A_CALL,
)
