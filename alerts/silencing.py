"""Who silenced an alarm, and until when. Its team is told that much even of a silence that it may not see."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from alerts.deciding.matching import as_their_teams, is_silenced, with_teams_copies
from alerts.deciding.state import Alarm, Standing
from alerts.models import IncidentRecord, Silence
from alerts.models.silences import silences_in_force
from alerts.queries import visible_incidents, visible_silences
from alerts.state.load_and_save import read_alarms
from health.engine.grouping import roots_of
from health.text.scoping import SYSTEM_NAMESPACES
from store.accounts.viewer import Viewer
from store.bulk import batches
from store.models import FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint
from store.scope.grants import Scope

MOST_INCIDENTS = 200
_MOST_NAMED = 3
# With its roots, nearest first.
_Rooted = tuple[Alarm, Sequence[Alarm]]


@dataclass(frozen=True, slots=True)
class Silencing:
    author: str
    # For a silence that repeats, the end of the window.
    until: datetime
    is_partial: bool
    # These two only if the reader may see the silence. Its reason and matchers can name other teams.
    silence_id: int | None
    reason: str


def silencings_of_incidents(incidents: Collection[IncidentRecord], viewpoint: Viewpoint) -> dict[str, list[Silencing]]:
    """By id: those in force on its alarms or, if it has none left and was never sent, those that kept it quiet."""
    now = viewpoint.moment
    spans = {each: span for each in incidents if (span := _time_to_explain(each, now))}
    if viewpoint.at or not spans:
        return {}
    earliest = min(span.start for span in spans.values())
    silences = list(Silence.objects.filter(starts_at__lte=now, ends_at__gt=earliest))
    timed = {incident: list(_in_force_during(span, silences)) for incident, span in spans.items()}
    alarms = _alarms_by_group(incident for incident in spans if timed[incident])
    visible, found = _visible_ids(viewpoint.viewer) if alarms else set(), {}
    for incident in spans:
        by_id = {each.id: each for group in _groups_of(incident) for each in alarms[group]}
        theirs = _readers_alarms(by_id, viewpoint.viewer.scope.in_cluster(incident.cluster_id))
        if silencings := _silencings(timed[incident], incident.cluster.name, theirs, visible):
            found[incident.pk] = silencings
    return found


def silencings_of_finding(finding: FindingVersion, viewer: Viewer, now: datetime) -> list[Silencing]:
    timed = list(_in_force_during(TimeRange(now, now), silences_in_force(now)))
    if not timed:
        return []
    its_group = FindingVersion.objects.filter(CURRENT, OPEN, cluster=finding.cluster_id, group=finding.group)
    could_be_roots = Q(finding_id__in=its_group.values("caused_by"))
    by_id = {each.id: each for each in read_alarms(its_group.filter(could_be_roots | Q(pk=finding.pk)))}
    itself = [each for each in by_id.values() if each.id == finding.finding_id]
    scope = viewer.scope.in_cluster(finding.cluster_id)
    own = [each for each in as_their_teams(itself) if scope.namespaces and scope.has_namespace(each.namespace)]
    rooted = [(each, roots_of(each, by_id)) for each in own or itself]
    return _silencings(timed, finding.cluster.name, rooted, _visible_ids(viewer))


def silenced_by_others(viewer: Viewer) -> list[tuple[IncidentRecord, list[Silencing]]]:
    """The reader's open incidents that are covered by silences which are not in the reader's own list."""
    viewpoint = Viewpoint(viewer)
    if viewer.scope.is_everything or not silences_in_force(viewpoint.moment):
        return []
    incidents = list(visible_incidents(viewpoint).filter(ended_at=None, quiet_since=None)[:MOST_INCIDENTS])
    found = silencings_of_incidents(incidents, viewpoint)
    hidden = ((each, [one for one in found.get(each.pk, ()) if one.silence_id is None]) for each in incidents)
    return [(incident, silencings) for incident, silencings in hidden if silencings]


def _has_alarms(incident: IncidentRecord) -> bool:
    return not (incident.ended_at or incident.quiet_since)


def _time_to_explain(incident: IncidentRecord, now: datetime) -> TimeRange | None:
    if incident.standing == Standing.SILENCED and not _has_alarms(incident):
        return TimeRange(incident.opened_at, incident.closed_at or now)
    is_expected_back = incident.longest_gap and not incident.ended_at
    return TimeRange(now, now) if _has_alarms(incident) or is_expected_back else None


def _in_force_during(span: TimeRange, silences: Iterable[Silence]) -> Iterator[tuple[Silence, datetime]]:
    """Each with the end of its window."""
    for silence in silences:
        window = next(silence.windows(span.start), None)
        if window and window.start <= span.end:
            yield silence, window.end


def _groups_of(incident: IncidentRecord) -> set[str]:
    stints = (stint for stint in incident.stints if not (stint.get("until") and _has_alarms(incident)))
    return {stint["group"] for stint in stints} or {incident.group}


def _alarms_by_group(incidents: Iterable[IncidentRecord]) -> defaultdict[str, list[Alarm]]:
    """Of all namespaces, as the alert cycle has them: a silence can work through a root that the reader can't see."""
    found = defaultdict(list)
    for batch in batches(incidents, MOST_INCIDENTS):
        wanted = Q(*(Q(_while_it_lasted(each), group__in=_groups_of(each)) for each in batch), _connector=Q.OR)
        for alarm in read_alarms(FindingVersion.objects.filter(OPEN, wanted)):
            found[alarm.group].append(alarm)
    return found


def _while_it_lasted(incident: IncidentRecord) -> Q:
    if _has_alarms(incident):
        return CURRENT
    begun = Q(valid_from__lte=incident.closed_at) if incident.closed_at else Q()
    return begun & (CURRENT | Q(valid_to__gt=incident.opened_at))


def _readers_alarms(by_id: Mapping[str, Alarm], scope: Scope) -> list[_Rooted]:
    """A team that has no alarm of its own in an incident, as when it only lost replicas, gets a shared root's."""
    alarms = [each for each in by_id.values() if each.severity.is_alarm]
    if scope.namespaces is not None:
        own = [each for each in with_teams_copies(alarms) if scope.has_namespace(each.namespace)]
        alarms = own or [each for each in alarms if not each.caused_by and each.namespace in {"", *SYSTEM_NAMESPACES}]
    return [(each, roots_of(each, by_id)) for each in alarms]


def _visible_ids(viewer: Viewer) -> set[int]:
    return set(visible_silences(viewer).values_list("pk", flat=True))


def _silencings(
    timed: Iterable[tuple[Silence, datetime]], cluster: str, alarms: Sequence[_Rooted], visible: set[int]
) -> list[Silencing]:
    """Those that cover the most, for the longest, come first."""
    found = []
    for silence, until in timed:
        matchers = [silence.matchers]
        if covered := sum(is_silenced(matchers, cluster, alarm, roots) for alarm, roots in alarms):
            seen = (silence.pk, silence.reason) if silence.pk in visible else (None, "")
            found.append(Silencing(silence.author, until, covered < len(alarms), *seen))
    return sorted(found, key=lambda each: (not each.is_partial, each.until), reverse=True)[:_MOST_NAMED]
