"""The workloads whose pods are meant to keep running."""

from collections.abc import Callable, Iterable

from health.engine.context import Context, once_per_poll
from health.objects.index import Subset
from health.objects.meta import Ref
from health.objects.workloads import DaemonSet, Deployment, StatefulSet, Workload

LONG_RUNNING: tuple[type[Workload], ...] = (Deployment, StatefulSet, DaemonSet)


@once_per_poll
def long_running(context: Context) -> list[Workload]:
    return [workload for kind in LONG_RUNNING for workload in context.snapshot.all(kind).values()]


class LongRunning:
    """Those for which a test holds, without a pass over all. The test must read only the workload."""

    def __init__(self, where: Callable[[Workload], object]) -> None:
        self._subsets = [Subset(kind, where) for kind in LONG_RUNNING]

    def found(self, context: Context, also: Iterable[Ref] = ()) -> list[Workload]:
        snapshot = context.snapshot
        found = {each.ref: each for subset in self._subsets for each in snapshot.indexed(subset).values()}
        found |= {ref: each for ref in sorted(also) if isinstance(each := snapshot.get(ref), LONG_RUNNING)}
        return list(found.values())
