from typing import Any

from health.rules.drain_blocked import DRAIN_BLOCKED
from health.rules.mass_heartbeat_loss import MASS_HEARTBEAT_LOSS
from health.rules.node_down import NODE_DOWN
from health.rules.node_outdated import NODE_OUTDATED
from health.rules.node_overcommitted import NODE_OVERCOMMITTED
from health.rules.node_pressure import NODE_PRESSURE
from health.rules.node_underreserved import NODE_UNDERRESERVED
from health.rules.node_unstable import NODE_UNSTABLE
from health.rules.rule import Rule
from health.rules.shutdown_taint import SHUTDOWN_TAINT
from health.rules.termination_slow import TERMINATION_SLOW

NODE_RULES: tuple[Rule[Any], ...] = (
    MASS_HEARTBEAT_LOSS,
    NODE_DOWN,
    SHUTDOWN_TAINT,
    NODE_PRESSURE,
    NODE_UNSTABLE,
    DRAIN_BLOCKED,
    NODE_OVERCOMMITTED,
    NODE_UNDERRESERVED,
    NODE_OUTDATED,
    TERMINATION_SLOW,
)
