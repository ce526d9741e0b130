"""Whether a fault follows one architecture, operating system, version, pool or zone."""

from collections.abc import Collection
from typing import NamedTuple

from health.engine.context import Context
from health.nodes.pools import POOL_LABELS
from health.objects.node import Node
from health.text.parts import NOTHING, Text
from health.text.saying import joined, quote, say

_PLATFORMS = {"kubernetes.io/arch": "architecture", "kubernetes.io/os": "operating system"}
_PLACES = {**dict.fromkeys(POOL_LABELS, "pool"), "topology.kubernetes.io/zone": "zone"}


class Trait(NamedTuple):
    # `version`, or a value of `_PLATFORMS` or `_PLACES`.
    name: str
    # "only on nodes of …, not on …"
    where: Text


def versions_of(node: Node) -> dict[str, str]:
    info = node.status.node_info
    return {
        "kubelet": info.kubelet_version,
        "runtime": info.container_runtime_version,
        "kernel": info.kernel_version,
        "OS image": info.os_image,
    }


def trait_of_nodes(bad: Collection[str], good: Collection[str], context: Context, least: int = 2) -> Text:
    trait = shared_trait(bad, good, context, least)
    return trait.where if trait else NOTHING


def shared_trait(bad: Collection[str], good: Collection[str], context: Context, least: int) -> Trait | None:
    """What all bad nodes have and no good one has. It takes `least` on each side: any two nodes differ in something."""
    nodes = context.snapshot.nodes
    here, there = ([nodes[name] for name in sorted(side) if name in nodes] for side in (bad, good))
    if min(len(here), len(there)) < least or len(here) < len(bad):
        return None
    return _by_label(_PLATFORMS, here, there) or _by_version(here, there) or _by_label(_PLACES, here, there)


def _by_label(traits: dict[str, str], bad: list[Node], good: list[Node]) -> Trait | None:
    for label, trait in traits.items():
        here, there = ({node.metadata.labels.get(label, "") for node in side} for side in (bad, good))
        if _sets_apart(here, there):
            ours, others = quote(bad[0], min(here)), quote(good[0], ", ".join(sorted(there)))
            where = say("only on nodes of {trait} {ours}, not on {others}", trait=trait, ours=ours, others=others)
            return Trait(trait, where)
    return None


def _by_version(bad: list[Node], good: list[Node]) -> Trait | None:
    """A new machine image changes several at once, and nothing here tells which of them matters."""
    apart = []
    for part in versions_of(bad[0]):
        here, there = ({versions_of(node)[part] for node in side} for side in (bad, good))
        if _sets_apart(here, there):
            ours, others = quote(bad[0], min(here)), quote(good[0], ", ".join(sorted(there)), 100)
            apart.append(say("{part} {ours} (not {others})", part=part, ours=ours, others=others))
    return Trait("version", say("only on nodes with {these}", these=joined(apart, " and "))) if apart else None


def _sets_apart(here: set[str], there: set[str]) -> bool:
    return len(here) == 1 and here.isdisjoint(there) and "" not in here | there
