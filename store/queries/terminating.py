"""How many of some pods are terminating and stuck, now and over time. Samples count only whole clusters."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from django.db.models import Exists, F, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from store.config.file import current_config
from store.models import FindingVersion, PodVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.queries.dialects import in_outer_cluster
from store.queries.filters import PodFilter
from store.queries.parameters import Parameters
from store.queries.series import Series
from store.queries.viewpoint import Viewpoint

STUCK = "pod-stuck-terminating"
_MOST_VERSIONS = 20_000


def stuck_among(viewpoint: Viewpoint, pods: QuerySet[PodVersion]) -> QuerySet[FindingVersion]:
    key = Concat(Value("Pod/"), OuterRef("namespace"), Value("/"), OuterRef("name"), output_field=TextField())
    return viewpoint.open_findings().filter(Exists(pods.filter(in_outer_cluster(), key=key)), rule=STUCK)


def terminating_series(viewpoint: Viewpoint, filters: Parameters, sampled: Series) -> Series:
    """`sampled` with the figures of only the pods that `filters` choose. Where no version is kept, unknown."""
    known_from = viewpoint.present - current_config().retention.objects
    overlaps = CURRENT | Q(valid_to__gt=max(sampled.times[0], known_from))
    versions = viewpoint.past_versions(PodVersion).filter(overlaps, deletion_at__isnull=False)
    latest = PodFilter(filters, versions.order_by(F("valid_to").desc(nulls_first=True))).filtered()
    columns = ("cluster", "namespace", "name", "valid_from", "valid_to")
    pods = list(latest.values_list(*columns)[:_MOST_VERSIONS])
    if len(pods) == _MOST_VERSIONS:
        known_from = max(known_from, pods[-1][4] or viewpoint.present)
    names = {pod[:3] for pod in pods}
    findings = viewpoint.past_versions(FindingVersion).filter(overlaps, OPEN, rule=STUCK).order_by()
    stuck = [finding for finding in findings.values_list(*columns) if finding[:3] in names] if names else []

    def figure(rows: Iterable[tuple[int, str, str, datetime, datetime | None]]) -> list[int | None]:
        peaks = _peaks([row[3:] for row in rows], sampled)
        steps = zip(peaks, sampled.times, sampled.clusters, strict=True)
        return [peak if clusters and start >= known_from else None for peak, start, clusters in steps]

    return replace(sampled, figures={"pods_terminating": figure(pods), "pods_stuck": figure(stuck)})


def _peaks(periods: list[tuple[datetime, datetime | None]], sampled: Series) -> list[int]:
    """The most that overlap at any moment of each step."""
    turns = Counter(start for start, _ in periods)
    turns.subtract(end for _, end in periods if end)
    pending, level, peaks = sorted(turns, reverse=True), 0, []
    for start in sampled.times:
        while pending and pending[-1] <= start:
            level += turns[pending.pop()]
        peak = level
        while pending and pending[-1] < start + sampled.step:
            level += turns[pending.pop()]
            peak = max(peak, level)
        peaks.append(peak)
    return peaks
