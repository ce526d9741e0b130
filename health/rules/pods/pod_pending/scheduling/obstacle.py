"""What keeps a pod from being scheduled, and the words that its explanations share."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from health.objects.meta import LabelSelector, Requirement
from health.objects.node import Node
from health.objects.placement import NodeSelectorTerm
from health.text.words import some_of

DETAILS = {
    "cordoned": "A node that would take it is cordoned.",
    "taint": "The nodes that would take it have a taint that it doesn't tolerate.",
    "node-selector": "No node has the labels in its `nodeSelector`.",
    "node-affinity": "No node meets its required node affinity.",
    "pod-affinity": "It must run beside pods that don't exist, or that are where it can't go.",
    "anti-affinity": "Every place left holds a pod that it must avoid, or that must avoid it.",
    "spread": "Every place left would break its topology spread constraint.",
    "cpu": "It requests more CPU than is left, or than any node has.",
    "memory": "It requests more memory than is left, or than any node has.",
    "other-resource": "The same for a device, disk space, pod slots or volume attachments.",
    "host-port": "Its host port is taken on every node left.",
    "volume-zone": "Its volume is tied to a zone or node where it can't run.",
    "claim": "Its volume claim is missing, unbound, or in use by another pod.",
    "scheduling-group": "It is scheduled only together with its group, and the scheduler has given no answer.",
}


class Obstacle(NamedTuple):
    detail: str | None
    why: str
    steps: Sequence[str]
    evidence: Sequence[str] = ()
    # It won't clear until someone acts, or an autoscaler adds a node.
    is_lasting: bool = False


def requirement_text(requirement: Requirement) -> str:
    key, values = requirement.key, " or ".join(requirement.values[:4]) + (" …" if requirement.values[4:] else "")
    wordings = {
        "In": f"{key}={values}",
        "NotIn": f"{key} other than {values}",
        "Exists": key,
        "DoesNotExist": f"no {key}",
        "Gt": f"{key} above {values}",
        "Lt": f"{key} below {values}",
    }
    return wordings.get(requirement.operator, f"{key} {requirement.operator} {values}")


def as_requirements(labels: dict[str, str]) -> list[Requirement]:
    return [Requirement(key, "In", (value,)) for key, value in sorted(labels.items())]


def all_of(requirements: Iterable[Requirement]) -> str:
    return " and ".join(map(requirement_text, requirements))


def terms_text(terms: Sequence[NodeSelectorTerm]) -> str:
    return ", or ".join(all_of((*term.match_expressions, *term.match_fields)) for term in terms[:2])


def selector_text(selector: LabelSelector | None) -> str:
    if selector is None:
        return "no selector"
    return all_of((*as_requirements(selector.match_labels), *selector.match_expressions)) or "any label"


def names_of(nodes: Collection[Node], most: int = 3) -> str:
    return some_of((node.name for node in nodes), most)


def its_nodes(nodes: Sequence[Node]) -> str:
    if len(nodes) == 1:
        return f"{nodes[0].name}, the only node that it could use"
    return f"{'both' if len(nodes) == 2 else f'all {len(nodes):,}'} nodes that it could use"
