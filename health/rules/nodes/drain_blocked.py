"""`drain-blocked`: a refused eviction leaves no event, so it is worked out from the budgets."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, ClassVar

from health.engine.commands import kubectl
from health.engine.context import Context
from health.engine.rule import Cause, Rule, Verdict
from health.engine.thresholds import Thresholds
from health.engine.troubles import Trouble, on_node
from health.findings import Severity
from health.nodes.lifecycle import is_drainable, tainted_at
from health.nodes.status import cordoned_at
from health.objects.budget import PodDisruptionBudget
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.placement import Taint
from health.pods.disruption_budgets import BudgetIndex
from health.text.words import count_of, format_time, some_of

ID = "drain-blocked"
MOST_NAMED = 5
# Karpenter taints the node that it drains, and never cordons it.
_KARPENTER_TAINTS = ("karpenter.sh/disrupted", "karpenter.sh/disruption")


class DrainBlockedThresholds(Thresholds, frozen=True):
    rule: ClassVar[str] = ID
    warn_after: Annotated[timedelta, "How long a drain may be blocked before it is a warning."] = timedelta(minutes=15)


CAUSES = {
    "disruption-budget": Cause(
        "info, then warning after `warn_after`",
        "A PodDisruptionBudget refuses the eviction of a pod on a node being drained, so a drain or an upgrade waits.",
        "Give the budget room: mend its unhealthy pods, add a replica, or loosen it. Deleting the pod gets past the "
        "budget, and causes the outage that it guards against. If no drain is meant, uncordon the node.",
    ),
    "do-not-disrupt": Cause(
        "info, then warning after `warn_after`",
        "Karpenter is removing the node, and waits for a pod with the annotation `karpenter.sh/do-not-disrupt`.",
        "Let the pod finish, or remove the annotation if it may be interrupted.",
    ),
}


@dataclass(frozen=True, slots=True)
class CordonedNode:
    ref: Ref
    node: Node
    budgets: BudgetIndex


def candidates(context: Context) -> list[CordonedNode]:
    nodes = [node for node in context.snapshot.nodes.values() if node.spec.unschedulable or _karpenter_taint(node)]
    if not nodes:
        return []
    budgets = BudgetIndex(context.snapshot)
    return [CordonedNode(node.ref, node, budgets) for node in nodes]


def _karpenter_taint(node: Node) -> Taint | None:
    return next((taint for taint in node.spec.taints if taint.key in _KARPENTER_TAINTS), None)


def judge(cordoned: CordonedNode, context: Context) -> Verdict | None:
    node = cordoned.node
    pods = [pod for pod in context.snapshot.pods_on(node.name) if is_drainable(pod)]
    if taint := _karpenter_taint(node):
        pods = [pod for pod in pods if not any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)]
    blocked = {pod.key: refusing for pod in pods if (refusing := cordoned.budgets.refusing(pod))}
    protected = [pod for pod in pods if taint and pod.metadata.annotations.do_not_disrupt == "true"]
    protected = sorted([pod for pod in protected if not pod.is_terminating], key=lambda pod: pod.key)
    if not blocked and not protected:
        return None
    earlier = context.earlier.get(ID, node.ref)
    cordon = tainted_at(node, taint) if taint else cordoned_at(node, context)
    # In a long rolling drain budgets refuse on and off, so a cordon that polls saw is timed from this refusal.
    watched = context.snapshot.history.of_node(node.name).cordoned_at is not None
    since = earlier.since if earlier else context.now if watched or cordon is None else min(cordon, context.now)
    overdue = context.now - since > context.thresholds(DrainBlockedThresholds).warn_after
    if not blocked:
        names, unprotect = some_of([pod.key for pod in protected], 3), "karpenter.sh/do-not-disrupt-"
        return Verdict(
            cause="do-not-disrupt",
            severity=Severity.WARNING if overdue else Severity.INFO,
            since=since,
            summary=f"Node {node.name} can't be drained: karpenter.sh/do-not-disrupt is set on {names}",
            evidence=[_drain_began(cordon, by_karpenter=True)],
            remedy=[
                CAUSES["do-not-disrupt"].action,
                *[
                    kubectl(context, "annotate", "pod", pod.name, unprotect, namespace=pod.namespace)
                    for pod in protected[:MOST_NAMED]
                ],
            ],
            explained_by=on_node(node.name, Trouble.KUBELET_AWAY),
        )
    named = sorted(blocked)[:MOST_NAMED]
    namespaces = sorted({blocked[key][0].namespace for key in named})
    budgets = some_of({budget.key for refusing in blocked.values() for budget in refusing}, 3)
    return Verdict(
        cause="disruption-budget",
        severity=Severity.WARNING if overdue else Severity.INFO,
        since=since,
        summary=f"Node {node.name} can't be drained: disruption budget {budgets} holds {count_of(len(blocked), 'pod')}",
        evidence=[
            _drain_began(cordon, by_karpenter=taint is not None),
            *[f"{key}: {_why(blocked[key])}." for key in named],
        ],
        remedy=[
            CAUSES["disruption-budget"].action,
            *[kubectl(context, "get", "poddisruptionbudgets", namespace=namespace) for namespace in namespaces],
        ],
        explained_by=on_node(node.name, Trouble.KUBELET_AWAY),
    )


def _drain_began(at: datetime | None, *, by_karpenter: bool) -> str:
    if by_karpenter:
        return f"Karpenter began to remove it at {format_time(at)}." if at else "Karpenter is removing it."
    return f"It was cordoned at {format_time(at)}." if at else "It is cordoned."


def _why(budgets: list[PodDisruptionBudget]) -> str:
    if len(budgets) > 1:
        return f"{some_of(budget.name for budget in budgets)} all cover it, and no pod with several budgets is evicted"
    name, status = budgets[0].name, budgets[0].status
    why = f"{name} allows no disruption, with {status.current_healthy} healthy and {status.desired_healthy} required"
    never = 0 < status.expected_pods <= status.desired_healthy
    return f"{why}. It requires every replica, so waiting will not help" if never else why


DRAIN_BLOCKED = Rule[CordonedNode](
    id=ID,
    applies_to="Node",
    when="It is cordoned or Karpenter is removing it, and one of its pods may not be evicted.",
    causes=CAUSES,
    thresholds=DrainBlockedThresholds,
    needs=("Node", "Pod", "PodDisruptionBudget"),
    candidates=candidates,
    judge=judge,
    after=(Trouble.KUBELET_AWAY,),
)
