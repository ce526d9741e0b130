"""`config-changed`."""

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Ref

CONFIG_CHANGED = Rule[Ref](
    id="config-changed",
    applies_to="",
    when="",
    severity="warning",
    causes={},
    candidates=lambda context: (),
    judge=lambda ref, context: None,
    reports=Trouble.BADLY_EDITED,
)
