"""Choose each finding's root."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from health.engine.rule import Context
from health.engine.troubles import REPORTING_LAG, Blame, Dimension, Layer
from health.findings import Finding
from health.objects.meta import Ref

_Key = tuple[str, Ref]
# Nothing can mend while these last, whichever began first.
_OUT_OF_REACH = (Blame.KUBELET_AWAY, Blame.CUT_OFF)


class Clues(NamedTuple):
    """What a verdict says about where its root may be."""

    dimensions: Sequence[Dimension]
    sums_up: Sequence[_Key]
    proven: Sequence[_Key] = ()
    # False if the finding's `since` is only when it was first seen.
    is_dated: bool = True


def choose_roots(context: Context, clues: Mapping[_Key, Clues]) -> dict[str, str]:
    """The id of each symptom's root, by the symptom's id. No finding is its own root, however far one follows them.

    `clues` has an entry for each finding that was judged in this poll. The others keep the root that they had.
    """
    links = _Links(context, clues)
    for key, finding in context.findings.items():
        if key in clues:
            suspects = (links.explaining(finding, dimension) for dimension in clues[key].dimensions)
            candidates = next(filter(None, chain(suspects, map(context.roots_for, clues[key].proven))), [])
        elif key not in context._roots:
            # In a storm, this is nearly all of them.
            if root := links.by_id.get(finding.caused_by or ""):
                links.link(finding, [root])
            continue
        else:
            candidates = [links.by_id[finding.caused_by]] if finding.caused_by in links.by_id else []
        # A root may also pick out this very finding, by its rule and object.
        links.link(finding, sorted([*candidates, *links.explaining(finding, key)], key=links.layer_as_root))
    for key, each in clues.items():
        if each.sums_up and context.findings[key].id not in links.roots:
            links.link(context.findings[key], links.roots_of_most(each.sums_up, below=context.findings[key]))
    return links.roots


class _Links:
    def __init__(self, context: Context, clues: Mapping[_Key, Clues]) -> None:
        self.context = context
        self.undated = {context.findings[key].id for key, each in clues.items() if not each.is_dated}
        self.by_id = {finding.id: finding for finding in context.findings.values()}
        self.roots: dict[str, str] = {}

    def layer_of(self, finding: Finding) -> Layer:
        return self.context.layers.get(finding.rule, Layer.POD)

    def layer_as_root(self, finding: Finding) -> Layer:
        return self.context.layers.get(finding.id) or self.layer_of(finding)

    def explaining(self, finding: Finding, dimension: Dimension) -> list[Finding]:
        roots = self.context.roots_for(dimension)
        return roots if dimension[0] in _OUT_OF_REACH else [root for root in roots if self._is_in_time(root, finding)]

    def _is_in_time(self, root: Finding, symptom: Finding) -> bool:
        """Advice is about a standing state, whose start nobody knows. One object's troubles belong together."""
        if root.since - symptom.since <= REPORTING_LAG or root.id in self.undated or not root.severity.is_alarm:
            return True
        earlier = self.context.earlier(symptom.rule, symptom.ref)
        return root.ref == symptom.ref or (earlier is not None and earlier.caused_by == root.id)

    def link(self, finding: Finding, candidates: Iterable[Finding]) -> None:
        for root in candidates:
            above: str | None = root.id
            while above and above != finding.id:
                above = self.roots.get(above)
            if not above:
                self.roots[finding.id] = root.id
                return

    def roots_of_most(self, parts: Sequence[_Key], below: Finding) -> Iterator[Finding]:
        """Those that explain over half of the parts, and are in a lower layer than `below`. The nearest comes first."""
        found = [self.context.findings[part].id for part in parts if part in self.context.findings]
        for root_id, count in Counter(root_id for part_id in found for root_id in self._above(part_id)).items():
            root = self.by_id[root_id]
            is_lower = self.layer_as_root(root) < self.layer_of(below)
            if 2 * count > len(parts) and is_lower and self._is_in_time(root, below):
                yield root

    def _above(self, finding_id: str) -> Iterator[str]:
        while finding_id in self.roots:
            finding_id = self.roots[finding_id]
            yield finding_id
