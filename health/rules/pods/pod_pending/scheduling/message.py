"""What the scheduler's own message says, for when the objects can't tell. Its wording varies with the version."""

import re
from functools import lru_cache
from typing import NamedTuple

from health.engine.commands import kubectl
from health.engine.context import Context
from health.objects.pod import Pod
from health.rules.pods.pod_pending.scheduling.closed_nodes import CONTROL_PLANE_ROLES
from health.rules.pods.pod_pending.scheduling.obstacle import (
    Obstacle,
    all_of,
    as_requirements,
    selector_text,
    terms_text,
)
from health.rules.pods.pod_pending.scheduling.room import detail_of
from health.text.words import some_of
from health.util.quantity import format_amount
from health.whatif.needs import hard_spreads, port_bindings, requests_in_spec, required_node_terms

# The scheduler reports the first check that each node fails. The number is how late that check comes, so the nodes
# with the highest came nearest to taking the pod. The first pattern that matches a reason counts.
_WORDINGS = (
    (
        9,
        "claim",
        r"persistentvolumeclaim|persistent volumes to bind|pvc\(s\)|free storage|ephemeral volume|VolumeBinding",
    ),
    (5, "volume-zone", r"volume node affinity|PersistentVolume's node affinity|volume ?zone|VolumeNodeAffinity"),
    (4, "attachments", r"max ?volume ?count"),
    (4, "claim", r"no available disk|NoDiskConflict"),
    (6, "spread", r"topology spread"),
    (7, "anti-affinity", r"(?<!/)anti-affinity"),
    (7, "pod-affinity", r"pod affinity rules"),
    (7, "either-affinity", r"pod affinity/anti-affinity|MatchInterPodAffinity"),
    (3, "resource", r"Insufficient \S+|Too many pods"),
    (3, "devices", r"cannot allocate all claims|resourceclaim"),
    (2, "host-port", r"free ports|PodFitsHostPorts"),
    (1, "labels", r"node selector|node affinity|NodeAffinity|MatchNodeSelector"),
    (1, "cordoned", r"were unschedulable|NodeUnschedulable|node\.kubernetes\.io/unschedulable"),
    (0, "taint", rf"taint \{{node-role\.kubernetes\.io/({'|'.join(CONTROL_PLANE_ROLES)})"),
    # A taint that is not named may well be the control plane's.
    (0, "taint", r"taint\(s\)|had taints"),
    (1, "taint", r"taint|were not ready|had \w+ pressure"),
)
_PATTERNS = [(lateness, kind, re.compile(pattern, re.IGNORECASE)) for lateness, kind, pattern in _WORDINGS]
# What follows these is about a second attempt, not about the nodes. A bare "not found" is such a remark too.
_AFTERTHOUGHT = re.compile(r"[.,]? *(?:preemption:|no new claims to deallocate|still not schedulable)|\. not found")
_NEXT_REASON = re.compile(r", (?=\d+ )|(?<=\)), ")
_NODE_COUNT = re.compile(r"\d+/(\d+) nodes are (?:un)?available")
_TAINT = re.compile(r"\{([^:}]+): ?([^}]*)\}")


class Reason(NamedTuple):
    lateness: int
    nodes: int
    # Where the scheduler has a tie, labels are likelier than a taint to be what the pod's owner got wrong.
    precedence: int
    detail: str
    kind: str
    text: str


def verdict_in(message: str) -> str:
    """The message without its opening and its remarks on preemption."""
    return _AFTERTHOUGHT.split(message, 1)[0].rpartition("available: ")[2].strip(" .")


def nodes_counted(message: str) -> int | None:
    counted = _NODE_COUNT.search(message)
    return int(counted[1]) if counted else None


def reasons_in(message: str, pod: Pod) -> list[Reason]:
    """The most telling first."""
    reasons = [Reason(*rank, _detail(kind, text, pod), kind, text) for rank, kind, text in _worded_in(message)]
    return sorted(reasons, reverse=True)


@lru_cache(maxsize=1024)
def _worded_in(message: str) -> list[tuple[tuple[int, int, int], str, str]]:
    found = []
    for text in _NEXT_REASON.split(verdict_in(message)):
        for place, (lateness, kind, pattern) in enumerate(_PATTERNS):
            if pattern.search(text):
                count = re.match(r"\d{1,9}(?= )", text)
                found.append(((lateness, int(count[0]) if count else 1, -place), kind, text))
                break
    return found


def _detail(kind: str, text: str, pod: Pod) -> str:
    if kind == "labels":
        return "node-affinity" if required_node_terms(pod) and not pod.spec.node_selector else "node-selector"
    if kind == "either-affinity":
        return "pod-affinity" if pod.affinity_terms and not pod.anti_affinity_terms else "anti-affinity"
    return detail_of(_resource_in(text)) if kind in ("resource", "attachments", "devices") else kind


def _resource_in(text: str) -> str:
    named = re.search(r"Insufficient (\S+)", text)
    return named[1] if named else "pods"


def obstacle_in(reasons: list[Reason], pod: Pod, context: Context) -> Obstacle:
    """The scheduler's most telling reason, with what the pod asks for."""
    reason = reasons[0]
    asks, steps = _asks_and_steps(reason, pod, context)
    if reason.kind == "labels" and any(each.kind == "taint" and not _TAINT.search(each.text) for each in reasons):
        # The scheduler never gets to the labels of a tainted node.
        steps += ["If a node has those labels, a taint keeps the pod off it:", _list_taints(context)]
    return Obstacle(reason.detail, f"{reason.text} ({asks})" if asks else reason.text, steps)


def _list_taints(context: Context) -> str:
    return kubectl(context, "get", "nodes", "-o", "custom-columns=NAME:.metadata.name,TAINTS:.spec.taints")


def _asks_and_steps(reason: Reason, pod: Pod, context: Context) -> tuple[str, list[str]]:
    claims = kubectl(context, "describe", "persistentvolumeclaim", *pod.claim_names, namespace=pod.namespace)
    its_claims = f"claim {some_of(pod.claim_names, 3)}" if pod.claim_names else ""
    match reason.kind, reason.detail:
        case "claim", _ if "ReadWriteOncePod" in reason.text or "disk" in reason.text.lower():
            return its_claims, [
                "Another pod has the volume to itself. Stop that pod, or give this one its own:",
                claims,
            ]
        case "claim", _ if "not found" in reason.text or "being deleted" in reason.text:
            step = "More nodes won't help. Create the claim anew, or correct claimName in its pod template. There are:"
            return "", [step, kubectl(context, "get", "persistentvolumeclaims", namespace=pod.namespace)]
        case "claim", _:
            step = "It waits for a volume claim, so more nodes won't help. See why the claim is not bound:"
            return its_claims, [step, claims]
        case "volume-zone", _:
            step = "Its volume is tied to one zone or node. Give it a usable node there. The claim names the volume:"
            return its_claims, [step, claims]
        case "attachments", _:
            return its_claims, ["The nodes have as many disks attached as they can take. Add a node, or a larger one."]
        case "devices", _:
            step = "No node has the devices that it claims free. Check its claims and the device driver:"
            return "", [step, kubectl(context, "get", "resourceclaims", namespace=pod.namespace)]
        case "resource", _:
            name = _resource_in(reason.text)
            if not (amount := requests_in_spec(pod).requests.get(name)):
                return "", ["Add or free a node: remove pods that are not needed."]
            step = f"Lower its {name} request, free some on a node, or add a node that has enough."
            return f"it requests {format_amount(name, amount)} {name}", [step]
        case "host-port", _:
            step = "Remove the hostPort from its pod template, use another port, or stop the pod that holds it."
            return f"host port {some_of(map(str, port_bindings(pod)), 3)}", [step]
        case "labels", _:
            asked = [all_of(as_requirements(pod.spec.node_selector)), terms_text(required_node_terms(pod))]
            step = "Correct the node selector or affinity in its pod template, or label a node. See what nodes have:"
            wanted = " and ".join(filter(None, asked))
            return wanted and f"it asks for {wanted}", [step, kubectl(context, "get", "nodes", "--show-labels")]
        case "cordoned", _:
            return "", [
                "Nodes are cordoned. Uncordon those whose maintenance is over:",
                kubectl(context, "get", "nodes"),
            ]
        case "taint", _ if named := _TAINT.search(reason.text):
            step = f"Remove taint {named[1]} or its cause, or tolerate it in the pod template:"
            return "", [step, _list_taints(context)]
        case "taint", _:
            step = (
                "See which taint is on the nodes that the pod is meant for, and remove or tolerate it. Don't tolerate "
                "a control plane's, or one that shows a node's state:"
            )
            return "", [step, _list_taints(context)]
        case "spread", _:
            keys = some_of({rule.topology_key for rule in hard_spreads(pod)})
            step = "Add a node with that label where it has the fewest pods, or set whenUnsatisfiable: ScheduleAnyway."
            return keys and f"by {keys}", [step]
    is_for = reason.detail == "pod-affinity"
    terms = pod.affinity_terms if is_for else pod.anti_affinity_terms
    wanted = "; ".join(f"{selector_text(term.label_selector)} by {term.topology_key}" for term in terms[:2])
    step = (
        "Start the pod that it must run beside"
        if is_for
        else "Add a node or zone without the pods that it conflicts with"
    )
    return wanted, [f"{step}, or make the rule preferred instead of required."]
