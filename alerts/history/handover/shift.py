"""The one query behind a handover's page, Markdown and JSON. Each part is cut short, however much happened."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce

from alerts.filters import IncidentFilter
from alerts.history.review.figures import query_of
from alerts.history.review.incidents import UNFOLDED
from alerts.history.story import Story
from alerts.models import IncidentEvent, IncidentRecord, Silence
from alerts.ordering import badge_of, ids_worst_first
from alerts.queries import lacks_of_incidents, visible_incidents, visible_silences
from alerts.silenced_incidents import incidents_of_silences
from alerts.silencing import Silencing, silencings_of_incidents
from health.downtime.wording import in_brief
from health.text.parts import Text
from health.text.words import one_line
from store.config.file import current_config
from store.queries.clusters import Sight, cluster_statuses
from store.queries.downtime import Loss
from store.queries.parameters import (
    ParameterError,
    Parameters,
    TimeRange,
    as_parameter,
    names_from,
    time_from,
    time_range_from,
    value_of,
)
from store.queries.teams import Holding, held_by
from store.queries.viewpoint import Viewpoint

T = TypeVar("T")

USUAL_SHIFT = timedelta(hours=12)
LONGEST_SHIFT = timedelta(days=31)
MOST_ROWS = 15
MOST_LOSSES = 3
_LOOKING_AHEAD = timedelta(days=1)
_LOOKING_BACK = timedelta(days=7)


@dataclass(frozen=True)
class Part(Generic[T]):
    rows: Sequence[T]
    count: int

    @property
    def left_out(self) -> int:
        return self.count - len(self.rows)


def _first(rows: Sequence[T], most: int = MOST_ROWS) -> Part[T]:
    return Part(rows[:most], len(rows))


class StillOpen(NamedTuple):
    incident: IncidentRecord
    severity: str
    lacking: Text
    silencings: Sequence[Silencing]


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


@dataclass(frozen=True)
class Handover:
    viewpoint: Viewpoint
    # It ends now.
    span: TimeRange
    teams: Sequence[str] = ()

    @cached_property
    def places(self) -> list[Holding]:
        """The teams' namespaces that the reader may see."""
        scope = self.viewpoint.viewer.scope
        return [each for each in held_by(self.teams, current_config()) if scope.has_place(each.cluster, each.namespace)]

    @cached_property
    def unseen_clusters(self) -> list[str]:
        """Of these, a quiet handover says nothing."""
        seen = (Sight.LIVE, Sight.PARTIAL, Sight.REMOVED)
        return [status.name for status in cluster_statuses(self.viewpoint) if status.sight not in seen]

    @cached_property
    def open(self) -> Part[StillOpen]:
        """Worst first, whenever they began."""
        rows = self._incidents(state="open").annotate(shown_severity=F("severity"))
        lacks = lacks_of_incidents(self.viewpoint)
        ids = ids_worst_first(rows, self.viewpoint, lacks)
        shown = sorted(rows.filter(pk__in=ids[:MOST_ROWS]), key=lambda each: ids.index(each.pk))
        silenced = silencings_of_incidents(shown, self.viewpoint)
        return Part(
            [
                StillOpen(each, badge_of(each, self.viewpoint), in_brief(lacks[each.pk]), silenced.get(each.pk, []))
                for each in shown
            ],
            len(ids),
        )

    @cached_property
    def ended(self) -> Part[Ended]:
        """First those that are still open in a pager, then the critical ones, then the longest."""
        rows = self._incidents(**self._ended_filters)
        keys = rows.values_list("left_open", "critical_at", Coalesce("began_at", "opened_at"), "ended_at", "pk")
        places = sorted((not left, not critical, began - ended, ended, pk) for left, critical, began, ended, pk in keys)
        ids = [pk for *_, pk in places]
        stories = [Story(each, self.viewpoint) for each in self._loaded(ids[:MOST_ROWS])]
        return Part(
            [Ended(s.incident, s.span.length.total_seconds(), _first(s.losses, MOST_LOSSES)) for s in stories], len(ids)
        )

    @cached_property
    def notes(self) -> Part[IncidentEvent]:
        """Those of the shift, and earlier ones on what is still open. Newest first."""
        wanted = Q(at__gte=self.span.start) | Q(incident__ended_at=None)
        notes = IncidentEvent.objects.filter(wanted, kind=IncidentEvent.Kind.NOTE).order_by("-at", "-pk")
        incidents = {each.pk: each for each in self._incidents(state="all").filter(pk__in=notes.values("incident"))}
        readable = [
            note for note in notes if note.incident_id in incidents and not incidents[note.incident_id].is_shared
        ]
        for note in readable[:MOST_ROWS]:
            note.incident = incidents[note.incident_id]
        return _first(readable)

    @cached_property
    def silences(self) -> Part[SilenceAhead]:
        """Those in force, and those that begin within a day. The first to end comes first."""
        viewer, now = self.viewpoint.viewer, self.span.end
        names = [cluster.name for cluster in self.viewpoint.clusters.values()]
        rows = visible_silences(viewer).filter(ends_at__gt=now, cluster__in=["", *names])
        timed = [(each, window) for each in rows if (window := each.window_at(now))]
        timed = [(each, window) for each, window in timed if window.start <= now + _LOOKING_AHEAD]
        incidents = incidents_of_silences([each for each, _ in timed], viewer)
        found = [SilenceAhead(each, window, incidents.get(each.pk)) for each, window in timed]
        found.sort(key=lambda each: (each.window.end, each.silence.pk))
        return _first(self._of_the_teams(found) if self.teams else found)

    def _of_the_teams(self, silences: list[SilenceAhead]) -> list[SilenceAhead]:
        """Those that could cover one of their namespaces or incidents."""
        named = [each.incident.pk for each in silences if each.incident]
        theirs = set(self._incidents(state="all").filter(pk__in=named).values_list("pk", flat=True))

        def could_cover(silence: Silence) -> bool:
            pattern = silence.namespace or "*"
            return any(
                silence.cluster in ("", each.cluster) and fnmatchcase(each.namespace, pattern) for each in self.places
            )

        return [
            each for each in silences if (each.incident.pk in theirs if each.incident else could_cover(each.silence))
        ]

    @property
    def counted_since(self) -> datetime:
        return min(self.span.start, self.span.end - _LOOKING_BACK)

    @cached_property
    def recurring(self) -> Part[Recurring]:
        """What came in the shift, and not for the first time in a week. The most frequent comes first."""
        again = IncidentRecord.objects.filter(Q(closed_at=None) | Q(closed_at__gte=self.span.start))
        again = again.exclude(earlier=[], returns=[]).values("group")
        rows = self._incidents(since=as_parameter(self.counted_since), standing=UNFOLDED).filter(group__in=again)
        times: defaultdict[str, list[datetime]] = defaultdict(list)
        latest = {}
        for pk, group, opened_at, returns in rows.order_by("opened_at").values_list(
            "pk", "group", "opened_at", "returns"
        ):
            times[group] += [
                at for at in (opened_at, *map(datetime.fromisoformat, returns)) if at >= self.counted_since
            ]
            latest[group] = pk
        counts = {latest[group]: (len(ats), sum(at >= self.span.start for at in ats)) for group, ats in times.items()}
        ids = [pk for pk, (in_all, in_shift) in counts.items() if in_all > 1 and in_shift]
        ids.sort(key=counts.__getitem__, reverse=True)
        return Part([Recurring(each, *counts[each.pk]) for each in self._loaded(ids[:MOST_ROWS])], len(ids))

    @property
    def open_query(self) -> str:
        """For the list of incidents, which then has the same rows."""
        return query_of(self._chosen)

    @property
    def ended_query(self) -> str:
        return query_of(self._chosen | self._ended_filters)

    @property
    def query(self) -> str:
        """For this same handover."""
        return query_of(self._chosen | {"since": as_parameter(self.span.start)})

    @property
    def _chosen(self) -> dict[str, Any]:
        return {"cluster": list(self.viewpoint.cluster_names), "team": ",".join(self.teams)}

    @property
    def _ended_filters(self) -> dict[str, str]:
        return {"state": "ended", "since": as_parameter(self.span.start), "standing": UNFOLDED}

    def _incidents(self, **filters: str) -> QuerySet[Any]:
        return IncidentFilter(self._chosen | filters, visible_incidents(self.viewpoint)).filtered()

    def _loaded(self, ids: list[str]) -> list[IncidentRecord]:
        return sorted(visible_incidents(self.viewpoint).filter(pk__in=ids), key=lambda each: ids.index(each.pk))


def handover_from(viewpoint: Viewpoint, parameters: Parameters) -> Handover:
    """Reads `team`, and `since` or else `range`."""
    if viewpoint.at:
        raise ParameterError("at", "a handover is always about now; give `since` for the start of the shift")
    since = time_from(parameters, "since")
    if value_of(parameters, "since") and (since is None or since >= viewpoint.moment):
        raise ParameterError("since", "it must be in the past")
    span = time_range_from(viewpoint, {name: value_of(parameters, name) for name in ("since", "range")}, USUAL_SHIFT)
    span = replace(span, start=span.start.replace(microsecond=0))
    if span.length.days > LONGEST_SHIFT.days:
        raise ParameterError("since" if since else "range", f"a handover covers at most {LONGEST_SHIFT.days} days")
    handover = Handover(viewpoint, span, names_from(parameters, "team"))
    # A mistyped team must not pass for a quiet night. A hidden one gets the same answer.
    if unknown := set(handover.teams) - {each.team for each in handover.places}:
        raise ParameterError("team", f"no namespace that you may see belongs to {one_line(min(unknown), 100)!r}")
    return handover
