"""Choose each finding's root. `docs/architecture.md` tells how."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from health.engine.context import Context
from health.engine.grouping import Tops, roots_over
from health.engine.troubles import REPORTING_LAG, Layer, RootOfMost, Shown, Suspect
from health.findings import Finding


class Clues(Struct, frozen=True, gc=False):
    """What a verdict says about where its root may be."""

    suspects: Sequence[Suspect]
    # False if the finding's `since` is only when it was first seen.
    is_dated: bool


def choose_roots(context: Context, clues: Mapping[str, Clues], layers: Mapping[str, Layer]) -> dict[str, str | None]:
    """By id, the root of each finding that doesn't rest. No finding is its own root, however far one follows them.

    `clues` has an entry for each finding that was judged in this poll. The others keep the root that they had.
    `layers` is by rule.
    """
    found = context.found
    by_id, explained = found.by_id, {trouble for trouble, _ in found.explainers}
    # One that rests may have got a better root.
    found.awake |= {picked.id: None for trouble in found.explainers if (picked := found.get(*trouble))}
    links = _Links(context, clues, layers)
    for finding in map(by_id.__getitem__, links.roots):
        if own := clues.get(finding.id):
            candidates = links.first_accounting_for(finding, own.suspects)
        else:
            candidates = [by_id[finding.caused_by]] if finding.caused_by in by_id else []
        if finding.trouble in explained and (explainers := found.explainers.get(finding.trouble_of)):
            candidates = [*candidates, *links.in_time(explainers, finding)]
        if len(candidates) > 1:
            candidates = sorted(candidates, key=lambda root: layers[root.rule])
        links.link(finding, candidates)
    # Votes come last, as they count the links of others.
    for finding_id, each in clues.items():
        for vote in each.suspects:
            if isinstance(vote, RootOfMost) and not links.roots[finding_id]:
                links.link(found.by_id[finding_id], links.winners(vote, found.by_id[finding_id]))
    return links.roots


class _Links:
    def __init__(self, context: Context, clues: Mapping[str, Clues], layers: Mapping[str, Layer]) -> None:
        self._found, self._earlier, self._layers = context.found, context.earlier, layers
        self._undated = {finding_id for finding_id, each in clues.items() if not each.is_dated}
        self.roots: dict[str, str | None] = dict.fromkeys(context.found.awake)
        self._root_of = roots_over(context.found, self.roots)
        self._tops = Tops(self._root_of)
        self._explaining = set(context.found.roots_of_resting)

    def first_accounting_for(self, symptom: Finding, suspects: Iterable[Suspect]) -> list[Finding]:
        for suspect in suspects:
            if not isinstance(suspect, RootOfMost):
                roots = self._found.accounting_for(suspect)
                if roots := roots if isinstance(suspect, Shown) else self.in_time(roots, symptom):
                    return roots
        return []

    def in_time(self, roots: Iterable[Finding], symptom: Finding) -> list[Finding]:
        return [root for root in roots if self._is_in_time(root, symptom)]

    def _is_in_time(self, root: Finding, symptom: Finding) -> bool:
        """Advice is about a standing state, whose start nobody knows. One object's troubles belong together."""
        if root.since - symptom.since <= REPORTING_LAG or root.id in self._undated or not root.severity.is_alarm:
            return True
        earlier = self._earlier.get(symptom.rule, symptom.ref)
        return root.ref == symptom.ref or (earlier is not None and earlier.caused_by == root.id)

    def link(self, finding: Finding, candidates: Iterable[Finding]) -> None:
        """To the first that would not close a circle, as one would that leads up to `finding`."""
        for root in candidates:
            if (self._tops.of(root.id) if finding.id in self._explaining else root.id) != finding.id:
                self.roots[finding.id] = root.id
                self._explaining.add(root.id)
                return

    def winners(self, vote: RootOfMost, symptom: Finding) -> Iterator[Finding]:
        """The nearest comes first."""
        voters = [finding.id for trouble in vote.troubles if (finding := self._found.get(*trouble))]
        for root_id, count in Counter(root_id for voter in voters for root_id in self._above(voter)).items():
            root = self._found.by_id[root_id]
            has_majority = 2 * count > len(vote.troubles)
            if has_majority and self._layers[root.rule] < vote.below and self._is_in_time(root, symptom):
                yield root

    def _above(self, finding_id: str) -> Iterator[str]:
        while root_id := self._root_of(finding_id):
            yield (finding_id := root_id)
