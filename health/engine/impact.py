"""Say on each incident's root which workloads are down or short, so that folding its symptoms hides nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from health.engine.grouping import roots_of
from health.engine.rule import Context
from health.findings import Finding
from health.nodes.kubelet_liveness import is_silent
from health.objects.meta import Ref, ref_from_tuple
from health.objects.workloads import DaemonSet, Job, Workload
from health.pods.status import on_silent_node
from health.text.words import count_of, one_line

# In a root's `facts`: its first line of evidence, and the workloads with no replica, separated by spaces.
IMPACT = "impact"
DOWN = "down"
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
    # Pods that a node took with it have no finding of their own for the first minutes.
    still_counted: set[Ref] = set()

    @cache
    def top_from(root_id: str) -> Finding:
        return [by_id[root_id], *roots_of(by_id[root_id], by_id)][-1]

    for finding in by_id.values():
        top = top_from(finding.caused_by) if finding.caused_by in by_id else finding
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
        _described(finding, list(_losses(touched[finding.id], still_counted, context)), context)
        if finding.id in touched or IMPACT in finding.facts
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
        workload = context.snapshot.get(ref)
        if isinstance(workload, Workload) and not isinstance(workload, Job) and workload.desired:
            serving = workload.available
            if ref in still_counted:
                pods = [pod for pod in context.snapshot.pods_of(ref) if pod.is_ready and not pod.is_terminating]
                serving = min(serving, sum(not on_silent_node(pod, context) for pod in pods))
            yield _Loss(workload, serving, serving < workload.available)


def _described(root: Finding, losses: list[_Loss], context: Context) -> Finding:
    # A finding that was carried over, or built from its earlier self, has the line of the poll before.
    outdated = {each.facts.get(IMPACT) for each in (root, context.earlier(root.rule, root.ref)) if each}
    evidence = tuple(line for line in root.evidence if line not in outdated)
    facts = {name: value for name, value in root.facts.items() if name not in (IMPACT, DOWN)}
    if not losses:
        return replace(root, evidence=evidence, facts=facts)
    line = one_line(_sentence(losses))
    down = " ".join(str(loss.workload.ref) for loss in losses if not loss.serving)
    return replace(root, evidence=(line, *evidence), facts=facts | {IMPACT: line, DOWN: down})


def _sentence(losses: list[_Loss]) -> str:
    down = [loss for loss in losses if not loss.serving]
    short = [loss for loss in losses if 0 < loss.serving < loss.workload.desired]
    short.sort(key=lambda loss: loss.serving / loss.workload.desired)
    parts = [f"{state}: {_listed(each)}." for state, each in (("Down", down), ("Short of replicas", short)) if each]
    if not parts:
        if len(losses) == 1:
            return f"{_listed(losses)} still has all its replicas."
        return f"The {count_of(len(losses), 'workload')} involved still have all their replicas."
    caveat = " Pods on silent nodes are counted as lost." if any(loss.is_inferred for loss in losses) else ""
    return " ".join(parts) + caveat


def _listed(losses: list[_Loss]) -> str:
    named = [f"{w.kind} {w.key} ({serving} of {w.desired})" for w, serving, _ in losses[:_MOST_NAMED]]
    return ", ".join(named) + (f" and {len(losses) - len(named):,} more" if len(losses) > len(named) else "")
