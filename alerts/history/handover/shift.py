"""Whose shift a handover is about, and since when."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from alerts.filters import IncidentFilter
from alerts.history.review.figures import query_of
from alerts.history.review.incidents import UNFOLDED
from alerts.queries import visible_incidents
from health.text.words import one_line
from store.config.file import current_config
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

_USUAL_LENGTH = timedelta(hours=12)
_MOST_DAYS = 31


@dataclass(frozen=True)
class Shift:
    viewpoint: Viewpoint
    # It ends now.
    span: TimeRange
    teams: Sequence[str] = ()

    @cached_property
    def places(self) -> list[Holding]:
        """The teams' namespaces that the reader may see."""
        scope = self.viewpoint.viewer.scope
        return [each for each in held_by(self.teams, current_config()) if scope.has_place(each.cluster, each.namespace)]

    def incidents(self, **filters: str) -> QuerySet[Any]:
        """As the list of incidents has them."""
        return IncidentFilter(self._chosen | filters, visible_incidents(self.viewpoint)).filtered()

    @property
    def ended_filters(self) -> dict[str, str]:
        return {"state": "ended", "since": as_parameter(self.span.start), "standing": UNFOLDED}

    @property
    def open_query(self) -> str:
        """For the list of incidents, as is `ended_query`."""
        return query_of(self._chosen)

    @property
    def ended_query(self) -> str:
        return query_of(self._chosen | self.ended_filters)

    @property
    def query(self) -> str:
        """For the handover of this same shift."""
        return query_of(self._chosen | {"since": as_parameter(self.span.start)})

    @property
    def _chosen(self) -> dict[str, Any]:
        return {"cluster": list(self.viewpoint.cluster_names), "team": ",".join(self.teams)}


def shift_from(viewpoint: Viewpoint, parameters: Parameters) -> Shift:
    """Reads `team`, and `since` or else `range`."""
    if viewpoint.at:
        raise ParameterError("at", "a handover is always about now; give `since` for the start of the shift")
    since = time_from(parameters, "since")
    if value_of(parameters, "since") and (since is None or since >= viewpoint.moment):
        raise ParameterError("since", "it must be in the past")
    span = time_range_from(viewpoint, {name: value_of(parameters, name) for name in ("since", "range")}, _USUAL_LENGTH)
    if span.length.days > _MOST_DAYS:
        raise ParameterError("since" if since else "range", f"a handover covers at most {_MOST_DAYS} days")
    shift = Shift(viewpoint, replace(span, start=span.start.replace(microsecond=0)), names_from(parameters, "team"))
    # A mistyped team must not pass for a quiet night. A hidden one gets the same answer.
    if unknown := set(shift.teams) - {each.team for each in shift.places}:
        raise ParameterError("team", f"no namespace that you may see belongs to {one_line(min(unknown), 100)!r}")
    return shift
