"""Open findings by their `group`, in the order that `health.engine.grouping` defines."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Case, Count, F, Max, Min, Q, QuerySet, When, Window
from django.db.models.functions import RowNumber

from health.downtime.wording import Lack, losses_line
from health.engine.grouping import OLD, finding_order, incident_order
from health.findings import SEVERITY_RANKS, Severity
from health.text.parts import Text
from store.models import FindingVersion
from store.queries.downtime import lacks_by_group
from store.queries.viewpoint import Viewpoint

SYMPTOMS_SHOWN = 5
SEVERITIES = {rank: severity for severity, rank in SEVERITY_RANKS.items()}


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
    # The workloads that it has down or short.
    lacks: list[Lack]

    @property
    def impact(self) -> Text:
        return losses_line(self.lacks)


def open_incidents(viewpoint: Viewpoint, start: int, stop: int, *, last: Collection[str] = ()) -> list[Incident]:
    """A slice of those with an alarm in them. Old ones come after the new, and among each, those in `last` do."""
    findings = viewpoint.open_findings().order_by()
    totals = findings.values_list("group", "cluster").annotate(
        latest=Max("since", filter=Q(severity_rank__gt=Severity.INFO.rank)),
        rank=Max("severity_rank"),
        size=Count("*"),
        first=Min("since"),
        first_name=Min("name"),
    )
    alarming = list(totals.filter(rank__gt=Severity.INFO.rank))
    limits = {
        pk: viewpoint.moment + timedelta(seconds=c.clock_offset_seconds) - OLD for pk, c in viewpoint.clusters.items()
    }
    old = {group for group, cluster, latest, *_ in alarming if latest < limits[cluster]}
    lacks = lacks_by_group(viewpoint)
    places = {
        group: (group in old, group in last, incident_order(rank, lacks[group], *figures), group)
        for group, _, _, rank, *figures in alarming
    }
    chosen = sorted(alarming, key=lambda total: places[total[0]])[start:stop]
    in_chosen = findings.filter(group__in=[group for group, *_ in chosen])
    leads = _first_of_each(in_chosen.filter(caused_by=""), 1)
    if len(leads) < len(chosen):
        # Their root is in a namespace that the viewer can't see.
        leads |= _first_of_each(in_chosen.exclude(group__in=list(leads)), 1)
    others = _first_of_each(in_chosen.exclude(pk__in=[lead.pk for (lead,) in leads.values()]), SYMPTOMS_SHOWN)
    # A poll may have landed since the totals were read.
    return [
        Incident(leads[group][0], SEVERITIES[rank], size - 1, others[group], group in old, lacks[group])
        for group, _, _, rank, size, *_ in chosen
        if group in leads
    ]


def _first_of_each(findings: QuerySet[FindingVersion], count: int) -> defaultdict[str, list[FindingVersion]]:
    has_no_chain = Case(When(facts__has_key="has_chain", then=0), default=1)
    order = (*finding_order(F("severity_rank"), F("is_past_event"), has_no_chain, F("since"), F("name")), "pk")
    ranked = findings.annotate(place=Window(RowNumber(), partition_by="group", order_by=order))
    places = dict(ranked.filter(place__lte=count).values_list("pk", "place"))
    by_group = defaultdict(list)
    for finding in sorted(findings.filter(pk__in=places), key=lambda finding: places[finding.pk]):
        by_group[finding.group].append(finding)
    return by_group
