from typing import Any

from health.rules.pod_evicted import POD_EVICTED
from health.rules.pod_stuck_terminating import POD_STUCK_TERMINATING
from health.rules.probe_failing import PROBE_FAILING
from health.rules.rule import Rule

POD_RULES: tuple[Rule[Any], ...] = (POD_STUCK_TERMINATING, POD_EVICTED, PROBE_FAILING)
