"""The one query behind a handover's page, Markdown and JSON. Each part is cut short, however much happened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Generic, NamedTuple, TypeVar

from django.db.models import F, Q
from django.db.models.functions import Coalesce

from alerts.deciding.state import Standing
from alerts.history.handover.recurring import times_by_latest
from alerts.history.handover.shift import Shift
from alerts.history.story import Story
from alerts.models import IncidentEvent, IncidentRecord, Silence
from alerts.notes import may_read
from alerts.ordering import ids_worst_first
from alerts.queries import lacks_of_incidents, visible_incidents, visible_silences
from alerts.silenced_incidents import incidents_of_silences
from alerts.silencing import Silencing, silencings_of_incidents
from health.downtime.wording import Lack, in_brief
from health.text.parts import Text
from store.queries.clusters import Sight, cluster_statuses
from store.queries.downtime import Loss
from store.queries.parameters import TimeRange

T = TypeVar("T")

MOST_ROWS = 15
MOST_LOSSES = 3
_LOOKING_AHEAD = timedelta(days=1)
_LOOKING_BACK = timedelta(days=7)
_NOT_MISSED = (Sight.LIVE, Sight.PARTIAL, Sight.REMOVED)


@dataclass(frozen=True)
class Part(Generic[T]):
    rows: Sequence[T]
    count: int

    @property
    def left_out(self) -> int:
        return self.count - len(self.rows)


class StillOpen(NamedTuple):
    incident: IncidentRecord
    lacking: Text
    silencings: Sequence[Silencing]

    @property
    def severity(self) -> str:
        return self.incident.visible_severity or self.incident.severity

    @property
    def untold(self) -> str:
        """Why the routes have told nobody. Silences are given apart."""
        is_untold = self.incident.standing in (Standing.NO_ROUTE, Standing.OUT_OF_HOURS)
        return self.incident.get_standing_display() if is_untold else ""

    @property
    def unclaimed(self) -> str:
        """Empty if someone has all of it, or the reader's part."""
        if self.incident.acknowledged:
            return ""
        return "Nobody has the whole of it." if self.incident.acknowledgements else "Nobody has it."


class Ended(NamedTuple):
    incident: IncidentRecord
    seconds: float
    losses: Part[Loss]


class SilenceAhead(NamedTuple):
    silence: Silence
    window: TimeRange
    incident: IncidentRecord | None


class Recurring(NamedTuple):
    # The latest.
    incident: IncidentRecord
    times: int
    times_in_shift: int


@dataclass(frozen=True, kw_only=True)
class Handover:
    shift: Shift
    # Of these, a quiet handover says nothing.
    unseen_clusters: Sequence[str]
    open: Part[StillOpen]
    ended: Part[Ended]
    notes: Part[IncidentEvent]
    silences: Part[SilenceAhead]
    recurring: Part[Recurring]
    counted_since: datetime


def handover_of(shift: Shift) -> Handover:
    viewpoint, counted_since = shift.viewpoint, min(shift.span.start, shift.span.end - _LOOKING_BACK)
    lacks, times = lacks_of_incidents(viewpoint), times_by_latest(shift, counted_since)
    opened, ended, recurring = map(_first, (_open_ids(shift, lacks), _ended_ids(shift), list(times)))
    # All at once, as wording them for a team is the costly step.
    shown = visible_incidents(viewpoint).filter(pk__in=[*opened.rows, *ended.rows, *recurring.rows])
    by_id = {each.pk: each for each in shown}

    def loaded(ids: Part[str]) -> list[IncidentRecord]:
        return [by_id[pk] for pk in ids.rows if pk in by_id]

    silenced = silencings_of_incidents(loaded(opened), viewpoint)
    still_open = [StillOpen(each, in_brief(lacks[each.pk]), silenced.get(each.pk, [])) for each in loaded(opened)]
    return Handover(
        shift=shift,
        unseen_clusters=[status.name for status in cluster_statuses(viewpoint) if status.sight not in _NOT_MISSED],
        open=Part(still_open, opened.count),
        ended=Part([_with_its_cost(Story(each, viewpoint)) for each in loaded(ended)], ended.count),
        notes=_notes(shift),
        silences=_first(_silences(shift)),
        recurring=Part([Recurring(each, *times[each.pk]) for each in loaded(recurring)], recurring.count),
        counted_since=counted_since,
    )


def _first(rows: Sequence[T], most: int = MOST_ROWS) -> Part[T]:
    return Part(rows[:most], len(rows))


def _open_ids(shift: Shift, lacks: Mapping[str, list[Lack]]) -> list[str]:
    """Worst first, whenever they began."""
    return ids_worst_first(shift.incidents(state="open").annotate(shown_severity=F("severity")), shift.viewpoint, lacks)


def _ended_ids(shift: Shift) -> list[str]:
    """First those that are still open in a pager, then the critical ones, then the longest."""
    rows = shift.incidents(**shift.ended_filters).order_by()
    keys = rows.values_list("left_open", "critical_at", Coalesce("began_at", "opened_at"), "ended_at", "pk")
    places = sorted((not left, not critical, began - ended, ended, pk) for left, critical, began, ended, pk in keys)
    return [pk for *_, pk in places]


def _with_its_cost(story: Story) -> Ended:
    return Ended(story.incident, story.span.length.total_seconds(), _first(story.losses, MOST_LOSSES))


def _notes(shift: Shift) -> Part[IncidentEvent]:
    """Those of the shift, and earlier ones on what is still open. Newest first."""
    wanted = Q(at__gte=shift.span.start) | Q(incident__ended_at=None)
    notes = IncidentEvent.objects.filter(wanted, kind=IncidentEvent.Kind.NOTE).order_by("-at", "-pk")
    noted = {each.pk: each for each in shift.incidents(state="all").filter(pk__in=notes.values("incident"))}
    readable = [note for note in notes if note.incident_id in noted and may_read(note, noted[note.incident_id])]
    for note in readable[:MOST_ROWS]:
        note.incident = noted[note.incident_id]
    return _first(readable)


def _silences(shift: Shift) -> list[SilenceAhead]:
    """Those in force, and those that begin within a day. The first to end comes first."""
    viewer, now = shift.viewpoint.viewer, shift.span.end
    names = [cluster.name for cluster in shift.viewpoint.clusters.values()]
    rows = visible_silences(viewer).filter(ends_at__gt=now, cluster__in=["", *names])
    soon = {each: window for each in rows if (window := each.window_at(now)) and window.start <= now + _LOOKING_AHEAD}
    incidents = incidents_of_silences(soon, viewer)
    found = [SilenceAhead(each, window, incidents.get(each.pk)) for each, window in soon.items()]
    found.sort(key=lambda each: (each.window.end, each.silence.pk))
    return _of_its_teams(shift, found) if shift.teams else found


def _of_its_teams(shift: Shift, silences: list[SilenceAhead]) -> list[SilenceAhead]:
    """Those that could cover one of their namespaces."""
    named = [each.incident.pk for each in silences if each.incident]
    theirs = set(shift.incidents(state="all").filter(pk__in=named).values_list("pk", flat=True))

    def could_cover(silence: Silence) -> bool:
        in_cluster = (each for each in shift.places if silence.cluster in ("", each.cluster))
        return any(fnmatchcase(each.namespace, silence.namespace or "*") for each in in_cluster)

    return [
        each for each in silences if could_cover(each.silence) and (not each.incident or each.incident.pk in theirs)
    ]
