"""The workloads whose pods are meant to keep running."""

from health.engine.context import Context, once_per_poll
from health.objects.workloads import DaemonSet, Deployment, StatefulSet, Workload

LONG_RUNNING: tuple[type[Workload], ...] = (Deployment, StatefulSet, DaemonSet)


@once_per_poll
def long_running(context: Context) -> list[Workload]:
    return [workload for kind in LONG_RUNNING for workload in context.snapshot.all(kind).values()]
