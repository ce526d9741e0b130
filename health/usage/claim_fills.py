"""How full the volume claims are, by the kubelets that have them mounted."""

from collections.abc import Mapping
from datetime import timedelta

from health.engine.context import Context, once_per_poll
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
