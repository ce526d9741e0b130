"""An incident as a chain from its root to its symptoms, in which a workload and its pods are one link."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from health.engine.grouping import depths_in, precedence
from health.findings import Finding, Severity
from health.objects.custom_kinds import is_custom, plain_kind
from health.objects.meta import Ref
from health.text.parts import NOTHING, Name, Text
from health.text.saying import joined, listed, quote, say

_MOST_NAMED = 3
_MOST_LEVELS = 6


class Link(NamedTuple):
    subject: Ref
    # The one that gives its cause comes first.
    findings: list[Finding]
    # The subject of the link that explains it. None for a root.
    above: Ref | None
    depth: int

    @property
    def severity(self) -> Severity:
        return max((each.severity for each in self.findings), key=lambda severity: severity.rank)


def link_subject(finding: Finding) -> Ref:
    """A custom resource that owns pods is known both with its group and, as their workload, without it."""
    workload = finding.workload
    is_itself = workload == (plain_kind(finding.kind), finding.namespace, finding.name)
    return workload if workload and (is_itself or finding.kind in ("Pod", "Job", "ReplicaSet")) else finding.ref


def chain_of(findings: Iterable[Finding]) -> list[Link]:
    """Each link comes after the one that explains it."""
    by_id = {finding.id: finding for finding in findings}
    depths = depths_in(by_id)
    members: defaultdict[Ref, list[Finding]] = defaultdict(list)

    def order(finding: Finding) -> tuple[object, ...]:
        """A workload's own finding says more than that of one of its pods."""
        depth, *rest = precedence(finding, depths[finding.id])
        return depth, finding.kind == "Pod", *rest

    for finding in sorted(by_id.values(), key=order):
        members[link_subject(finding)].append(finding)
    links: dict[Ref, Link] = {}
    for subject, own in members.items():
        above = next(
            (each for each in map(link_subject, _upwards(own[0], depths[own[0].id], by_id)) if each in links), None
        )
        links[subject] = Link(subject, own, above, links[above].depth + 1 if above else 0)
    return list(links.values())


def _upwards(finding: Finding, depth: int, by_id: Mapping[str, Finding]) -> Iterator[Finding]:
    for _ in range(depth):
        yield (finding := by_id[finding.caused_by or ""])


def _name_of(link: Link) -> Text:
    """A custom resource that has no namespace may be a team's own, and is named to others only as their root."""
    subject, kind = link.subject, plain_kind(link.subject.kind)
    if link.above and is_custom(subject.kind) and not subject.namespace:
        return say("{kind} {name}", kind=kind, name=quote(subject, subject.name))
    return Text((Name(f"{kind} {subject.key}", subject),))


def chain_line(links: Sequence[Link]) -> Text:
    """`root → what it breaks → what that breaks`. Empty for a chain of one link."""
    levels: defaultdict[int, list[Text]] = defaultdict(list)
    for link in links:
        levels[min(link.depth, _MOST_LEVELS - 1)].append(_name_of(link))
    named = (listed(levels[depth], _MOST_NAMED) for depth in sorted(levels))
    return say("Chain: {levels}.", levels=joined(named, " → ")) if len(levels) > 1 else NOTHING
