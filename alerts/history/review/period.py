"""What is under review, and how a figure of it is made and linked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from alerts.history.review.figures import Figure, Section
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
from store.queries.viewpoint import Viewpoint

WEEK = timedelta(days=7)
_LONGEST = timedelta(days=366)

# A cluster's id, and the values of some columns.
Key = tuple[Any, ...]
Totals = Mapping[Key, float]


@dataclass(frozen=True)
class Review:
    viewpoint: Viewpoint
    span: TimeRange
    namespaces: list[str] = field(default_factory=list)
    # Whether it ends at the viewpoint's own moment.
    is_to_date: bool = False

    @property
    def earlier(self) -> TimeRange:
        # A period of whole days ends a microsecond before midnight.
        length = timedelta(seconds=round(self.span.length.total_seconds()))
        return TimeRange(self.span.start - length, self.span.start)

    @cached_property
    def known_since(self) -> datetime:
        """Of earlier times, nothing was watched or is kept."""
        first = min((each.watched_since for each in self.viewpoint.clusters.values()), default=self._kept_since)
        return max(first, self._kept_since)

    @cached_property
    def knows_earlier(self) -> bool:
        """If part of it was not watched, or has expired, the period before would look too good."""
        starts = [each.watched_since for each in self.viewpoint.clusters.values()]
        return max([self._kept_since, *starts]) <= self.earlier.start

    @property
    def periods(self) -> list[TimeRange]:
        """Its own and, if that is known, the one before."""
        return [self.span, self.earlier] if self.knows_earlier else [self.span]

    @property
    def _kept_since(self) -> datetime:
        return self.viewpoint.present - min(current_config().retention.findings, current_config().retention.ledger)

    def filters(self, span: TimeRange) -> dict[str, Any]:
        limits = {"since": span.start, "until": span.end, "at": self.viewpoint.at}
        times = {name: as_parameter(moment) for name, moment in limits.items() if moment}
        return times | {"cluster": list(self.viewpoint.cluster_names), "namespace": ",".join(self.namespaces)}

    def rows(self, table: type[Any]) -> QuerySet[Any]:
        return self.narrowed(self.viewpoint.rows(table))

    def narrowed(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows.filter(namespace__in=self.namespaces) if self.namespaces else rows

    def figure(self, label: str, values: list[Any], unit: str, page: str, **parameters: object) -> Figure:
        """`values` are for its `periods`."""
        before = values[1] if self.knows_earlier else None
        return Figure(label, values[0], before, unit, page, self.filters(self.span) | parameters)

    def worst(
        self,
        title: str,
        totals: list[Totals],
        columns: tuple[str, ...],
        unit: str,
        page: str,
        parameters: Mapping[str, str],
    ) -> Section:
        """Each figure links to `page`, filtered by its `columns`."""

        def figure_of(key: Key) -> Figure:
            label, values = self.in_cluster(key[0], "/".join(key[1::2])), [each.get(key, 0) for each in totals]
            own = {"cluster": self.viewpoint.clusters[key[0]].name, **dict(zip(columns, key[1:], strict=True))}
            return self.figure(label, values, unit, page, **own, **parameters)

        return ranked(title, totals[0], figure_of)

    def in_cluster(self, cluster_id: int, name: str) -> str:
        return f"{self.viewpoint.clusters[cluster_id].name}: {name}" if len(self.viewpoint.clusters) > 1 else name


def review_from(viewpoint: Viewpoint, parameters: Parameters) -> Review:
    """A period that reaches into the future ends now."""
    now = viewpoint.moment
    if (since := time_from(parameters, "since")) and since >= now:
        raise ParameterError("since", "that time is still to come")
    until = time_from(parameters, "until")
    is_to_date = until is None or until >= now
    limits = {name: value_of(parameters, name) for name in ("since", "range")}
    span = time_range_from(viewpoint, limits | {"until": "" if is_to_date else until}, default=WEEK)
    if span.length > _LONGEST:
        raise ParameterError("range", f"a review covers at most {_LONGEST.days} days")
    return Review(viewpoint, span, names_from(parameters, "namespace"), is_to_date)


def ranked(title: str, totals: Totals, figure_of: Callable[[Key], Figure]) -> Section:
    """A figure for each total that is not zero, the highest first."""
    keys = sorted((key for key in totals if totals[key]), key=lambda key: (-totals[key], key))
    return Section(title, [totals[key] for key in keys], lambda place: figure_of(keys[place]))
