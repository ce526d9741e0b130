"""Open findings by their `group`, in the order that `health.engine.grouping` defines."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import Any, NamedTuple

from django.db.models import Case, Count, F, Max, Min, Q, QuerySet, When, Window
from django.db.models.functions import RowNumber

from health.downtime.wording import Lack, losses_line
from health.engine.grouping import OLD, finding_order, incident_order
from health.findings import Severity
from health.text.parts import Text
from store.models import FindingVersion
from store.queries.viewpoint import Viewpoint

SYMPTOMS_SHOWN = 5
SEVERITIES = {severity.rank: severity for severity in Severity}


@dataclass(frozen=True, slots=True)
class Incident:
    # The finding that gives its cause.
    root: FindingVersion
    # That of its worst finding.
    severity: Severity
    # All its other findings, and the first few of them.
    symptom_count: int
    worst_symptoms: list[FindingVersion]
    # All its alarms began over a day ago.
    is_old: bool
    groups: list[str]
    # The workloads that it has down or short.
    lacks: list[Lack]

    @property
    def impact(self) -> Text:
        return losses_line(self.lacks)


class _Total(NamedTuple):
    group: str
    cluster: int
    # When its latest alarm began.
    latest: datetime
    rank: int
    size: int
    first: datetime
    first_name: str
    criticals: int
    alarms: int

    @property
    def least_rank_shown(self) -> int:
        """There are enough findings of this severity or worse for its worst symptoms, even if one is its lead."""
        at_least = {Severity.CRITICAL: self.criticals, Severity.WARNING: self.alarms}
        return next((each for each, count in at_least.items() if count > SYMPTOMS_SHOWN), Severity.INFO).rank


def open_incidents(
    viewpoint: Viewpoint,
    start: int,
    stop: int,
    *,
    last: Collection[str] = (),
    records: Mapping[str, str] = MappingProxyType({}),
    lacks: Mapping[str, list[Lack]] = MappingProxyType({}),
) -> list[Incident]:
    """A slice of those with an alarm in them. Old ones come after the new, and among each, the groups in `last` do.

    Groups with the same entry in `records` are one incident, as those are that a root leaves behind when it recovers.
    `lacks` is by that entry or, for a group with none, by the group.
    """
    findings = viewpoint.open_findings().order_by()
    is_alarm = Q(severity_rank__gt=Severity.INFO.rank)
    totals = findings.values_list("group", "cluster").annotate(
        latest=Max("since", filter=is_alarm),
        rank=Max("severity_rank"),
        size=Count("*"),
        first=Min("since"),
        first_name=Min("name"),
        criticals=Count("pk", filter=Q(severity_rank=Severity.CRITICAL.rank)),
        alarms=Count("pk", filter=is_alarm),
    )
    parts: defaultdict[str, list[_Total]] = defaultdict(list)
    for total in map(_Total._make, totals.filter(rank__gt=Severity.INFO.rank)):
        parts[records.get(total.group, total.group)].append(total)
    limits = {
        pk: viewpoint.moment + timedelta(seconds=c.clock_offset_seconds) - OLD for pk, c in viewpoint.clusters.items()
    }
    old = {key for key, own in parts.items() if all(each.latest < limits[each.cluster] for each in own)}

    def place(key: str) -> tuple[Any, ...]:
        groups, _, _, ranks, sizes, firsts, names, *_ = zip(*parts[key], strict=True)
        order = incident_order(max(ranks), lacks.get(key, []), sum(sizes), min(firsts), min(names))
        return key in old, all(group in last for group in groups), order, groups

    chosen = {key: [each.group for each in parts[key]] for key in sorted(parts, key=place)[start:stop]}
    in_chosen = findings.filter(group__in=[group for groups in chosen.values() for group in groups])
    leads = _first_of_each(in_chosen.filter(caused_by=""), 1)
    if len(leads) < sum(map(len, chosen.values())):
        # Their root is in a namespace that the viewer can't see.
        leads |= _first_of_each(in_chosen.exclude(group__in=list(leads)), 1)
    worst = findings.filter(_could_be_shown([each for key in chosen for each in parts[key]]))
    others = _first_of_each(worst.exclude(pk__in=[lead.pk for (lead,) in leads.values()]), SYMPTOMS_SHOWN)
    incidents = []
    for key, groups in chosen.items():
        # A poll may have landed since the totals were read.
        if tops := sorted((lead for group in groups for lead in leads.get(group, ())), key=_order_of):
            symptoms = [*tops[1:], *(each for group in groups for each in others[group])][:SYMPTOMS_SHOWN]
            severity, size = SEVERITIES[max(each.rank for each in parts[key])], sum(each.size for each in parts[key])
            incidents.append(Incident(tops[0], severity, size - 1, symptoms, key in old, groups, lacks.get(key, [])))
    return incidents


def _could_be_shown(totals: list[_Total]) -> Q:
    groups = defaultdict(list)
    for total in totals:
        groups[total.least_rank_shown].append(total.group)
    wanted = (Q(group__in=each, severity_rank__gte=rank) for rank, each in groups.items())
    return Q(Q(pk__in=[]), *wanted, _connector=Q.OR)


def _order_of(finding: FindingVersion) -> tuple[Any, ...]:
    has_no_chain = "has_chain" not in finding.facts
    return finding_order(finding.severity_rank, finding.is_past_event, has_no_chain, finding.since, finding.name)


def _first_of_each(findings: QuerySet[FindingVersion], count: int) -> defaultdict[str, list[FindingVersion]]:
    has_no_chain = Case(When(facts__has_key="has_chain", then=0), default=1)
    order = (*finding_order(F("severity_rank"), F("is_past_event"), has_no_chain, F("since"), F("name")), "pk")
    ranked = findings.annotate(place=Window(RowNumber(), partition_by="group", order_by=order))
    places = dict(ranked.filter(place__lte=count).values_list("pk", "place"))
    by_group = defaultdict(list)
    for finding in sorted(findings.filter(pk__in=places), key=lambda finding: places[finding.pk]):
        by_group[finding.group].append(finding)
    return by_group
