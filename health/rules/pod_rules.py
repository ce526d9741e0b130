from typing import Any

from health.rules.container_failing import CONTAINER_FAILING
from health.rules.liveness_kill_delayed import LIVENESS_KILL_DELAYED
from health.rules.pod_evicted import POD_EVICTED
from health.rules.pod_pending import POD_PENDING
from health.rules.pod_stuck_terminating import POD_STUCK_TERMINATING
from health.rules.probe_failing import PROBE_FAILING
from health.rules.probe_risk import PROBE_RISK
from health.rules.resize_stuck import RESIZE_STUCK
from health.rules.rule import Rule
from health.rules.static_pod_unprotected import STATIC_POD_UNPROTECTED
from health.rules.terminating_surplus import TERMINATING_SURPLUS
from health.rules.workload_unavailable import WORKLOAD_UNAVAILABLE

POD_RULES: tuple[Rule[Any], ...] = (
    POD_STUCK_TERMINATING,
    POD_EVICTED,
    LIVENESS_KILL_DELAYED,
    PROBE_FAILING,
    CONTAINER_FAILING,
    TERMINATING_SURPLUS,
    POD_PENDING,
    RESIZE_STUCK,
    WORKLOAD_UNAVAILABLE,
    STATIC_POD_UNPROTECTED,
    PROBE_RISK,
)
