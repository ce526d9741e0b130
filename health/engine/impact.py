"""Say on each incident's root which workloads are down or short, and by what chain, so that folding hides nothing."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from health.downtime.spells import Downtime, Spell
from health.downtime.wording import Lack, left_unnamed, losses_line, with_counts
from health.engine.chain import chain_line, chain_of
from health.engine.context import Context
from health.engine.grouping import Tops
from health.findings import Finding, workload_key
from health.nodes.kubelet_liveness import is_silent
from health.objects.meta import Ref, ref_from_tuple
from health.objects.workloads import DaemonSet, Job
from health.text.parts import NOTHING, Text
from health.text.saying import say
from health.text.storing import Texts
from health.text.words import count_of
from health.workloads.owners import workload_at

# All that decides a finding's place in a chain.
_place_of = attrgetter("caused_by", "group", "severity", "since", "is_past_event", "workload_kind", "workload_name")


def add_impact(downtime: Downtime, context: Context) -> None:
    """To `context.found`, which must have their groups."""
    found, by_id = context.found, context.found.by_id
    touched: defaultdict[str, set[Ref]] = defaultdict(set)
    symptoms: defaultdict[str, list[Finding]] = defaultdict(list)

    by_root = defaultdict(list)
    for finding in by_id.values():
        by_root[finding.caused_by].append(finding)
    top_of = Tops(found.root_of).of
    for root_id, explained in by_root.items():
        if root_id:
            symptoms[top_of(root_id)] += explained
    for top_id, explained in symptoms.items():
        if workloads := _workloads_in(by_id[top_id], explained):
            touched[top_id] = workloads
    # A node's findings never rest.
    awake = [by_id[each] for each in found.awake]
    for finding in awake:
        if finding.kind == "Node" and finding.severity.is_alarm:
            # Pods that a node took with it have no finding of their own for the first minutes.
            touched[top_of(finding.id)].update(_stranded_on(finding.name, context))
    for workload, tie in downtime.ties.items():
        if by_id[tie].kind == "Node" and workload.kind != "Node":
            touched[top_of(tie)].add(workload)
    stirred = _stirred_groups(awake, context) if found.roots_of_resting else None
    for each in awake:
        if each.id in touched or each.id in symptoms or each.facts.has_impact or each.facts.has_chain:
            is_as_before = stirred is not None and each.group not in stirred
            chain = _chain_in(context.earlier.by_id[each.id]) if is_as_before else _chain(each, symptoms[each.id])
            found.put(_described(each, touched[each.id], chain, downtime, context))


def _stirred_groups(awake: list[Finding], context: Context) -> set[str]:
    """Those in which a finding has opened, ended or moved. Any other's chain is as it was."""
    before = context.earlier.by_id
    groups = {before[each].group for each in before.keys() - context.found.by_id.keys()}
    for finding in awake:
        if (earlier := before.get(finding.id)) is None or _place_of(earlier) != _place_of(finding):
            groups |= {finding.group, (earlier or finding).group}
    return groups


def _chain_in(root: Finding) -> Text:
    return root.texts.evidence[root.facts.has_impact] if root.facts.has_chain else NOTHING


def _workloads_in(top: Finding, symptoms: list[Finding]) -> set[Ref]:
    """Not for a pod that explains only its own workload."""
    keys = {workload_key(each) for each in symptoms if not (each.kind == "Node" and each.severity.is_alarm)}
    if top.kind == "Pod":
        keys = {key for key in keys if (key if key[2] else None) != top.workload}
    return {ref_from_tuple(key) for key in (*keys, workload_key(top)) if key[2]} if keys else set()


def _stranded_on(node: str, context: Context) -> Iterator[Ref]:
    for pod in context.snapshot.pods_on(node) if is_silent(node, context) else ():
        if not pod.is_finished and (owner := context.snapshot.top_owner(pod)) and owner.kind != DaemonSet.kind:
            yield owner


def _chain(root: Finding, symptoms: list[Finding]) -> Text:
    """Left out where the root's own words, or the line about its workloads, say as much."""
    # A workload's pods are one link, and a storm has very many. Nodes that have one root all lead to the same depth.
    above_nodes = {each.id: (each.caused_by,) for each in symptoms if each.kind == "Node"}
    fewer = {
        (above_nodes.get(each.caused_by or "", each.caused_by), workload_key(each))
        if each.kind == "Pod" and each.workload_name
        else each.id: each
        for each in symptoms
    }
    explaining = {each.caused_by for each in symptoms}
    links = chain_of([root, *fewer.values(), *(each for each in symptoms if each.id in explaining)])
    is_plain = all(
        link.depth <= 1 and (link.findings[0].workload or link.subject.kind in ("Pod", "Node")) for link in links[1:]
    )
    is_told = is_plain and (not root.workload or [link.subject for link in links[1:]] == [root.workload])
    return NOTHING if is_told else chain_line(links)


def _described(root: Finding, workloads: set[Ref], chain: Text, downtime: Downtime, context: Context) -> Finding:
    spells = (downtime.current.get(ref) or downtime.starting.get(ref) for ref in sorted(workloads))
    lacking = [spell for spell in spells if spell]
    # What another incident broke is no part of this one's impact.
    losses = [spell for spell in lacking if spell.group in ("", root.group)]
    impact = _losses_line(losses, downtime) if lacking else _all_is_well(workloads, context)
    if not (impact or chain or root.facts.has_impact or root.facts.has_chain):
        return root
    texts = root.texts
    # A finding that was carried over has the lines of the poll before.
    evidence = texts.evidence[root.facts.has_impact + root.facts.has_chain :]
    down = tuple(loss.subject for loss in losses if not loss.available)
    unnamed = tuple(left_unnamed(_lacks_of(losses)))
    facts = replace(root.facts, has_impact=bool(impact), has_chain=bool(chain), down=down, unnamed=unnamed)
    return replace(root, facts=facts).with_texts(Texts(texts.summary, [impact, chain, *evidence], texts.remedy))


def _lacks_of(losses: list[Spell]) -> list[Lack]:
    return [Lack(loss.subject, loss.available, loss.desired) for loss in losses]


def _losses_line(losses: list[Spell], downtime: Downtime) -> Text:
    is_inferred = any(loss.subject in downtime.inferred for loss in losses)
    line = losses_line(_lacks_of(losses))
    return line + say(" Pods on silent nodes are counted as lost.") if is_inferred else line


def _all_is_well(refs: set[Ref], context: Context) -> Text:
    found = (workload_at(ref, context) for ref in refs)
    workloads = [each for each in found if each and not isinstance(each, Job) and each.desired]
    if len(workloads) > 1:
        return say("The {count} involved still have all their replicas.", count=count_of(len(workloads), "workload"))
    whole = [Lack(each.ref, each.desired, each.desired) for each in workloads]
    return say("{workload} still has all its replicas.", workload=with_counts(whole)) if whole else NOTHING
