"""`api-unavailable`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

API_UNAVAILABLE = Rule[Ref](
    id="api-unavailable",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.API_AWAY,
)
