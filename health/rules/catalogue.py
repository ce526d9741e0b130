"""Every rule, in the order of the manual."""

from collections import UserDict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, TypeVar

from health.checks.rule import rule_of
from health.engine.ordering import in_running_order
from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.policy import Check, Policy

K = TypeVar("K")

_PLACES = (
    "cluster.cluster_blind:CLUSTER_BLIND",
    "cluster.mass_heartbeat_loss:MASS_HEARTBEAT_LOSS",
    "nodes.node_down.rule:NODE_DOWN",
    "nodes.shutdown_taint:SHUTDOWN_TAINT",
    "nodes.node_pressure:NODE_PRESSURE",
    "nodes.running_out:RUNNING_OUT",
    "nodes.node_unstable:NODE_UNSTABLE",
    "nodes.drain_blocked:DRAIN_BLOCKED",
    "nodes.node_overcommitted:NODE_OVERCOMMITTED",
    "nodes.node_underreserved:NODE_UNDERRESERVED",
    "nodes.node_outdated:NODE_OUTDATED",
    "nodes.node_posture:NODE_POSTURE",
    "cluster.termination_slow:TERMINATION_SLOW",
    "pods.pod_stuck_terminating.rule:POD_STUCK_TERMINATING",
    "pods.pod_evicted.rule:POD_EVICTED",
    "pods.liveness_kill_delayed:LIVENESS_KILL_DELAYED",
    "pods.probe_failing.rule:PROBE_FAILING",
    "pods.container_failing.rule:CONTAINER_FAILING",
    "workloads.terminating_surplus:TERMINATING_SURPLUS",
    "storage.volume_stuck.rule:VOLUME_STUCK",
    "pods.pod_pending.rule:POD_PENDING",
    "storage.claim_unbound.rule:CLAIM_UNBOUND",
    "pods.resize_stuck:RESIZE_STUCK",
    "nodes.node_failing_pods.rule:NODE_FAILING_PODS",
    "cluster.control_plane_stalled:CONTROL_PLANE_STALLED",
    "workloads.pods_refused:PODS_REFUSED",
    "workloads.reference_missing:REFERENCE_MISSING",
    "workloads.quota_exhausted:QUOTA_EXHAUSTED",
    "cluster.registry_failing:REGISTRY_FAILING",
    "cluster.webhook_failing:WEBHOOK_FAILING",
    "workloads.rollout_failing.rule:ROLLOUT_FAILING",
    "workloads.job_failed:JOB_FAILED",
    "workloads.workload_unavailable.rule:WORKLOAD_UNAVAILABLE",
    "workloads.service_unserved:SERVICE_UNSERVED",
    "workloads.config_changed:CONFIG_CHANGED",
    "workloads.policy_blocking:POLICY_BLOCKING",
    "storage.volume_full:VOLUME_FULL",
    "cluster.same_error.rule:SAME_ERROR",
    "workloads.autoscaler_stuck:AUTOSCALER_STUCK",
    "cluster.api_unavailable:API_UNAVAILABLE",
    "cluster.namespace_stuck:NAMESPACE_STUCK",
    "workloads.route_broken:ROUTE_BROKEN",
    "workloads.resource_unhealthy.rule:RESOURCE_UNHEALTHY",
    "pods.static_pod_unprotected:STATIC_POD_UNPROTECTED",
    "workloads.probe_risk:PROBE_RISK",
    "cluster.no_failover_room:NO_FAILOVER_ROOM",
)


class _Table(UserDict[K, Rule[Any]]):
    """Importing the rules is a third of a command's start, so that waits until one is asked for."""

    def __init__(self, key: Callable[[Rule[Any]], K | None]) -> None:
        self._key = key

    @cached_property
    def data(self) -> dict[K, Rule[Any]]:  # type: ignore[override]
        rules = in_running_order([resolve_name(f"health.rules.{place}") for place in _PLACES])
        return {key: rule for rule in rules if (key := self._key(rule))}


# The built-in ones, by id and in running order. `with_checks` adds the user's own. To run them, ask `rules_for`.
RULES: Mapping[str, Rule[Any]] = _Table(lambda rule: rule.id)
REPORTERS: Mapping[Trouble, Rule[Any]] = _Table(lambda rule: rule.reports)


def with_checks(checks: Iterable[Check]) -> dict[str, Rule[Any]]:
    """By id, in running order. No rule asks for the findings of a check, so those come last."""
    return dict(RULES) | {check.id: rule_of(check) for check in checks if check.id not in RULES}


def rules_for(policy: Policy) -> tuple[Rule[Any], ...]:
    """Those that the configuration leaves on, anywhere in the cluster."""
    return tuple(rule for rule in with_checks(policy.checks.values()).values() if policy.is_enabled_anywhere(rule.id))
