"""Which of a drain's evictions are granted, and which pods then go. kubectl asks for all at once, and keeps asking."""

from collections import Counter
from collections.abc import Callable, Sequence

from health.objects.budget import PodDisruptionBudget
from health.objects.pod import Pod
from health.pods.disruption_budgets import BudgetIndex
from health.state.snapshot import Snapshot
from health.text.words import some_of
from health.whatif.admission.webhooks import EVICTIONS, fault_of, pod_webhooks
from health.whatif.needs import NAMESPACE_NAME

# Kubernetes itself removes it.
_JOB_FINALIZER = "batch.kubernetes.io/job-tracking"


def refused_at_once(pods: Sequence[Pod], budgets: BudgetIndex) -> dict[str, str]:
    """By pod key, with the reason."""
    return {pod.key: _why(refusing) for pod in pods if (refusing := budgets.refusing(pod))}


def refused_later(pods: Sequence[Pod], budgets: BudgetIndex, returns: Callable[[Pod], bool]) -> dict[str, str]:
    """A budget gets its allowance back only when a replacement is Ready. At worst, those that get none go first."""
    refused, used_up = {}, Counter[str]()
    for pod in sorted(pods, key=returns):
        if refusing := budgets.refusing(pod, used_up):
            refused[pod.key] = f"PodDisruptionBudget {refusing[0].name} is used up by pods that don't come back"
        elif pod.is_ready and not returns(pod):
            used_up.update(budget.key for budget in budgets.covering(pod))
    return refused


def may_go_together(ready: Sequence[Pod], budgets: BudgetIndex) -> bool:
    """A budget that also covers other pods may be met by those alone."""
    taken = Counter[str]()
    for pod in ready:
        if budgets.refusing(pod, taken):
            return False
        taken.update(budget.key for budget in budgets.covering(pod))
    return True


def held_by_finalizers(pods: Sequence[Pod]) -> dict[str, str]:
    """kubectl waits until each pod has gone, even one that was Terminating already."""
    held = {pod.key: {*pod.metadata.finalizers} - {_JOB_FINALIZER} for pod in pods if not pod.is_skipped_by_drain}
    return {
        key: f"the drain waits until a finalizer lets it go ({some_of(names)})" for key, names in held.items() if names
    }


def held_by_webhooks(pods: Sequence[Pod], snapshot: Snapshot, nodes: Sequence[str], *, by_name: bool) -> dict[str, str]:
    """An Eviction has no labels of its own."""
    held = {}
    for hook in pod_webhooks(snapshot, EVICTIONS):
        if fault := fault_of(hook, snapshot, nodes):
            for pod in pods:
                if hook.sees({}, {NAMESPACE_NAME: pod.namespace, **snapshot.labels_of_namespace(pod.namespace)}):
                    held[pod.key] = f"its eviction must pass {hook.called(by_name=by_name)}, which {fault.what}"
    return held


def _why(budgets: Sequence[PodDisruptionBudget]) -> str:
    if len(budgets) > 1:
        return f"no pod with several budgets can be evicted, and it has {some_of(budget.name for budget in budgets)}"
    status = budgets[0].status
    health = f"{status.current_healthy} healthy, {status.desired_healthy} required"
    return f"PodDisruptionBudget {budgets[0].name} allows no disruption ({health})"
