"""How full the volume claims are, by the kubelets that have them mounted."""

from collections.abc import Mapping
from datetime import timedelta

from health.engine.context import Context, once_per_poll
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.pods.claims import claim_names_by_volume
from health.usage.readings import Fill

# The largest clusters are read every 25 minutes.
_STALE = timedelta(hours=1)


@once_per_poll
def claim_fills(context: Context) -> Mapping[str, Fill]:
    """By the claim's `namespace/name`. Of a claim that several nodes have mounted, the latest reading."""
    usages = [each.usage for each in context.snapshot.readings.values() if each.usage and each.usage.claims]
    fills: dict[str, Fill] = {}
    for usage in sorted(usages, key=lambda usage: usage.at or context.now):
        if usage.at is None or context.now - usage.at <= _STALE:
            fills |= usage.claims
    return fills


def pods_mounting(claim: Ref, context: Context) -> list[Pod]:
    """On the nodes whose kubelets report it."""
    snapshot = context.snapshot
    nodes = [name for name, each in snapshot.readings.items() if each.usage and claim.key in each.usage.claims]
    near = (pod for name in nodes for pod in snapshot.pods_on(name) if pod.namespace == claim.namespace)
    return [pod for pod in near if not pod.is_finished and claim.name in claim_names_by_volume(pod).values()]


def workload_mounting(claim: Ref, context: Context) -> Ref | None:
    """If there is just one. A claim's forecast and its being full are one incident if both give this."""
    owners = {context.snapshot.top_owner(pod) for pod in pods_mounting(claim, context)}
    return owners.pop() if len(owners) == 1 else None
