"""What an incident is: the findings with one `group`. `check`, the pages, REST, silences and messages all go by it."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from hashlib import blake2b
from typing import Any, TypeVar

from msgspec.structs import replace

from health.downtime.spells import Spell
from health.downtime.wording import Lack, impact_order
from health.engine.finding_index import FindingIndex
from health.engine.troubles import Trouble
from health.findings import Finding

_F = TypeVar("_F", bound=Finding)
# An incident whose alarms all began this long ago is listed apart from what is new.
OLD = timedelta(days=1)


class Tops:
    """The uppermost root of each finding, at a cost that doesn't grow with the chain. A top may still get a root."""

    def __init__(self, root_of: Callable[[str], str | None]) -> None:
        self._root_of = root_of
        self._shortcuts: dict[str, str] = {}

    def of(self, finding_id: str) -> str:
        passed = []
        while above := self._shortcuts.get(finding_id) or self._root_of(finding_id):
            passed.append(finding_id)
            finding_id = above
        self._shortcuts.update(dict.fromkeys(passed[:-1], finding_id))
        return finding_id


def roots_over(found: FindingIndex, roots: Mapping[str, str | None]) -> Callable[[str], str | None]:
    """A finding that has no entry in `roots` keeps the root that it has."""
    return lambda finding_id: roots[finding_id] if finding_id in roots else found.root_of(finding_id)


def form_groups(
    cluster: str, found: FindingIndex, roots: Mapping[str, str | None], advice_rules: Container[str] = ()
) -> None:
    """Gives the findings in `roots` that `caused_by`, and each finding the `group` of its uppermost root."""
    by_id, root_of = found.by_id, roots_over(found, roots)
    top_of = Tops(root_of).of

    @cache
    def group_below(root_id: str) -> str:
        top = by_id[top_of(root_id)]
        # With no cause of its own to tell, a pod's trouble stays with its workload's outage.
        if top.cause == "unknown" and top.kind == "Pod" and top.workload:
            outage = found.get(Trouble.DOES_NOT_SERVE, top.workload)
            top = by_id[top_of(outage.id)] if outage and root_of(outage.id) else top
        # Advice and past events get a group of their own, apart from the workload's outage.
        is_aside = not top.severity.is_alarm and (top.is_past_event or top.rule in advice_rules)
        return _group_key(cluster, f"{top.rule}/{subject_of(top)}" if is_aside and top.namespace else subject_of(top))

    for finding in list(by_id.values()):
        root = roots.get(finding.id, finding.caused_by)
        group = group_below(root or finding.id)
        if root != finding.caused_by or group != finding.group:
            found.put(replace(finding, caused_by=root, group=group))


def _group_key(cluster: str, subject: str) -> str:
    """A hash, so that it gives away no name.

    Open incidents are stored with their group, so a change here needs a migration, or they are announced again.
    """
    return blake2b(f"{cluster}\0{subject}".encode(errors="replace"), digest_size=10).hexdigest()


def subject_of(finding: Finding) -> str:
    """What findings without a root must have in common to be one incident."""
    if finding.facts.group_key:
        return f"{finding.rule}/{finding.facts.group_key}"
    if finding.facts.becomes:
        return finding.facts.becomes
    if finding.workload_name and finding.kind != "Node":
        return f"{finding.workload_kind}/{finding.namespace}/{finding.workload_name}"
    # Two troubles of one node or cluster are two incidents, or a lasting small one would hide a new big one.
    return str(finding.ref) if finding.namespace else finding.id


def roots_of(finding: _F, by_id: Mapping[str, _F]) -> list[_F]:
    """Its root, that one's root, and so on, as far as `by_id` has them."""
    chain, last = {finding.id: finding}, finding
    while (root := by_id.get(last.caused_by or "")) and root.id not in chain:
        last = chain[root.id] = root
    return [*chain.values()][1:]


def depths_in(by_id: Mapping[str, Finding]) -> dict[str, int]:
    """For each, how many `roots_of` it has."""
    depths: dict[str, int] = {}
    for finding in by_id.values():
        unknown: dict[str, None] = {}
        at = finding.id
        while at in by_id and at not in depths and at not in unknown:
            unknown[at] = None
            at = by_id[at].caused_by or ""
        for depth, each in enumerate(reversed(unknown), depths.get(at, -1) + 1):
            depths[each] = depth
    return depths


def finding_order(rank: Any, is_past_event: Any, has_no_chain: Any, since: Any, name: Any) -> tuple[Any, ...]:
    """The worst first, then what still lasts, then what explains others, then the oldest.

    It takes a finding's values, or a query's columns.
    """
    return -rank, is_past_event, has_no_chain, since, name


def precedence(finding: Finding, depth: int) -> tuple[Any, ...]:
    """The order within an incident. Causes come before their symptoms."""
    rank, has_no_chain = finding.severity.rank, not finding.facts.has_chain
    return depth, *finding_order(rank, finding.is_past_event, has_no_chain, finding.since, finding.name)


def incident_order(rank: int, lacks: Sequence[Lack], size: int, since: datetime, name: str) -> tuple[Any, ...]:
    """By severity, then impact, then size, then age. `since` and `name` are the least among its findings."""
    return -rank, *impact_order(lacks), -size, since, name


def by_incident(findings: Iterable[Finding], spells: Iterable[Spell] = ()) -> list[list[Finding]]:
    """Each starts with the finding that gives its cause."""

    lacks = defaultdict(list)
    for spell in spells:
        if spell.subject.kind != "Node":
            lacks[spell.group].append(Lack(spell.subject, spell.available, spell.desired))

    def order(group: list[Finding]) -> tuple[Any, ...]:
        rank = max(finding.severity.rank for finding in group)
        return incident_order(
            rank, lacks[group[0].group], len(group), min(f.since for f in group), min(f.name for f in group)
        )

    by_id = {finding.id: finding for finding in findings}
    groups, depths = defaultdict(list), depths_in(by_id)
    for finding in sorted(by_id.values(), key=lambda finding: precedence(finding, depths[finding.id])):
        groups[finding.group or finding.id].append(finding)
    return sorted(groups.values(), key=order)
