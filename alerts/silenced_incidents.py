"""The incident that a silence was made from, so that it is listed by a title and not by its `group`."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Q

from alerts.models import IncidentRecord, Silence
from alerts.queries import visible_incidents
from store.accounts.viewer import Viewer
from store.bulk import batches
from store.models import AuditRecord
from store.queries.viewpoint import Viewpoint

_AUDITED_AS = "silence "


def incidents_of_silences(silences: Iterable[Silence], viewer: Viewer) -> dict[int, IncidentRecord]:
    """By each silence's id, and named as the viewer may see them."""
    grouped = [silence for silence in silences if silence.group]
    if not grouped:
        return {}
    visible = visible_incidents(Viewpoint(viewer))
    had = _incidents_by_group({silence.group for silence in grouped})
    ids = {silence.pk: _incident_at(silence.starts_at, had[silence.group]) for silence in grouped if had[silence.group]}
    incidents = {each.pk: each for batch in batches(set(ids.values())) for each in visible.filter(pk__in=batch)}
    return {silence: incidents[pk] for silence, pk in ids.items() if pk in incidents}


def audited_as(silence: Silence) -> str:
    return f"{_AUDITED_AS}{silence.pk}"


def incidents_of_audit_records(records: Iterable[AuditRecord], viewer: Viewer) -> dict[str, IncidentRecord]:
    """By the target of each record that is about a silence."""
    ids = [each.target.removeprefix(_AUDITED_AS) for each in records if each.action.startswith("silence.")]
    silences = list(Silence.objects.filter(pk__in=filter(str.isdecimal, ids)))
    incidents = incidents_of_silences(silences, viewer)
    return {audited_as(silence): incidents[silence.pk] for silence in silences if silence.pk in incidents}


def described(silence: Silence, viewer: Viewer) -> str:
    incident = incidents_of_silences([silence], viewer).get(silence.pk)
    if incident is None:
        return str(silence)
    return f"incident “{incident.title}”, {silence.matchers_in_words(but='group')}".removesuffix(", ")


def _incidents_by_group(groups: set[str]) -> defaultdict[str, list[tuple[datetime, str]]]:
    """When each opened, and its id. One with several stints may have had groups other than its own."""
    had = defaultdict(list)
    for batch in batches(groups):
        candidates = IncidentRecord.objects.filter(Q(group__in=batch) | Q(stints__1__isnull=False))
        for pk, opened_at, own, stints in candidates.values_list("pk", "opened_at", "group", "stints"):
            for group in {own, *(stint["group"] for stint in stints)}.intersection(batch):
                had[group].append((opened_at, pk))
    return had


def _incident_at(moment: datetime, incidents: list[tuple[datetime, str]]) -> str:
    """A group's trouble can come back. This is the latest by then, or else the first after."""
    return max((each for each in incidents if each[0] <= moment), default=min(incidents))[1]
