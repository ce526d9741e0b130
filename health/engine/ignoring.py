"""The annotation `kubevitals/ignore`."""

from collections.abc import Iterator

from health.findings import Finding
from health.objects.index import BY_IGNORED_RULES
from health.objects.meta import KubeObject, Ref
from health.state.snapshot import Snapshot


def is_ignored(finding: Finding, snapshot: Snapshot) -> bool:
    """By an annotation on its object, that object's owners or its Namespace."""
    return bool(snapshot.indexed(BY_IGNORED_RULES)) and any(
        not {finding.rule, "*"}.isdisjoint(ignored.replace(",", " ").split())
        for obj in _with_owners(finding, snapshot)
        if (ignored := obj.metadata.annotations.ignored_rules)
    )


def _with_owners(finding: Finding, snapshot: Snapshot) -> Iterator[KubeObject]:
    """The workload is asked for apart, as a link on the way to it may be gone, or of a kind that we don't read."""
    if namespace := snapshot.get(Ref("Namespace", "", finding.namespace)):
        yield namespace
    seen = set()
    for start in (finding.ref, Ref(finding.workload_kind, finding.namespace, finding.workload_name)):
        obj = snapshot.get(start) or snapshot.custom_owner(start)
        while obj and obj.ref not in seen:
            seen.add(obj.ref)
            yield obj
            # A mirror pod names its Node as its owner, but what is said of a node is not meant for its pods.
            owner = obj.controller if obj.controller and obj.controller.kind != "Node" else None
            obj = (snapshot.get(owner) or snapshot.custom_controller(obj)) if owner else None
