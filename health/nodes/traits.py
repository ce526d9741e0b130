"""Whether a fault follows one architecture, operating system, pool or zone."""

from collections.abc import Collection
from typing import NamedTuple

from health.engine.context import Context
from health.nodes.pools import POOL_LABELS
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say

_TRAITS = {
    "kubernetes.io/arch": "architecture",
    "kubernetes.io/os": "operating system",
    **dict.fromkeys(POOL_LABELS, "pool"),
    "topology.kubernetes.io/zone": "zone",
}


class Trait(NamedTuple):
    # A value of `_TRAITS`.
    name: str
    # "only on nodes of …, not on …"
    where: Text


def trait_of_nodes(bad: Collection[str], good: Collection[str], context: Context, least: int = 2) -> Text:
    trait = shared_trait(bad, good, context, least)
    return trait.where if trait else NOTHING


def shared_trait(bad: Collection[str], good: Collection[str], context: Context, least: int) -> Trait | None:
    """What all bad nodes have and no good one has. It takes `least` on each side: any two nodes differ in something."""
    nodes = context.snapshot.nodes
    good = [name for name in good if name in nodes]
    if min(len(bad), len(good)) < least or any(name not in nodes for name in bad):
        return None
    for label, trait in _TRAITS.items():
        here, there = ({nodes[name].metadata.labels.get(label, "") for name in side} for side in (bad, good))
        if len(here) == 1 and here.isdisjoint(there) and "" not in here | there:
            ours, others = quote(nodes[min(bad)], min(here)), quote(nodes[min(good)], ", ".join(sorted(there)))
            where = say("only on nodes of {trait} {ours}, not on {others}", trait=trait, ours=ours, others=others)
            return Trait(trait, where)
    return None
