"""Other pods that keep a pod out: by a host port, affinity, anti-affinity or a spread."""

from collections.abc import Sequence

from health.engine.context import Context
from health.objects.node import Node
from health.objects.pod import Pod
from health.rules.pods.pod_pending.scheduling.labels import similar_label
from health.rules.pods.pod_pending.scheduling.obstacle import Obstacle, its_nodes, selector_text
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
    ports, holders = some_of({str(port) for port, _ in clashes}, 2), [holder for _, holder in clashes]
    why = f"host port {ports} is taken on {its_nodes(nodes)}, by {_who(holders, needs.pod, context)}"
    step = (
        "Remove the hostPort (or hostNetwork) from its pod template, use another port, or stop the pod that holds it."
    )
    evidence = [f"{holder.key} holds {port} on {holder.node}." for port, holder in clashes[:3]]
    steps = [*_own_steps(holders, needs.pod, context), step]
    return Obstacle("host-port", why, steps, evidence, _will_stay(holders, needs.pod, context))


def limited(limit: Limit, pod: Pod, nodes: Sequence[Node], context: Context) -> Obstacle:
    if not isinstance(limit, Apart) and not any(limit.key in node.metadata.labels for node in nodes):
        detail, what = ("spread", "topology spread") if isinstance(limit, Spread) else ("pod-affinity", "pod affinity")
        near = similar_label(limit.key, nodes)
        why = f"its {what} goes by label {limit.key}, which no node that it could use has"
        step = f"Label the nodes with {limit.key}, or correct the topologyKey in its pod template."
        return Obstacle(detail, why + (f" (nodes have {near})" if near else ""), [step], is_lasting=True)
    if isinstance(limit, Apart):
        return _apart(limit, pod, nodes, context)
    return _together(limit, pod, context) if isinstance(limit, Together) else _spread(limit)


def _apart(limit: Apart, pod: Pod, nodes: Sequence[Node], context: Context) -> Obstacle:
    domains = sorted({node.metadata.labels.get(limit.key, "") for node in nodes} & limit.holders.keys())
    holders = [holder for domain in domains[:_SAMPLE] for holder in limit.holders[domain]]
    who, place = _who(holders, pod, context), _place(limit.key)
    where = its_nodes(nodes) if limit.key == HOSTNAME else f"each {place} that it could use ({some_of(domains, 3)})"
    if limit.term:
        why = f"its anti-affinity to {selector_text(limit.term.label_selector)} rules out {where}, because of {who}"
        step = f"Make the anti-affinity preferred instead of required, or add a {place} without such a pod."
    else:
        why = f"the anti-affinity of {who} keeps it off {where}"
        step = f"Narrow those pods' anti-affinity or change this pod's labels, or add a {place} without them."
    evidence = [f"In its way: {some_of((f'{holder.key} on {holder.node}' for holder in holders), 3)}."]
    steps = [*_own_steps(holders, pod, context, place), step]
    return Obstacle("anti-affinity", why, steps, evidence, _will_stay(holders, pod, context))


def _together(limit: Together, pod: Pod, context: Context) -> Obstacle:
    wanted = " and ".join(dict.fromkeys(selector_text(term.label_selector) for term in pod.affinity_terms))
    asks = f"its pod affinity needs its {_place(limit.key)} to hold a pod with {wanted}"
    relax = "or make the affinity preferred instead of required."
    if limit.domains:
        why = f"{asks}, and those are on {some_of(limit.domains, 3)}, where it can't run"
        return Obstacle("pod-affinity", why, [f"Let it run on {some_of(limit.domains, 3)}, move those pods, {relax}"])
    term = limit.term
    where = "the selected namespaces" if term.namespace_selector else some_of(term.namespaces or [pod.namespace])
    step = f"Start that pod, correct the affinity's labels or namespaces, {relax}"
    index, selector = context.snapshot.service_index, term.label_selector
    is_absent = term.namespace_selector is None and not any(
        selector and selector.matches(dict(labels))
        for namespace in term.namespaces or [pod.namespace]
        for labels in index.label_sets(namespace)
    )
    why = f"{asks}, and {'there is none' if is_absent else 'none has a node'} in {where}"
    return Obstacle("pod-affinity", why, [step], is_lasting=is_absent)


def _spread(limit: Spread) -> Obstacle:
    rule, place = limit.rule, _place(limit.key)
    asks = f"its topology spread by {limit.key} (maxSkew {rule.max_skew})"
    counts = sorted((limit.counts[domain], domain) for domain in limit.domains)
    evidence = [f"Its pods in each {place}, fewest first: {', '.join(f'{name} {n}' for n, name in counts[:6])}."]
    relax = "set whenUnsatisfiable: ScheduleAnyway"
    if len(limit.domains) < (rule.min_domains or 1):
        why = f"{asks} wants {rule.min_domains} domains (minDomains), and there are {len(limit.domains)}"
        return Obstacle("spread", why, [f"Add a {place}, lower minDomains, or {relax}."], evidence, is_lasting=True)
    emptier = some_of((domain for domain in limit.domains if limit.allows(domain)), 3)
    why = f"{asks} lets it go only to {emptier}, where no node takes it"
    step = f"Give it a usable node in {emptier}. Or {relax}, or nodeTaintsPolicy: Honor to leave out tainted nodes."
    return Obstacle("spread", why, [step], evidence)


def _place(key: str) -> str:
    return "node" if key == HOSTNAME else "zone" if key.endswith("/zone") else f"{key} domain"


def _who(holders: Sequence[Pod], pod: Pod, context: Context) -> str:
    top_owner = context.snapshot.top_owner
    owners = {top_owner(holder) or holder.ref for holder in holders}
    return "its own replicas" if owners == {top_owner(pod)} else some_of((f"{o.kind} {o.key}" for o in owners), 2)


def _is_older_sibling(holder: Pod, pod: Pod, context: Context) -> bool:
    return holder.controller != pod.controller and context.snapshot.top_owner(holder) == context.snapshot.top_owner(pod)


def _own_steps(holders: Sequence[Pod], pod: Pod, context: Context, place: str = "node") -> list[str]:
    if any(_is_older_sibling(holder, pod, context) for holder in holders):
        return ["Its rollout needs an old pod to go first: set maxUnavailable to 1 or more in the strategy."]
    if pod.controller and all(holder.controller == pod.controller for holder in holders):
        return [f"Only one replica fits in each {place}, so scale it down to that many, or add a {place}."]
    return []


def _will_stay(holders: Sequence[Pod], pod: Pod, context: Context) -> bool:
    return not any(h.is_terminating or h.is_run_by("Job") or _is_older_sibling(h, pod, context) for h in holders)
