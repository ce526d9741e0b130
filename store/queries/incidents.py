"""Open findings folded under their roots, worst first."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, F, Max, Window
from django.db.models.functions import RowNumber

from health.findings import SEVERITY_RANKS, Severity
from store.bulk import batches
from store.models import FindingVersion
from store.queries.viewpoint import Viewpoint

SYMPTOMS_SHOWN = 5
IDS_AT_ONCE = 10_000
RANKED_BY = ("finding_id", "severity_rank", "since", "pk")
SEVERITIES = {rank: severity for severity, rank in SEVERITY_RANKS.items()}


@dataclass(frozen=True, slots=True)
class Incident:
    root: FindingVersion
    # The worst of the root and all that follows from it.
    severity: Severity
    # Counts the symptoms of symptoms too.
    symptom_count: int
    worst_symptoms: list[FindingVersion]


def open_incidents(viewpoint: Viewpoint, start: int, stop: int) -> list[Incident]:
    """A slice of those with an alarm in them: by severity, then by size, then oldest first."""
    sizes, ranks, with_symptoms = _totals_below(viewpoint)
    # Only a root with symptoms can rank higher than its own severity and age put it.
    worst = viewpoint.open_findings().filter(caused_by="").values_list(*RANKED_BY)[:stop]
    candidates = {*worst, *with_symptoms}
    ranked = sorted((-max(rank, ranks[id_]), -sizes[id_], since, id_, pk) for id_, rank, since, pk in candidates)
    chosen = [(pk, SEVERITIES[-rank]) for rank, *_, pk in ranked[start:stop] if SEVERITIES[-rank].is_alarm]
    rows = viewpoint.rows(FindingVersion).in_bulk([pk for pk, _ in chosen])
    symptoms = _worst_symptoms(viewpoint, [row.finding_id for row in rows.values()])
    return [
        Incident(rows[pk], severity, sizes[rows[pk].finding_id], symptoms[rows[pk].finding_id])
        for pk, severity in chosen
    ]


def _totals_below(viewpoint: Viewpoint) -> tuple[Counter[str], Counter[str], list[tuple[Any, ...]]]:
    """For each root, how many findings follow from it and their worst rank; and those roots."""
    findings = viewpoint.open_findings().order_by()
    direct = list(
        findings.exclude(caused_by="").values_list("caused_by").annotate(size=Count("*"), rank=Max("severity_rank"))
    )
    causes = [
        cause
        for batch in batches([cause_id for cause_id, _, _ in direct], IDS_AT_ONCE)
        for cause in findings.filter(finding_id__in=batch).values_list(*RANKED_BY, "caused_by")
    ]
    parents = {cause[0]: cause[-1] for cause in causes if cause[-1]}
    sizes: Counter[str] = Counter()
    ranks: Counter[str] = Counter()
    for root, count, rank in direct:
        passed = set()
        while root in parents and root not in passed:
            passed.add(root)
            root = parents[root]
        sizes[root] += count
        ranks[root] = max(ranks[root], rank)
    return sizes, ranks, [cause[:-1] for cause in causes if not cause[-1]]


def _worst_symptoms(viewpoint: Viewpoint, root_ids: list[str]) -> defaultdict[str, list[FindingVersion]]:
    place = Window(RowNumber(), partition_by="caused_by", order_by=[F("severity_rank").desc(), "since", "finding_id"])
    direct = viewpoint.open_findings().filter(caused_by__in=root_ids).order_by()
    worst = direct.annotate(place=place).filter(place__lte=SYMPTOMS_SHOWN).values_list("pk", flat=True)
    by_root = defaultdict(list)
    for symptom in viewpoint.findings().filter(pk__in=list(worst)):
        by_root[symptom.caused_by].append(symptom)
    return by_root
