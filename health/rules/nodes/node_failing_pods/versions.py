"""Pods that fail only on the nodes with one version of the kubelet, the runtime, the kernel or the OS image."""

from collections import defaultdict
from collections.abc import Mapping
from math import comb, prod

from health.engine.context import Context
from health.findings import Finding
from health.nodes.traits import shared_trait, versions_of
from health.objects.pod import Pod
from health.pods.own_faults import AT_ANY_START
from health.pods.siblings import Siblings, siblings_of
from health.rules.nodes.node_failing_pods.signs import Suspect, as_suspect, could_be_the_nodes

# The failing pods must be one of at least so many ways to pick as many: as with two nodes of four.
_LEAST_ODDS = 6


def failing_by_version(troubled: Mapping[str, list[tuple[Pod, Finding]]], context: Context) -> dict[str, list[Suspect]]:
    """By node."""
    nodes = context.snapshot.nodes
    if len(troubled) < 2 or len({tuple(versions_of(node).values()) for node in nodes.values()}) < 2:
        return {}
    split: defaultdict[Siblings, list[tuple[Pod, Finding]]] = defaultdict(list)
    for pod, finding in (pair for name, pairs in troubled.items() if name in nodes for pair in pairs):
        siblings = siblings_of(pod, context)
        if finding.severity.is_alarm and siblings.healthy and _may_follow_a_version(pod, finding, context):
            split[siblings].append((pod, finding))
    contrasting = [siblings for siblings in split if siblings.failing]
    by_version = defaultdict(list)
    for siblings in contrasting:
        for version in _versions_apart(siblings, context):
            by_version[version].append(siblings)
    for _, fitting in sorted(by_version.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        # Among many workloads that each lose a pod, a few fit any version.
        if 2 * len(fitting) <= len(contrasting):
            fitting = [siblings for siblings in fitting if _odds(siblings) >= _LEAST_ODDS]
        pairs = [pair for siblings in fitting for pair in split[siblings]]
        if len(fitting) == 1 and any(finding.detail in AT_ANY_START for _, finding in pairs):
            continue
        bad, good = {pod.node for pod, _ in pairs}, {name for siblings in fitting for name in siblings.healthy}
        trait = shared_trait(bad, good, context, least=2)
        if trait and trait.name == "version" and prod(map(_odds, fitting)) >= _LEAST_ODDS:
            suspects = defaultdict(list)
            for pod, finding in pairs:
                suspects[pod.node].append(as_suspect(pod, finding, context))
            return suspects
    return {}


def _may_follow_a_version(pod: Pod, finding: Finding, context: Context) -> bool:
    """Memory counts here: a program that doesn't know the new kernel's cgroups sizes its heap for the whole node."""
    return not finding.facts.blames and (finding.detail == "own-limit" or could_be_the_nodes(pod, finding, context))


def _versions_apart(siblings: Siblings, context: Context) -> set[tuple[str, str]]:
    nodes = context.snapshot.nodes
    bad, good = (
        [set(versions_of(nodes[name]).items()) for name in side if name in nodes]
        for side in (siblings.failing, siblings.healthy)
    )
    return set.intersection(*bad).difference(*good) if bad else set()


def _odds(siblings: Siblings) -> int:
    return comb(len(siblings.failing) + len(siblings.healthy), len(siblings.failing))
