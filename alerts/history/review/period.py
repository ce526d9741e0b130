"""What is under review, and how a figure of it is made and linked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet

from alerts.history.review.figures import MOST_FIGURES, Figure, Section
from store.config.file import current_config
from store.queries.parameters import ParameterError, Parameters, TimeRange, names_from, time_range_from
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

    @property
    def earlier(self) -> TimeRange:
        return TimeRange(self.span.start - self.span.length, self.span.start)

    @property
    def knows_earlier(self) -> bool:
        """If part of it was not watched, or has expired, the period before would look too good."""
        kept = min(current_config().retention.findings, current_config().retention.ledger)
        starts = [each.watched_since for each in self.viewpoint.clusters.values()]
        return max([self.viewpoint.present - kept, *starts]) <= self.earlier.start

    def filters(self, span: TimeRange) -> dict[str, Any]:
        limits = {"since": span.start, "until": span.end}
        times = {name: moment.isoformat().replace("+00:00", "Z") for name, moment in limits.items()}
        times |= {"at": self.viewpoint.at.isoformat().replace("+00:00", "Z")} if self.viewpoint.at else {}
        return times | {"cluster": list(self.viewpoint.cluster_names), "namespace": ",".join(self.namespaces)}

    def rows(self, table: type[Any]) -> QuerySet[Any]:
        rows = self.viewpoint.rows(table)
        return rows.filter(namespace__in=self.namespaces) if self.namespaces else rows

    def figure(self, label: str, values: list[Any], unit: str, page: str, **parameters: object) -> Figure:
        """`values` are for the period, and the one before."""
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
    span = time_range_from(viewpoint, parameters, default=WEEK)
    if span.length > _LONGEST:
        raise ParameterError("range", f"a review covers at most {_LONGEST.days} days")
    return Review(viewpoint, span, names_from(parameters, "namespace"))


def ranked(title: str, totals: Totals, figure_of: Callable[[Key], Figure]) -> Section:
    """Give it all the totals, so that the table can say what it leaves out."""
    keys = sorted((key for key in totals if totals[key]), key=lambda key: (-totals[key], key))
    return Section(title, [figure_of(key) for key in keys[:MOST_FIGURES]], [totals[key] for key in keys[MOST_FIGURES:]])
