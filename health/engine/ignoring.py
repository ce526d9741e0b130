"""The annotation `kubevitals/ignore`."""

from health.engine.lineage import with_owners
from health.findings import Finding
from health.objects.index import BY_IGNORED_RULES
from health.state.snapshot import Snapshot


def is_ignored(finding: Finding, snapshot: Snapshot) -> bool:
    """By an annotation on its object, that object's owners or its Namespace."""
    return bool(snapshot.indexed(BY_IGNORED_RULES)) and any(
        not {finding.rule, "*"}.isdisjoint(ignored.replace(",", " ").split())
        for obj in with_owners(finding.ref, finding.workload, snapshot)
        if (ignored := obj.metadata.annotations.ignored_rules)
    )
