"""Which open findings and incidents a silence covers. Pages get the answer that the alert cycle does."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import Count, QuerySet

from alerts.deciding.matching import Matchers, is_silenced
from alerts.deciding.state import Alarm
from alerts.state.load_and_save import read_alarms
from health.engine.grouping import roots_of
from health.findings import Severity
from store.bulk import batches
from store.models import FindingVersion


def covered_findings(findings: QuerySet[FindingVersion], cluster: str, silences: Sequence[Matchers]) -> list[Alarm]:
    """`findings` are the open ones of that cluster."""
    matched = {each.id: each for silence in silences for each in _matched(findings, cluster, silence)}
    # Symptoms are covered through their root, and are in its group.
    with_symptoms = {
        root.group for root in matched.values() if any(each.cover_symptoms_of(cluster, root) for each in silences)
    }
    by_id = matched | {f.id: f for ids in batches(with_symptoms) for f in read_alarms(findings.filter(group__in=ids))}
    return [each for each in by_id.values() if is_silenced(silences, cluster, each, roots_of(each, by_id))]


def silenced_groups(findings: QuerySet[FindingVersion], cluster: str, silences: Sequence[Matchers]) -> set[str]:
    """The incidents that have no alarm left to send."""
    covered = Counter(each.group for each in covered_findings(findings, cluster, silences) if each.severity.is_alarm)
    alarms = findings.filter(severity_rank__gt=Severity.INFO.rank).order_by()
    sizes = alarms.values_list("group").annotate(Count("pk")) if covered else ()
    return {group for group, size in sizes if covered[group] >= size}


def _matched(findings: QuerySet[FindingVersion], cluster: str, silence: Matchers) -> list[Alarm]:
    if silence.cluster not in ("", cluster):
        return []
    plain = {field: getattr(silence, field) for field in ("namespace", "node", "rule", "severity", "group")}
    candidates = findings.filter(**{field: text for field, text in plain.items() if text and "*" not in text})
    return [finding for finding in read_alarms(candidates) if silence.cover(cluster, finding)]
