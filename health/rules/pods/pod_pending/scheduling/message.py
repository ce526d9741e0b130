"""A pod's obstacle by the scheduler's own message, for when the objects can't tell."""

from health.engine.commands import kubectl
from health.engine.context import Context
from health.nodes.start_up_taints import leave_it_to, remover_of
from health.objects.placement import Taint
from health.objects.pod import Pod
from health.rules.pods.pod_pending.scheduling.obstacle import (
    FREE_THE_PORT,
    Obstacle,
    all_of,
    as_requirements,
    claim_of,
    it_requests,
    selector_text,
    terms_text,
)
from health.rules.pods.pod_pending.scheduling.room import detail_of, is_device
from health.text.parts import NOTHING, Text
from health.text.saying import joined, listed, our_words, quote, say, with_aside
from health.text.words import some_of
from health.whatif.needs import hard_spreads, port_bindings, requests_in_spec, required_node_terms
from health.wordings.scheduler import Reason, Refusal

_LIST_TAINTS = ("get", "nodes", "-o", "custom-columns=NAME:.metadata.name,TAINTS:.spec.taints")


def detail_for(reason: Reason, pod: Pod) -> str:
    match reason.kind:
        case "labels":
            return "node-affinity" if required_node_terms(pod) and not pod.spec.node_selector else "node-selector"
        case "either-affinity":
            return "pod-affinity" if pod.affinity_terms and not pod.anti_affinity_terms else "anti-affinity"
        case "resource" | "attachments" | "devices":
            return detail_of(reason.name)
        case "claim-in-use" | "claim-missing":
            return "claim"
    return reason.kind


def obstacle_in(refusal: Refusal, pod: Pod, context: Context) -> Obstacle:
    """The scheduler's most telling reason, with what the pod asks for."""
    if not refusal.reasons:
        step = say(
            "The cluster has no node. Add one, or find out why none has registered."
            if refusal.nodes == 0
            else "Scheduler {name} refuses it for a reason of its own. Its log has more than its message.",
            name=quote(pod, pod.spec.scheduler_name),
        )
        return Obstacle(None, quote(pod, refusal.words, 200), (step,))
    reason = refusal.reasons[0]
    if refusal.is_beyond_preemption and reason.kind == "resource" and all(map(_is_about_size, refusal.reasons)):
        return _too_large(refusal, pod)
    asks, *steps = _asks_and_steps(reason, pod, context)
    if reason.kind == "labels" and any(each.kind == "taint" and not each.name for each in refusal.reasons):
        # The scheduler never gets to the labels of a tainted node.
        steps += [say("If a node has those labels, a taint keeps the pod off it:"), kubectl(context, *_LIST_TAINTS)]
    is_lasting = all(each.kind == "labels" for each in refusal.reasons)
    return Obstacle(detail_for(reason, pod), with_aside(quote(pod, reason.words), asks), tuple(steps), (), is_lasting)


def _is_about_size(reason: Reason) -> bool:
    """Or about nodes that are not meant for it. A node has no devices for a while after it joins."""
    if reason.kind == "resource":
        return reason.name != "pods" and not is_device(reason.name)
    return reason.kind == "labels" or (reason.kind == "taint" and not reason.name.startswith("node.kubernetes.io/"))


def _too_large(refusal: Refusal, pod: Pod) -> Obstacle:
    requests = requests_in_spec(pod).requests
    names = [each.name for each in refusal.reasons if each.kind == "resource"]
    asked = joined((it_requests(pod, name, requests.get(name, 0)) for name in names), " and ")
    why = say("{asked}, and no node that it could use is that large", asked=asked)
    step = say("Lower what it requests, or add a larger node. More nodes of the present sizes won't help.")
    doubt = say("Other nodes have a taint that it doesn't tolerate. If a large one is only down, wait for it.")
    return Obstacle(detail_of(names[0]), why, (step, doubt) if refusal.gives("taint") else (step,), is_lasting=True)


def _about_its_claims(reason: Reason, pod: Pod, context: Context) -> tuple[Text, ...]:
    look = kubectl(context, "describe", "persistentvolumeclaim", *pod.claim_names, namespace=pod.namespace)
    names = listed([claim_of(pod, name) for name in pod.claim_names], 3, "name")
    claims = names and say("claim {names}", names=names)
    match reason.kind:
        case "claim-in-use":
            return claims, say("Another pod has the volume to itself. Stop that pod, or give this one its own:"), look
        case "claim-missing":
            step = "More nodes won't help. Create the claim anew, or correct claimName in its pod template. There are:"
            return NOTHING, our_words(step), kubectl(context, "get", "persistentvolumeclaims", namespace=pod.namespace)
        case "claim":
            step = "It waits for a volume claim, so more nodes won't help. See why the claim is not bound:"
            return claims, our_words(step), look
        case "volume-zone":
            step = "Its volume is tied to one zone or node. Give it a usable node there. The claim names the volume:"
            return claims, our_words(step), look
    return claims, say("The nodes have as many disks attached as they can take. Add a node, or a larger one.")


def _asks_and_steps(reason: Reason, pod: Pod, context: Context) -> tuple[Text, ...]:
    """The first says what the pod asks for, and may be empty."""
    match reason.kind:
        case "claim-in-use" | "claim-missing" | "claim" | "volume-zone" | "attachments":
            return _about_its_claims(reason, pod, context)
        case "devices":
            step = "No node has the devices that it claims free. Check its claims and the device driver:"
            return NOTHING, our_words(step), kubectl(context, "get", "resourceclaims", namespace=pod.namespace)
        case "resource" if amount := requests_in_spec(pod).requests.get(reason.name):
            name = quote(pod, reason.name)
            lower = say("Lower its {name} request, free some on a node, or add a node that has enough.", name=name)
            return it_requests(pod, reason.name, amount), lower
        case "resource":
            return NOTHING, say("Add or free a node: remove pods that are not needed.")
        case "host-port":
            return say("host port {ports}", ports=quote(pod, some_of(map(str, port_bindings(pod)), 3))), FREE_THE_PORT
        case "labels":
            asked = [all_of(as_requirements(pod.spec.node_selector)), terms_text(required_node_terms(pod))]
            labels = quote(pod, " and ".join(filter(None, asked)))
            step = "Correct the node selector or affinity in its pod template, or label a node. See what nodes have:"
            look = kubectl(context, "get", "nodes", "--show-labels")
            return labels and say("it asks for {labels}", labels=labels), our_words(step), look
        case "cordoned":
            step = "Nodes are cordoned. Uncordon those whose maintenance is over:"
            return NOTHING, our_words(step), kubectl(context, "get", "nodes")
        case "taint" if remover := remover_of(Taint(reason.name)):
            return NOTHING, leave_it_to(remover), kubectl(context, *_LIST_TAINTS)
        case "taint":
            remove = say(
                "Remove taint {key} or its cause, or tolerate it in the pod template:"
                if reason.name
                else "See which taint is on the nodes that the pod is meant for, and remove or tolerate it. Don't "
                "tolerate a control plane's, or one that shows a node's state:",
                key=quote(pod, reason.name),
            )
            return NOTHING, remove, kubectl(context, *_LIST_TAINTS)
        case "spread":
            keys = quote(pod, some_of({rule.topology_key for rule in hard_spreads(pod)}))
            step = "Add a node with that label where it has the fewest pods, or set whenUnsatisfiable: ScheduleAnyway."
            return keys and say("by {keys}", keys=keys), our_words(step)
    if detail_for(reason, pod) == "pod-affinity":
        terms, step = pod.affinity_terms, "Start the pod that it must run beside"
    else:
        terms, step = pod.anti_affinity_terms, "Add a node or zone without the pods that it conflicts with"
    wanted = "; ".join(f"{selector_text(term.label_selector)} by {term.topology_key}" for term in terms[:2])
    return quote(pod, wanted), say("{step}, or make the rule preferred instead of required.", step=step)
