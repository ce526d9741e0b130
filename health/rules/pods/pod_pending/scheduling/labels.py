"""Which label no node has, for a node selector, a node affinity or a volume."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from health.engine.commands import kubectl
from health.engine.context import Context
from health.objects.meta import Requirement
from health.objects.node import Node
from health.objects.pod import Pod
from health.rules.pods.pod_pending.scheduling.obstacle import (
    Obstacle,
    all_of,
    as_requirements,
    names_of,
    requirement_text,
    terms_text,
)
from health.text.words import count_of, some_of
from health.whatif.needs import NAME_FIELD, Needs, meets, required_node_terms
from health.whatif.volume_ties import VolumeTie

# Comparing names is slow, and a label such as the hostname has a value for each node.
_MOST_COMPARED = 200


def unmet_labels(pod: Pod, nodes: Sequence[Node], context: Context) -> Obstacle:
    """For a pod whose node selector and affinity none of these nodes meets."""
    selector = as_requirements(pod.spec.node_selector)
    if not any(_has_all(selector, node) for node in nodes):
        return _unmet("node-selector", "node selector", selector, nodes, context)
    options = [[*term.match_expressions, *term.match_fields] for term in required_node_terms(pod)]
    nearest = min(options, key=lambda asked: len(_met_by_none(asked, nodes)))
    if not nearest:
        step = "Add an expression to the term, or remove the affinity from its pod template."
        return Obstacle("node-affinity", "its node affinity has an empty term, which no node meets", [step], (), True)
    is_met_alone = any(_has_all(nearest, node) for node in nodes)
    what = "node affinity with its selector" if is_met_alone else "node affinity"
    return _unmet("node-affinity", what, [*nearest, *selector] if is_met_alone else nearest, nodes, context)


def _unmet(detail: str, what: str, asked: list[Requirement], nodes: Sequence[Node], context: Context) -> Obstacle:
    lacking = _met_by_none(asked, nodes)
    if not lacking:
        counts = [f"{requirement_text(each)}: {_holders(each, nodes)}." for each in asked]
        step = f"Drop one of them from the {what} in its pod template, or add a node that has them all."
        return Obstacle(detail, f"its {what} asks for {all_of(asked)}, and no node has them all", [step], counts, True)
    first = lacking[0]
    if first.key == NAME_FIELD:
        step = "Bring that node back, or delete the pod and take the node's name out of its pod template."
        return Obstacle(
            detail, f"its {what} names node {some_of(first.values)}, which does not exist", [step], (), True
        )
    near = _near_miss(first, nodes)
    why = f"no node has {all_of(lacking)}, which its {what} asks for" + (f" (nodes have {near})" if near else "")
    steps = [f"Correct the {what} in its pod template" + (f": nodes have {near}." if near else ", or remove it.")]
    if first.operator == "In" and first.values and not first.key.startswith(("kubernetes.io/", "topology.")):
        label = f"{first.key}={first.values[0]}"
        steps += ["If it is right, add such a node, or label one that suits:"]
        steps += [kubectl(context, "label", "node", "NODE", label, "--overwrite")]
    else:
        steps += [
            "If it is right, add such a node. See what there is:",
            kubectl(context, "get", "nodes", "-L", first.key),
        ]
    return Obstacle(detail, why, steps, (), True)


def volume_elsewhere(ties: Sequence[VolumeTie], usable: Sequence[Node], context: Context) -> Obstacle:
    """`usable` are the nodes that the pod's own selector and affinity allow."""
    everywhere = list(context.snapshot.nodes.values())
    places = [f"Volume {tie.volume} of claim {tie.claim} needs a node with {terms_text(tie.terms)}." for tie in ties]
    tie = next((tie for tie in ties if not any(meets(tie.terms, node) for node in usable)), None)
    if tie is None:
        why = f"the volumes of its claims {some_of(tie.claim for tie in ties)} are in different zones or nodes"
        step = "Copy one's data to a new volume beside the other. A WaitForFirstConsumer class prevents this."
        return Obstacle("volume-zone", why, [step], places, True)
    place, beside = terms_text(tie.terms[:1]), [node for node in everywhere if meets(tie.terms, node)]
    why = f"the volume of claim {tie.claim} is tied to {place}, "
    move = "Or restore its data to a new volume elsewhere. Don't just delete the claim: that may delete the data."
    if beside:
        why += "where its node selector or affinity allows no node"
        step = f"Let it run on {names_of(beside)} by changing its selector or affinity, or add a suitable node there."
    else:
        asked = _met_by_none(tie.terms[0].match_expressions, everywhere)
        near = _near_miss(asked[0], everywhere) if asked else ""
        why += "which no node has" + (f" (nodes have {near})" if near else "")
        step = f"Add or bring back a node with {place}."
    zones = {node.zone for node in usable} - {""}
    where = f"It may run on {names_of(usable)}" + (f", in zone {some_of(zones)}." if zones else ".")
    return Obstacle("volume-zone", why, [step, move], [*places, where], True)


def _has(requirement: Requirement, node: Node) -> bool:
    return requirement.matches({NAME_FIELD: node.name} if requirement.key == NAME_FIELD else node.metadata.labels)


def _has_all(asked: Sequence[Requirement], node: Node) -> bool:
    return all(_has(requirement, node) for requirement in asked)


def _met_by_none(asked: Sequence[Requirement], nodes: Sequence[Node]) -> list[Requirement]:
    return [requirement for requirement in asked if not any(_has(requirement, node) for node in nodes)]


def _holders(requirement: Requirement, nodes: Sequence[Node]) -> str:
    holders = [node for node in nodes if _has(requirement, node)]
    return f"{count_of(len(holders), 'node')} ({names_of(holders)})"


def _near_miss(asked: Requirement, nodes: Sequence[Node]) -> str:
    """What nodes have instead: other values of the label, or a label with a similar name."""
    key, wanted = asked.key, asked.values[0] if asked.values else ""
    if not any(key in node.metadata.labels for node in nodes):
        key = similar_label(key, nodes)
    counts = Counter(node.metadata.labels[key] for node in nodes if key in node.metadata.labels)
    values = sorted(counts, key=lambda value: (-counts[value], value))[:_MOST_COMPARED]
    shown = get_close_matches(wanted, values, 1, 0.75) or values[:3]
    return f"{key}={' or '.join(shown)}" if shown else ""


def similar_label(key: str, nodes: Sequence[Node]) -> str:
    """Only the name after the slash is compared: a shared prefix would make all of a vendor's labels look alike."""
    keys = sorted({each for node in nodes for each in node.metadata.labels}, key=lambda each: (-len(each), each))
    by_name = {each.rpartition("/")[2].lower(): each for each in keys}
    close = get_close_matches(key.rpartition("/")[2].lower(), list(by_name)[:_MOST_COMPARED], 1, 0.8)
    return by_name[close[0]] if close else ""


def ties_text(needs: Needs) -> str:
    """All that holds a pod to some of the nodes."""
    selector, terms = as_requirements(needs.pod.spec.node_selector), required_node_terms(needs.pod)
    parts = [
        selector and f"its node selector ({all_of(selector)})",
        terms and f"its node affinity ({terms_text(terms)})",
        *(f"the volume of claim {tie.claim} ({terms_text(tie.terms[:1])})" for tie in needs.ties),
    ]
    return " and ".join(part for part in parts if part)
