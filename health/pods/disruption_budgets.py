"""Which PodDisruptionBudgets would refuse a pod's eviction, by the Eviction API's own logic."""

from collections import defaultdict
from collections.abc import Mapping
from types import MappingProxyType

from health.objects.budget import PodDisruptionBudget
from health.objects.pod import Pod
from health.state.snapshot import Snapshot

NONE_EVICTED: Mapping[str, int] = MappingProxyType({})


class BudgetIndex:
    """Finds a pod's budgets at a cost that doesn't grow with the number of budgets."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._by_label: defaultdict[tuple[str, tuple[str, str] | None], list[PodDisruptionBudget]] = defaultdict(list)
        for budget in snapshot.all(PodDisruptionBudget).values():
            if selector := budget.spec.selector:
                self._by_label[budget.namespace, min(selector.match_labels.items(), default=None)].append(budget)

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        groups = [self._by_label.get((pod.namespace, label), ()) for label in (None, *pod.metadata.labels.items())]
        return sorted([b for group in groups for b in group if _covers(b, pod)], key=lambda budget: budget.name)

    def refusing(self, pod: Pod, already_evicted: Mapping[str, int] = NONE_EVICTED) -> list[PodDisruptionBudget]:
        """`already_evicted` counts, by budget key, the Ready pods taken since the budget's status was written."""
        if pod.is_finished or pod.is_terminating or pod.status.phase == "Pending":
            return []
        budgets = self.covering(pod)
        # The API evicts no pod that has several budgets, whatever they allow.
        if len(budgets) != 1:
            return budgets
        budget = budgets[0]
        status, taken = budget.status, already_evicted.get(budget.key, 0)
        if not pod.is_ready:
            always = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            if always or status.current_healthy - taken >= status.desired_healthy > 0:
                return []
        return [] if status.disruptions_allowed > taken else budgets


def _covers(budget: PodDisruptionBudget, pod: Pod) -> bool:
    # An empty selector covers the whole namespace, and a missing one nothing.
    return budget.spec.selector is not None and budget.spec.selector.matches(pod.metadata.labels)
