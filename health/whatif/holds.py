"""The annotations by which a pod or a node asks autoscalers to leave it alone. `kubectl drain` heeds none of them."""

from collections.abc import Iterator, Sequence

from health.objects.meta import KubeObject
from health.text.words import some_of


def notes_on_holds(objects: Sequence[KubeObject]) -> Iterator[str]:
    # Its value may also be a duration.
    if names := [each.key for each in objects if each.metadata.annotations.do_not_disrupt not in ("", "false")]:
        yield _note("karpenter.sh/do-not-disrupt", names, "Karpenter leaves the node alone, or waits")
    if names := [each.key for each in objects if each.metadata.annotations.safe_to_evict == "false"]:
        mark = 'cluster-autoscaler.kubernetes.io/safe-to-evict: "false"'
        yield _note(mark, names, "the cluster autoscaler won't remove the node")


def _note(annotation: str, names: list[str], effect: str) -> str:
    return f"{annotation} is set on {some_of(names, 3)}, so {effect}. kubectl drain does not heed it."
