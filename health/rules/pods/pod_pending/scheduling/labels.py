"""Which label no node has, for a node selector, a node affinity or a volume."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from health.engine.commands import kubectl
from health.engine.context import Context
from health.objects.meta import Ref, Requirement
from health.objects.node import Node
from health.objects.pod import Pod
from health.rules.pods.pod_pending.scheduling.obstacle import (
    Obstacle,
    all_of,
    as_requirements,
    claim_of,
    requirement_text,
    terms_text,
)
from health.text.parts import NOTHING, Text
from health.text.saying import joined, listed, quote, quoting, say, with_aside
from health.text.words import count_of, some_of
from health.whatif.needs import NAME_FIELD, Needs, meets, required_node_terms
from health.whatif.volume_ties import VolumeTie

# Comparing names is slow, and a label such as the hostname has a value for each node.
_MOST_COMPARED = 200


def unmet_labels(pod: Pod, nodes: Sequence[Node], context: Context) -> Obstacle:
    """For a pod whose node selector and affinity none of these nodes meets."""
    selector = as_requirements(pod.spec.node_selector)
    if not any(_has_all(selector, node) for node in nodes):
        return _unmet("node-selector", "node selector", selector, pod, nodes, context)
    options = [[*term.match_expressions, *term.match_fields] for term in required_node_terms(pod)]
    nearest = min(options, key=lambda asked: len(_met_by_none(asked, nodes)))
    if not nearest:
        why = say("its node affinity has an empty term, which no node meets")
        step = say("Add an expression to the term, or remove the affinity from its pod template.")
        return Obstacle("node-affinity", why, (step,), is_lasting=True)
    is_met_alone = any(_has_all(nearest, node) for node in nodes)
    what = "node affinity with its selector" if is_met_alone else "node affinity"
    return _unmet("node-affinity", what, [*nearest, *selector] if is_met_alone else nearest, pod, nodes, context)


def _unmet(
    detail: str, what: str, asked: list[Requirement], pod: Pod, nodes: Sequence[Node], context: Context
) -> Obstacle:
    lacking = _met_by_none(asked, nodes)
    labels = quote(pod, all_of(lacking or asked))
    if not lacking:
        why = say("its {what} asks for {labels}, and no node has them all", what=what, labels=labels)
        step = say("Drop one of them from the {what} in its pod template, or add a node that has them all.", what=what)
        return Obstacle(detail, why, (step,), tuple(_holders(each, pod, nodes) for each in asked), is_lasting=True)
    first = lacking[0]
    if first.key == NAME_FIELD:
        why = say("its {what} names node {it}, which does not exist", what=what, it=quote(pod, some_of(first.values)))
        step = say("Bring that node back, or delete the pod and take the node's name out of its pod template.")
        return Obstacle(detail, why, (step,), is_lasting=True)
    near = _near_miss(first, nodes)
    why = say("no node has {labels}, which its {what} asks for", labels=labels, what=what)
    correct = say("Correct the {what} in its pod template", what=what)
    correct += say(": {near}." if near else ", or remove it.", near=near)
    if first.operator == "In" and first.values and not first.key.startswith(("kubernetes.io/", "topology.")):
        step = say("If it is right, add such a node, or label one that suits:")
        run = kubectl(context, "label", "node", "NODE", f"{first.key}={first.values[0]}", "--overwrite")
    else:
        step = say("If it is right, add such a node. See what there is:")
        run = kubectl(context, "get", "nodes", "-L", first.key)
    return Obstacle(detail, with_aside(why, near), (correct, step, quoting(pod, run)), is_lasting=True)


def volume_elsewhere(needs: Needs, usable: Sequence[Node], context: Context) -> Obstacle:
    """`usable` are the nodes that the pod's own selector and affinity allow."""
    everywhere, claims = list(context.snapshot.nodes.values()), {t: claim_of(needs.pod, t.claim) for t in needs.ties}
    places = tuple(
        say("{pv:Volume} of {pvc:claim name} needs a node with {it}.", pv=_volume(tie), pvc=claim, it=_place(tie, 2))
        for tie, claim in claims.items()
    )
    tie = next((tie for tie in needs.ties if not any(meets(tie.terms, node) for node in usable)), None)
    if tie is None:
        names = listed(claims.values(), named="name")
        why = say("the volumes of its claims {names} are in different zones or nodes", names=names)
        step = say("Copy one's data to a new volume beside the other. A WaitForFirstConsumer class prevents this.")
        return Obstacle("volume-zone", why, (step,), places, is_lasting=True)
    why = say("the volume of {claim:claim name} is tied to {place}, ", claim=claims[tie], place=_place(tie))
    if beside := listed([node for node in everywhere if meets(tie.terms, node)], 3):
        why += say("where its node selector or affinity allows no node")
        step = say("Let it run on {it} by changing its selector or affinity, or add a suitable node there.", it=beside)
    else:
        asked = _met_by_none(tie.terms[0].match_expressions, everywhere)
        why += with_aside(say("which no node has"), _near_miss(asked[0], everywhere) if asked else NOTHING)
        step = say("Add or bring back a node with {place}.", place=_place(tie))
    move = say("Or restore its data to a new volume elsewhere. Don't just delete the claim: that may delete the data.")
    zones, on = quote(usable[0], some_of({node.zone for node in usable} - {""})), listed(usable, 3)
    where = say("It may run on {on}, in zone {zones}." if zones else "It may run on {on}.", on=on, zones=zones)
    return Obstacle("volume-zone", why, (step, move), (*places, where), is_lasting=True)


def _volume(tie: VolumeTie) -> Ref:
    return Ref("PersistentVolume", "", tie.volume)


def _place(tie: VolumeTie, most: int = 1) -> Text:
    return quote(_volume(tie), terms_text(tie.terms[:most]))


def _has(requirement: Requirement, node: Node) -> bool:
    return requirement.matches({NAME_FIELD: node.name} if requirement.key == NAME_FIELD else node.metadata.labels)


def _has_all(asked: Sequence[Requirement], node: Node) -> bool:
    return all(_has(requirement, node) for requirement in asked)


def _met_by_none(asked: Sequence[Requirement], nodes: Sequence[Node]) -> list[Requirement]:
    return [requirement for requirement in asked if not any(_has(requirement, node) for node in nodes)]


def _holders(requirement: Requirement, pod: Pod, nodes: Sequence[Node]) -> Text:
    holders, label = [node for node in nodes if _has(requirement, node)], quote(pod, requirement_text(requirement))
    return say("{label}: {n} ({names}).", label=label, n=count_of(len(holders), "node"), names=listed(holders, 3))


def _near_miss(asked: Requirement, nodes: Sequence[Node]) -> Text:
    """What nodes have instead: other values of the label, or a label with a similar name."""
    key, wanted = asked.key, asked.values[0] if asked.values else ""
    if not any(key in node.metadata.labels for node in nodes):
        key = similar_label(key, nodes)
    counts = Counter(node.metadata.labels[key] for node in nodes if key in node.metadata.labels)
    values = sorted(counts, key=lambda value: (-counts[value], value))[:_MOST_COMPARED]
    shown = get_close_matches(wanted, values, 1, 0.75) or values[:3]
    return say("nodes have {label}", label=quote(nodes[0], f"{key}={' or '.join(shown)}")) if shown else NOTHING


def similar_label(key: str, nodes: Sequence[Node]) -> str:
    """Only the name after the slash is compared: a shared prefix would make all of a vendor's labels look alike."""
    keys = sorted({each for node in nodes for each in node.metadata.labels}, key=lambda each: (-len(each), each))
    by_name = {each.rpartition("/")[2].lower(): each for each in keys}
    close = get_close_matches(key.rpartition("/")[2].lower(), list(by_name)[:_MOST_COMPARED], 1, 0.8)
    return by_name[close[0]] if close else ""


def ties_text(needs: Needs) -> Text:
    """All that holds a pod to some of the nodes."""
    pod = needs.pod
    selector, terms = all_of(as_requirements(pod.spec.node_selector)), required_node_terms(pod)
    parts = [say("its node selector ({it})", it=quote(pod, selector))] if selector else []
    parts += [say("its node affinity ({it})", it=quote(pod, terms_text(terms)))] if terms else []
    for tie in needs.ties:
        parts += [say("the volume of {claim:claim name} ({it})", claim=claim_of(pod, tie.claim), it=_place(tie))]
    return joined(parts, " and ")
