"""`resource-unhealthy`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

RESOURCE_UNHEALTHY = Rule[Ref](
    id="resource-unhealthy",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.UNHEALTHY,
)
