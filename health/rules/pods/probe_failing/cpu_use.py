"""Whether a container uses all the CPU that it may."""

from datetime import timedelta

from health.engine.context import Context
from health.objects.autoscaler import TROUBLED_AUTOSCALERS_BY_TARGET
from health.objects.container import Container
from health.objects.pod import Pod
from health.util.quantity import amounts_of

_FRESH = timedelta(minutes=5)


def share_of_cpu_limit(pod: Pod, container: Container, context: Context) -> float | None:
    """None if it has no limit, or its use is not known."""
    limit = amounts_of(container.resources.limits).get("cpu")
    if not limit:
        return None
    used = _measured(pod, container, context)
    used = _average(pod, container, context) if used is None else used
    return None if used is None else used / limit


def _measured(pod: Pod, container: Container, context: Context) -> int | None:
    readings = context.snapshot.readings.get(pod.node)
    usage = readings.usage if readings else None
    if usage is None or (usage.at and context.now - usage.at > _FRESH):
        return None
    if _is_alone(pod) and pod.key in usage.pods:
        return usage.pods[pod.key].cpu_millicores
    return usage.container_cpu.get(f"{pod.key}/{container.name}")


def _average(pod: Pod, container: Container, context: Context) -> int | None:
    """Over its replicas, as an autoscaler at its maximum reports it."""
    owner = context.snapshot.top_owner(pod)
    for scaler in context.snapshot.indexed(TROUBLED_AUTOSCALERS_BY_TARGET).get(owner, {}).values() if owner else ():
        for source in (each.source for each in scaler.status.current_metrics):
            is_its_own = source.container == container.name or (not source.container and _is_alone(pod))
            if source.name == "cpu" and is_its_own and (value := source.measured.average_value) is not None:
                return amounts_of({"cpu": value}).get("cpu")
    return None


def _is_alone(pod: Pod) -> bool:
    return len(pod.spec.containers) == 1 and all(each.restart_policy != "Always" for each in pod.spec.init_containers)
