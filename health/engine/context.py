"""All that a rule may look at."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any, TypeVar

from health.engine.finding_index import FoundSoFar
from health.engine.thresholds import Thresholds
from health.objects.meta import Ref
from health.policy import Policy
from health.state.snapshot import Snapshot

L = TypeVar("L", bound=Thresholds)
T = TypeVar("T")


class Context:
    """Of one poll."""

    def __init__(self, snapshot: Snapshot, now: datetime, policy: Policy) -> None:
        self.snapshot = snapshot
        # On the API server's clock.
        self.now = now
        self.policy = policy.knowing(snapshot.labels_of_namespace)
        self.cluster = Ref("Cluster", "", snapshot.cluster or "cluster")
        # The open findings as the poll before left them.
        self.earlier = snapshot.findings
        self.found = FoundSoFar()
        self.not_checked: list[str] = []
        self.remembered: dict[object, Any] = {}

    def thresholds(self, of: type[L], namespace: str = "") -> L:
        key = (of, namespace if self.policy.namespaces and self.policy.entries_for(namespace) else "")
        if key not in self.remembered:
            self.remembered[key] = of.configured(self.policy.thresholds(of.rule, namespace))
        thresholds: L = self.remembered[key]
        return thresholds

    def close(self) -> None:
        """Much of what it remembers refers back to it, and would wait long for the garbage collector."""
        self.remembered.clear()
        # `found` lives on as the next poll's `earlier`.
        self.found.awake.clear()
        self.found.explainers.clear()

    def cannot_check(self, what: str) -> None:
        """Every reader is shown it, so it names no object in a namespace."""
        if what not in self.not_checked:
            self.not_checked.append(what)


def once_per_poll(work_out: Callable[[Context], T]) -> Callable[[Context], T]:
    @wraps(work_out)
    def remembered(context: Context) -> T:
        results: dict[object, T] = context.remembered
        if work_out not in results:
            results[work_out] = work_out(context)
        return results[work_out]

    return remembered
