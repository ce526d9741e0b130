"""Other pods that keep a pod out: by a host port, affinity, anti-affinity or a spread."""

from collections.abc import Iterable, Sequence

from health.engine.context import Context
from health.objects.meta import Ref
from health.objects.node import Node
from health.objects.pod import Pod
from health.rules.pods.pod_pending.scheduling.labels import similar_label
from health.rules.pods.pod_pending.scheduling.obstacle import FREE_THE_PORT, Obstacle, its_nodes, selector_text
from health.text.parts import NOTHING, Text
from health.text.saying import listed, our_words, quote, say, with_aside
from health.text.words import some_of
from health.whatif.needs import HOSTNAME, HostPort, Needs, port_bindings
from health.whatif.topology import Apart, Limit, Spread, Together

# Enough nodes to name some holders, and to see whether they will leave.
_SAMPLE = 20


def port_clash(needs: Needs, node: Node, context: Context) -> tuple[HostPort, Pod] | None:
    for other in context.snapshot.pods_on(node.name):
        for theirs in () if other.is_finished else port_bindings(other):
            for mine in needs.ports:
                if mine.clashes_with(theirs):
                    return mine, other
    return None


def port_taken(needs: Needs, nodes: Sequence[Node], context: Context) -> Obstacle:
    sample = sorted(nodes, key=lambda node: node.name)[:_SAMPLE]
    clashes = [clash for node in sample if (clash := port_clash(needs, node, context))]
    pod, holders = needs.pod, [holder for _, holder in clashes]
    ports, who = quote(pod, some_of({str(port) for port, _ in clashes}, 2)), _who(holders, pod, context)
    why = say("host port {ports} is taken on {nodes}, by {who}", ports=ports, nodes=its_nodes(nodes), who=who)
    evidence = tuple(
        say("{pod} holds {port} on {node}.", pod=holder, port=quote(pod, str(port)), node=holder.node_ref)
        for port, holder in clashes[:3]
    )
    steps = (_own_step(holders, pod, context, say("node")), FREE_THE_PORT)
    return Obstacle("host-port", why, steps, evidence, _will_stay(holders, pod, context))


def limited(limit: Limit, pod: Pod, nodes: Sequence[Node], context: Context) -> Obstacle:
    if isinstance(limit, Apart):
        return _apart(limit, pod, nodes, context)
    if any(limit.key in node.metadata.labels for node in nodes):
        return _together(limit, pod, context) if isinstance(limit, Together) else _spread(limit, pod, context)
    detail, what = ("spread", "topology spread") if isinstance(limit, Spread) else ("pod-affinity", "pod affinity")
    key, near = quote(pod, limit.key), quote(nodes[0], similar_label(limit.key, nodes))
    why = say("its {what} goes by label {key}, which no node that it could use has", what=what, key=key)
    step = say("Label the nodes with {key}, or correct the topologyKey in its pod template.", key=key)
    return Obstacle(detail, with_aside(why, near and say("nodes have {near}", near=near)), (step,), is_lasting=True)


def _apart(limit: Apart, pod: Pod, nodes: Sequence[Node], context: Context) -> Obstacle:
    domains = sorted({node.metadata.labels.get(limit.key, "") for node in nodes} & limit.holders.keys())
    holders = [holder for domain in domains[:_SAMPLE] for holder in limit.holders[domain]]
    who, place = _who(holders, pod, context), _place(limit.key, pod if limit.term else holders[0])
    each = say("each {place} that it could use ({names})", place=place, names=_domains(domains, context))
    where = its_nodes(nodes) if limit.key == HOSTNAME else each
    if limit.term:
        to = quote(pod, selector_text(limit.term.label_selector))
        why = say("its anti-affinity to {to} rules out {where}, because of {who}", to=to, where=where, who=who)
        step = say("Make the anti-affinity preferred instead of required, or add a {it} without such a pod.", it=place)
    else:
        why = say("the anti-affinity of {who} keeps it off {where}", who=who, where=where)
        step = say(
            "Narrow those pods' anti-affinity or change this pod's labels, or add a {it} without them.", it=place
        )
    placed = listed([say("{pod} on {node}", pod=holder, node=holder.node_ref) for holder in holders], 3)
    steps, evidence = (_own_step(holders, pod, context, place), step), (say("In its way: {pods}.", pods=placed),)
    return Obstacle("anti-affinity", why, steps, evidence, _will_stay(holders, pod, context))


def _together(limit: Together, pod: Pod, context: Context) -> Obstacle:
    labels = quote(pod, " and ".join(dict.fromkeys(selector_text(term.label_selector) for term in pod.affinity_terms)))
    why = say("its pod affinity needs its {it} to hold a pod with {labels}", it=_place(limit.key, pod), labels=labels)
    relax = "or make the affinity preferred instead of required."
    if there := _domains(limit.domains, context):
        why += say(", and those are on {there}, where it can't run", there=there)
        step = say("Let it run on {there}, move those pods, {relax}", there=there, relax=relax)
        return Obstacle("pod-affinity", why, (step,))
    term, namespaces = limit.term, limit.term.namespaces or [pod.namespace]
    named = listed([Ref("Namespace", "", name) for name in namespaces])
    index, selector = context.snapshot.service_index, term.label_selector
    is_absent = term.namespace_selector is None and not any(
        selector and selector.matches(dict(each)) for namespace in namespaces for each in index.label_sets(namespace)
    )
    where = "the selected namespaces" if term.namespace_selector else named
    why += say(", and there is none in {where}" if is_absent else ", and none has a node in {where}", where=where)
    step = say("Start that pod, correct the affinity's labels or namespaces, {relax}", relax=relax)
    return Obstacle("pod-affinity", why, (step,), is_lasting=is_absent)


def _spread(limit: Spread, pod: Pod, context: Context) -> Obstacle:
    place, least = _place(limit.key, pod), limit.rule.min_domains or 1
    why = say("its topology spread by {key} (maxSkew {skew})", key=quote(pod, limit.key), skew=limit.rule.max_skew)
    fewest = sorted((limit.counts[domain], domain) for domain in limit.domains)[:6]
    counts = quote(context.cluster, ", ".join(f"{domain} {n}" for n, domain in fewest))
    evidence = (say("Its pods in each {place}, fewest first: {counts}.", place=place, counts=counts),)
    if len(limit.domains) < least:
        why += say(" wants {least} domains (minDomains), and there are {n}", least=least, n=len(limit.domains))
        step = say("Add a {place}, lower minDomains, or set whenUnsatisfiable: ScheduleAnyway.", place=place)
        return Obstacle("spread", why, (step,), evidence, is_lasting=True)
    emptier = _domains(filter(limit.allows, limit.domains), context)
    why += say(" lets it go only to {emptier}, where no node takes it", emptier=emptier)
    step = say(
        "Give it a usable node in {emptier}. Or set whenUnsatisfiable: ScheduleAnyway, or nodeTaintsPolicy: Honor to "
        "leave out tainted nodes.",
        emptier=emptier,
    )
    return Obstacle("spread", why, (step,), evidence)


def _place(key: str, source: Pod) -> Text:
    """What to call a domain of that pod's topologyKey."""
    noun = "node" if key == HOSTNAME else "zone" if key.endswith("/zone") else ""
    return our_words(noun) or say("{key} domain", key=quote(source, key))


def _domains(values: Iterable[str], context: Context) -> Text:
    """They are values of the nodes' labels."""
    return quote(context.cluster, some_of(values, 3))


def _who(holders: Sequence[Pod], pod: Pod, context: Context) -> Text:
    top_owner = context.snapshot.top_owner
    owners = {top_owner(holder) or holder.ref for holder in holders}
    return say("its own replicas") if owners == {top_owner(pod)} else listed(owners, 2, "kind")


def _is_older_sibling(holder: Pod, pod: Pod, context: Context) -> bool:
    return holder.controller != pod.controller and context.snapshot.top_owner(holder) == context.snapshot.top_owner(pod)


def _own_step(holders: Sequence[Pod], pod: Pod, context: Context, place: Text) -> Text:
    """For when its own workload is in its way."""
    if any(_is_older_sibling(holder, pod, context) for holder in holders):
        return say("Its rollout needs an old pod to go first: set maxUnavailable to 1 or more in the strategy.")
    if pod.controller and all(holder.controller == pod.controller for holder in holders):
        return say("Only one replica fits in each {it}, so scale it down to that many, or add a {it}.", it=place)
    return NOTHING


def _will_stay(holders: Sequence[Pod], pod: Pod, context: Context) -> bool:
    return not any(h.is_terminating or h.is_run_by("Job") or _is_older_sibling(h, pod, context) for h in holders)
