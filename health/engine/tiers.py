"""How much a workload matters: `kubevitals/tier`, as a label or an annotation on it or on its Namespace."""

from enum import StrEnum

from health.engine.lineage import with_owners
from health.objects.meta import Ref
from health.state.snapshot import Snapshot

TIER_KEY = "kubevitals/tier"


class WorkloadTier(StrEnum):
    CRITICAL = "critical"
    STANDARD = "standard"
    LOW = "low"


def declared_tier(subject: Ref, snapshot: Snapshot) -> str:
    """The nearest that is set, as it is written but in lower case. It may be none of the tiers."""
    for obj in with_owners(subject, None, snapshot) if subject.namespace else ():
        if tier := obj.metadata.annotations.tier or obj.metadata.labels.get(TIER_KEY):
            return tier.strip().lower()
    return ""
