"""What keeps a pod from being scheduled, and the words that its explanations share."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from health.engine.rule import Detail
from health.findings import Certainty
from health.objects.meta import LabelSelector, Ref, Requirement
from health.objects.node import Node
from health.objects.placement import NodeSelectorTerm
from health.objects.pod import Pod
from health.text.parts import Text
from health.text.saying import quote, say
from health.util.quantity import format_amount

DETAILS = {
    "cordoned": Detail("pending on a cordoned node", "A node that would take it is cordoned."),
    "taint": Detail(
        "pending on an untolerated taint", "The nodes that would take it have a taint that it doesn't tolerate."
    ),
    "node-selector": Detail("pending on its node selector", "No node has the labels in its `nodeSelector`."),
    "node-affinity": Detail("pending on its node affinity", "No node meets its required node affinity."),
    "pod-affinity": Detail(
        "pending on its pod affinity", "It must run beside pods that don't exist, or that are where it can't go."
    ),
    "anti-affinity": Detail(
        "pending on pod anti-affinity", "Every place left holds a pod that it must avoid, or that must avoid it."
    ),
    "spread": Detail("pending on its topology spread", "Every place left would break its topology spread constraint."),
    "cpu": Detail("pending for lack of CPU", "It requests more CPU than is left, or than any node has."),
    "memory": Detail("pending for lack of memory", "It requests more memory than is left, or than any node has."),
    "other-resource": Detail(
        "pending for lack of a resource",
        "No node has enough left of a device, disk space, pod slots or volume attachments.",
    ),
    "host-port": Detail("pending on a host port", "Its host port is taken on every node left."),
    "volume-zone": Detail(
        "pending on its volume's location", "Its volume is tied to a zone or node where it can't run."
    ),
    "claim": Detail("pending on a volume claim", "Its volume claim is missing, unbound, or in use by another pod."),
    "scheduling-group": Detail(
        "pending in a scheduling group",
        "It is scheduled only together with its group, and the scheduler has given no answer.",
        Certainty.LIKELY,
    ),
}
FREE_THE_PORT = say(
    "Remove the hostPort (or hostNetwork) from its pod template, use another port, or stop the pod that holds it."
)


class Obstacle(Struct, frozen=True, gc=False):
    """Pods of one namespace and shape share it, so it never names its pod."""

    detail: str | None
    why: Text
    steps: tuple[Text, ...]
    evidence: tuple[Text, ...] = ()
    # It won't clear until someone acts, or an autoscaler adds a node.
    is_lasting: bool = False


def requirement_text(requirement: Requirement) -> str:
    """This and the next functions give words to quote from the object that has the requirements."""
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


def claim_of(pod: Pod, name: str) -> Ref:
    return Ref("PersistentVolumeClaim", pod.namespace, name)


def it_requests(pod: Pod, resource: str, amount: int) -> Text:
    return say("it requests {amount} {name}", amount=format_amount(resource, amount), name=quote(pod, resource))


def its_nodes(nodes: Sequence[Node]) -> Text:
    if len(nodes) == 1:
        return say("{node}, the only node that it could use", node=nodes[0])
    return say("both nodes that it could use" if len(nodes) == 2 else "all {n:,} nodes that it could use", n=len(nodes))
