"""Cordons and taints that keep a pod out."""

from collections import defaultdict
from collections.abc import Sequence

from health.engine.commands import kubectl
from health.engine.context import Context
from health.nodes.lifecycle import REMOVAL_TAINTS
from health.objects.meta import Requirement
from health.objects.node import CORDON_TAINT, Node
from health.objects.placement import Taint
from health.objects.pod import Pod
from health.pods.displacement import TAINTS_OF_TROUBLE
from health.rules.pods.pod_pending.scheduling.obstacle import Obstacle, its_nodes, names_of, requirement_text
from health.whatif.needs import untolerated

CONTROL_PLANE_ROLES = ("control-plane", "controlplane", "master", "etcd")
# Agents put such a taint on a new node, and lift it once they run.
_START_UP_WORDS = ("not-ready", "notready", "uninitialized", "unregistered", "startup")


def is_control_plane(node: Node) -> bool:
    labels = node.metadata.labels
    keys = {*labels, *(taint.key for taint in node.spec.taints)}
    has_role = any(f"node-role.kubernetes.io/{role}" in keys for role in CONTROL_PLANE_ROLES)
    return has_role or labels.get("kubernetes.io/role") == "master"


def is_passing(taint: Taint) -> bool:
    """Whether it shows a state of the node, and not what the node is meant for."""
    key = taint.key
    return key.startswith(TAINTS_OF_TROUBLE) or key in REMOVAL_TAINTS or any(w in key.lower() for w in _START_UP_WORDS)


def barring_taints(pod: Pod, node: Node, *, passing: bool) -> list[Taint]:
    taints = untolerated(pod, node) if node.spec.taints else []
    return [taint for taint in taints if taint.key != CORDON_TAINT and is_passing(taint) == passing]


def cordoned(nodes: Sequence[Node], context: Context, otherwise: Obstacle | None = None) -> Obstacle:
    """`otherwise` is what keeps the pod off the nodes that are not cordoned."""
    steps = ["Find out why it was cordoned. If that work is over:"]
    steps += [kubectl(context, "uncordon", *sorted(node.name for node in nodes)[:5])]
    if otherwise:
        why = f"{names_of(nodes, 2)} would take it but {'is' if len(nodes) == 1 else 'are'} cordoned"
        evidence = [f"Without the cordoned nodes, {otherwise.why}.", *otherwise.evidence]
        return Obstacle("cordoned", why, [*steps, "If it must stay cordoned:", *otherwise.steps], evidence)
    why = (
        f"{its_nodes(nodes)}, is cordoned"
        if len(nodes) == 1
        else f"{its_nodes(nodes)} are cordoned ({names_of(nodes)})"
    )
    # A rolling reboot or upgrade never takes all of several nodes at once.
    return Obstacle("cordoned", why, steps, is_lasting=len(nodes) > 1)


def tainted(pod: Pod, nodes: Sequence[Node], context: Context, *, passing: bool) -> Obstacle:
    holders: defaultdict[str, list[Node]] = defaultdict(list)
    taints: dict[str, Taint] = {}
    for node in sorted(nodes, key=lambda node: node.name):
        for each in barring_taints(pod, node, passing=passing):
            holders[str(each)].append(node)
            taints[str(each)] = each
    ranked = sorted(holders, key=lambda text: (-len(holders[text]), not text.endswith("NoSchedule"), text))
    taint, first = taints[ranked[0]], holders[ranked[0]][0]
    if len(holders[ranked[0]]) == len(nodes):
        why = f"it doesn't tolerate taint {taint} on {its_nodes(nodes)}"
    else:
        why = f"{its_nodes(nodes)} have a taint that it doesn't tolerate, such as {' and '.join(ranked[:2])}"
    evidence = [f"Taint {text} is on {names_of(holders[text])}." for text in ranked[:4]]
    if passing:
        step = f"The taint shows a state of the node, so don't tolerate it. Mend {first.name}, or add a node:"
        return Obstacle("taint", why, [step, kubectl(context, "describe", "node", first.name)], evidence)
    steps = [f"If it belongs there, add this toleration to its pod template: {_toleration_for(taint)}"]
    if is_control_plane(first):
        steps.insert(0, f"{first.name} is a control plane node. Add a worker that suits the pod.")
    else:
        steps += ["If the taint is a leftover, remove it:"]
        steps += [kubectl(context, "taint", "node", first.name, f"{taint.key}:{taint.effect}-")]
    return Obstacle("taint", why, steps, [*evidence, *_near_toleration(taint, pod)], is_lasting=True)


def _toleration_for(taint: Taint) -> str:
    value = f'value: "{taint.value}"' if taint.value else "operator: Exists"
    return f"{{key: {taint.key}, {value}, effect: {taint.effect}}}"


def _near_toleration(taint: Taint, pod: Pod) -> list[str]:
    for each in pod.spec.tolerations:
        if each.key == taint.key:
            part = "effect" if each.effect and each.effect != taint.effect else "value"
            if part == "value" and each.operator in ("Gt", "Lt"):
                return [f"It tolerates only {requirement_text(Requirement(each.key, each.operator, (each.value,)))}."]
            return [f"It tolerates {Taint(each.key, each.value, each.effect or taint.effect)}, with another {part}."]
    return []
