"""Every rule, in the order in which they run. A rule can ask what an earlier one found."""

from typing import Any

from health.engine.rule import Rule
from health.policy import Policy
from health.rules.cluster.cluster_blind import CLUSTER_BLIND
from health.rules.cluster.control_plane_stalled import CONTROL_PLANE_STALLED
from health.rules.cluster.mass_heartbeat_loss import MASS_HEARTBEAT_LOSS
from health.rules.cluster.no_failover_room import NO_FAILOVER_ROOM
from health.rules.cluster.registry_failing import REGISTRY_FAILING
from health.rules.cluster.termination_slow import TERMINATION_SLOW
from health.rules.cluster.webhook_failing import WEBHOOK_FAILING
from health.rules.nodes.drain_blocked import DRAIN_BLOCKED
from health.rules.nodes.node_down.rule import NODE_DOWN
from health.rules.nodes.node_failing_pods.rule import NODE_FAILING_PODS
from health.rules.nodes.node_outdated import NODE_OUTDATED
from health.rules.nodes.node_overcommitted import NODE_OVERCOMMITTED
from health.rules.nodes.node_posture import NODE_POSTURE
from health.rules.nodes.node_pressure import NODE_PRESSURE
from health.rules.nodes.node_underreserved import NODE_UNDERRESERVED
from health.rules.nodes.node_unstable import NODE_UNSTABLE
from health.rules.nodes.running_out import RUNNING_OUT
from health.rules.nodes.shutdown_taint import SHUTDOWN_TAINT
from health.rules.pods.container_failing.rule import CONTAINER_FAILING
from health.rules.pods.liveness_kill_delayed import LIVENESS_KILL_DELAYED
from health.rules.pods.pod_evicted.rule import POD_EVICTED
from health.rules.pods.pod_pending.rule import POD_PENDING
from health.rules.pods.pod_stuck_terminating.rule import POD_STUCK_TERMINATING
from health.rules.pods.probe_failing.rule import PROBE_FAILING
from health.rules.pods.resize_stuck import RESIZE_STUCK
from health.rules.pods.static_pod_unprotected import STATIC_POD_UNPROTECTED
from health.rules.storage.claim_unbound.rule import CLAIM_UNBOUND
from health.rules.storage.volume_stuck.rule import VOLUME_STUCK
from health.rules.workloads.job_failed import JOB_FAILED
from health.rules.workloads.pods_refused import PODS_REFUSED
from health.rules.workloads.probe_risk import PROBE_RISK
from health.rules.workloads.quota_exhausted.rule import QUOTA_EXHAUSTED
from health.rules.workloads.reference_missing import REFERENCE_MISSING
from health.rules.workloads.rollout_failing.rule import ROLLOUT_FAILING
from health.rules.workloads.service_unserved import SERVICE_UNSERVED
from health.rules.workloads.terminating_surplus import TERMINATING_SURPLUS
from health.rules.workloads.workload_unavailable.rule import WORKLOAD_UNAVAILABLE

_IN_ORDER: tuple[Rule[Any], ...] = (
    CLUSTER_BLIND,
    MASS_HEARTBEAT_LOSS,
    NODE_DOWN,
    SHUTDOWN_TAINT,
    NODE_PRESSURE,
    RUNNING_OUT,
    NODE_UNSTABLE,
    DRAIN_BLOCKED,
    NODE_OVERCOMMITTED,
    NODE_UNDERRESERVED,
    NODE_OUTDATED,
    NODE_POSTURE,
    TERMINATION_SLOW,
    POD_STUCK_TERMINATING,
    POD_EVICTED,
    LIVENESS_KILL_DELAYED,
    PROBE_FAILING,
    CONTAINER_FAILING,
    TERMINATING_SURPLUS,
    VOLUME_STUCK,
    POD_PENDING,
    CLAIM_UNBOUND,
    RESIZE_STUCK,
    NODE_FAILING_PODS,
    CONTROL_PLANE_STALLED,
    PODS_REFUSED,
    REFERENCE_MISSING,
    QUOTA_EXHAUSTED,
    REGISTRY_FAILING,
    WEBHOOK_FAILING,
    ROLLOUT_FAILING,
    JOB_FAILED,
    WORKLOAD_UNAVAILABLE,
    SERVICE_UNSERVED,
    STATIC_POD_UNPROTECTED,
    PROBE_RISK,
    NO_FAILOVER_ROOM,
)
# For looking a rule up by its id. To run them, ask `rules_for`.
RULES = {rule.id: rule for rule in _IN_ORDER}


def rules_for(policy: Policy) -> tuple[Rule[Any], ...]:
    """Those that the configuration leaves on, anywhere in the cluster."""
    namespaces = ("", *policy.namespaces)
    return tuple(rule for rule in RULES.values() if any(policy.is_enabled(rule.id, each) for each in namespaces))
