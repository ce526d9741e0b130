"""Say on each incident's root which workloads are down or short, and by what chain, so that folding hides nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from health.engine.chain import chain_line, chain_of
from health.engine.context import Context
from health.engine.grouping import roots_of
from health.findings import Finding
from health.nodes.kubelet_liveness import is_silent
from health.objects.meta import Ref, ref_from_tuple
from health.objects.workloads import DaemonSet, Job, Workload
from health.pods.status import on_silent_node
from health.text.parts import NOTHING, Name, Text
from health.text.saying import joined, say
from health.text.storing import Texts
from health.text.words import count_of
from health.workloads.owners import workload_at

_MOST_NAMED = 5


class _Loss(NamedTuple):
    workload: Workload
    serving: int
    # Kubernetes still counts pods that we don't, because it has not yet noticed that their node is silent.
    is_inferred: bool


def with_impact(findings: Iterable[Finding], context: Context) -> list[Finding]:
    """The findings must have their `caused_by`."""
    by_id = {finding.id: finding for finding in findings}
    touched: defaultdict[str, set[Ref]] = defaultdict(set)
    symptoms: defaultdict[str, list[Finding]] = defaultdict(list)
    # Pods that a node took with it have no finding of their own for the first minutes.
    still_counted: set[Ref] = set()

    @cache
    def top_from(root_id: str) -> Finding:
        return [by_id[root_id], *roots_of(by_id[root_id], by_id)][-1]

    for finding in by_id.values():
        top = top_from(finding.caused_by) if finding.caused_by in by_id else finding
        if top is not finding:
            symptoms[top.id].append(finding)
        if finding.kind == "Node" and finding.severity.is_alarm:
            for workload, is_ready in _stranded_on(finding.name, context):
                touched[top.id].add(workload)
                if is_ready:
                    still_counted.add(workload)
        elif top is not finding and not (top.kind == "Pod" and top.workload == finding.workload):
            workloads = touched[top.id]
            for each in (top, finding):
                if each.workload_name:
                    workloads.add(ref_from_tuple((each.workload_kind, each.namespace, each.workload_name)))
    return [
        _described(
            finding, list(_losses(touched[finding.id], still_counted, context)), _chain(finding, symptoms[finding.id])
        )
        if finding.id in touched or finding.id in symptoms or finding.facts.has_impact or finding.facts.has_chain
        else finding
        for finding in by_id.values()
    ]


def _stranded_on(node: str, context: Context) -> Iterator[tuple[Ref, bool]]:
    """The workload of each pod on a silent node, and whether the pod is still marked Ready."""
    for pod in context.snapshot.pods_on(node) if is_silent(node, context) else ():
        if not pod.is_finished and (owner := context.snapshot.top_owner(pod)) and owner.kind != DaemonSet.kind:
            yield owner, pod.is_ready


def _losses(workloads: Iterable[Ref], still_counted: set[Ref], context: Context) -> Iterator[_Loss]:
    for ref in sorted(workloads):
        workload = workload_at(ref, context)
        if workload and not isinstance(workload, Job) and workload.desired:
            serving = workload.available
            if ref in still_counted:
                pods = [pod for pod in context.snapshot.pods_of(ref) if pod.is_ready and not pod.is_terminating]
                serving = min(serving, sum(not on_silent_node(pod, context) for pod in pods))
            yield _Loss(workload, serving, serving < workload.available)


def _chain(root: Finding, symptoms: list[Finding]) -> Text:
    """Left out where the root's own words, or the line about its workloads, say as much."""
    # The pods of a workload that have one root are one link, and a storm has very many.
    fewer = {
        (each.caused_by, each.workload) if each.kind == "Pod" and each.workload else each.id: each for each in symptoms
    }
    explaining = {each.caused_by for each in symptoms}
    links = chain_of([root, *fewer.values(), *(each for each in symptoms if each.id in explaining)])
    is_plain = all(
        link.depth <= 1 and (link.findings[0].workload or link.subject.kind in ("Pod", "Node")) for link in links[1:]
    )
    is_told = is_plain and (not root.workload or [link.subject for link in links[1:]] == [root.workload])
    return NOTHING if is_told else chain_line(links)


def _described(root: Finding, losses: list[_Loss], chain: Text) -> Finding:
    if not (losses or chain or root.facts.has_impact or root.facts.has_chain):
        return root
    texts = root.texts
    # A finding that was carried over has the lines of the poll before.
    evidence = texts.evidence[root.facts.has_impact + root.facts.has_chain :]
    down = tuple(loss.workload.ref for loss in losses if not loss.serving)
    root = replace(root, facts=replace(root.facts, has_impact=bool(losses), has_chain=bool(chain), down=down))
    lines = [_sentence(losses) if losses else NOTHING, chain, *evidence]
    return root.with_texts(Texts(texts.summary, lines, texts.remedy))


def _sentence(losses: list[_Loss]) -> Text:
    down = [loss for loss in losses if not loss.serving]
    short = [loss for loss in losses if 0 < loss.serving < loss.workload.desired]
    short.sort(key=lambda loss: loss.serving / loss.workload.desired)
    if not down and not short:
        if len(losses) == 1:
            return say("{workload} still has all its replicas.", workload=_listed(losses))
        return say("The {count} involved still have all their replicas.", count=count_of(len(losses), "workload"))
    sentences = [
        say("Down: {workloads}.", workloads=_listed(down)) if down else NOTHING,
        say("Short of replicas: {workloads}.", workloads=_listed(short)) if short else NOTHING,
        say("Pods on silent nodes are counted as lost.") if any(loss.is_inferred for loss in losses) else NOTHING,
    ]
    return joined(sentences, " ")


def _listed(losses: list[_Loss]) -> Text:
    # The count is part of the name, so that a limited reader gets "3 Deployments in other namespaces".
    names = (Name(f"{w.kind} {w.key} ({serving} of {w.desired})", w.ref) for w, serving, _ in losses[:_MOST_NAMED])
    named = joined(Text((name,)) for name in names)
    more = len(losses) - _MOST_NAMED
    return say("{named} and {more:,} more", named=named, more=more) if more > 0 else named
