"""`route-broken`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

ROUTE_BROKEN = Rule[Ref](
    id="route-broken",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.ROUTES_NOWHERE,
)
