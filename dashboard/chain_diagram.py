"""An incident's chain as a tree of boxes, for `parts/chain.html`."""

from dataclasses import dataclass, field
from functools import cached_property

from health.engine.chain import Link
from health.findings import Finding, Severity
from health.objects.meta import Ref

# What is deeper is drawn beside its cause, so that the diagram keeps its width.
_DEEPEST = 5
_MOST_IN_SIGHT = 8


@dataclass
class Box:
    subject: Ref
    # The finding that gives its cause, and its worst severity.
    finding: Finding
    severity: Severity
    below: list["Box"] = field(default_factory=list)

    @property
    def words(self) -> str:
        """Its title, without the subject that the box names already."""
        return self.finding.title.partition(": ")[2]

    @property
    def branches(self) -> list["Box"]:
        return [box for box in self._in_order[:_MOST_IN_SIGHT] if box.below]

    @property
    def leaves(self) -> list["Box"]:
        return [box for box in self._in_order[:_MOST_IN_SIGHT] if not box.below]

    @cached_property
    def folded(self) -> list["Box"]:
        """With all that is below them."""
        rest = self._in_order[_MOST_IN_SIGHT:]
        for box in rest:
            rest += box.below
        return rest

    @cached_property
    def _in_order(self) -> list["Box"]:
        return sorted(self.below, key=lambda box: (not box.below, -box.severity.rank, box.subject.key))


def diagram_of(links: list[Link]) -> list[Box]:
    """Its roots that have a symptom. Empty if there is no chain to draw."""
    holders: dict[Ref, Box] = {}
    roots = []
    for link in links:
        box = Box(link.subject, link.findings[0], link.severity)
        if link.above:
            holders[link.above].below.append(box)
        else:
            roots.append(box)
        holders[link.subject] = holders[link.above] if link.above and link.depth >= _DEEPEST else box
    return [root for root in roots if root.below or root.finding.caused_by]
