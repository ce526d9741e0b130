"""The objects whose annotations speak for a finding."""

from collections.abc import Iterator

from health.objects.meta import KubeObject, Ref
from health.state.snapshot import Snapshot


def with_owners(subject: Ref, workload: Ref | None, snapshot: Snapshot) -> Iterator[KubeObject]:
    """Nearest first, and its Namespace last.

    The workload is asked for apart, as a link on the way to it may be gone, or of a kind that we don't read.
    """
    seen = set()
    for start in filter(None, (subject, workload)):
        obj = snapshot.get(start) or snapshot.custom_owner(start)
        while obj and obj.ref not in seen:
            seen.add(obj.ref)
            yield obj
            # A mirror pod names its Node as its owner, but what is said of a node is not meant for its pods.
            owner = obj.controller if obj.controller and obj.controller.kind != "Node" else None
            obj = (snapshot.get(owner) or snapshot.custom_controller(obj)) if owner else None
    if namespace := snapshot.get(Ref("Namespace", "", subject.namespace)):
        yield namespace
