"""A period in figures, each against the period before. The page, the API and the weekly mail all show this."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import Any
from urllib.parse import urlencode

from django.db.models import Aggregate, Count, F, Min, Q, QuerySet, Sum

from alerts.deciding.state import Standing
from alerts.filters import IncidentFilter
from alerts.models import IncidentEvent
from alerts.queries import visible_incidents
from health.findings import Severity
from health.text.parts import NOTHING, Text
from health.text.saying import say
from health.text.words import format_duration
from health.usage.pool_capacity import pool_forecasts
from store.bulk import batches
from store.config.file import current_config
from store.models import EvictionRecord, FindingVersion, NodeVersion, RestartRecord
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.queries.parameters import ParameterError, Parameters, TimeRange, names_from, time_range_from
from store.queries.usage import surveys
from store.queries.viewpoint import Viewpoint

WEEK = timedelta(days=7)
_LONGEST = timedelta(days=366)
_MOST_FIGURES = 10
_MOST_LINKED_NODES = 40
_COUNTED = ",".join(each.value for each in Standing if each is not Standing.FOLDED)
_WORKLOAD = ("namespace", "workload_kind", "workload_name")

# A cluster's id, and the values of some columns.
_Key = tuple[Any, ...]
_Totals = Mapping[_Key, float]


@dataclass(frozen=True, slots=True)
class Figure:
    label: str
    value: float | None
    before: float | None
    # `count`, `seconds` or `percent`.
    unit: str
    # The page that lists its rows, and that page's parameters.
    page: str
    parameters: Mapping[str, Any]
    note: Text = NOTHING

    @property
    def query(self) -> str:
        return urlencode({name: value for name, value in self.parameters.items() if value}, doseq=True)

    @property
    def texts(self) -> list[str]:
        """Its value, and the one before."""
        return [self._text(each) for each in (self.value, self.before)]

    def _text(self, value: float | None) -> str:
        if value is None:
            return "unknown"
        if self.unit == "seconds":
            return format_duration(timedelta(seconds=value))
        return f"{value:,.0f}{'%' if self.unit == 'percent' else ''}"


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

    def sections(self) -> dict[str, list[Figure]]:
        down = {"state": "all", "rule": "workload-unavailable", "cause": "no-replicas"}
        dead = {"state": "all", "rule": "node-down", "severity": "warning,critical"}
        outages = self._alarm_seconds(("namespace", "kind", "name"), rule=down["rule"], cause=down["cause"])
        node_outages = self._alarm_seconds(("node",), rule="node-down")
        restarts, evictions = self._rows(RestartRecord), self._rows(EvictionRecord)
        kills = restarts.filter(reason="OOMKilled")
        return {
            **self._of_incidents(),
            "Workloads by downtime": self._worst(outages, ("namespace", "kind", "name"), "seconds", "findings", down),
            "Workloads by restarts": self._most(restarts, _WORKLOAD, Sum("count"), "restarts"),
            "Workloads by OOM kills": self._most(kills, _WORKLOAD, Sum("count"), "restarts", reason="OOMKilled"),
            "Workloads by evictions": self._most(evictions, _WORKLOAD, Count("*"), "evictions"),
            "Nodes by time down": self._worst(node_outages, ("node",), "seconds", "findings", dead),
            "Nodes by evictions": self._most(evictions, ("node",), Count("*"), "evictions"),
            "Pools by their nodes' time down": self._worst_pools(node_outages, dead),
            "Pools with the least headroom": sorted(self._headroom(), key=lambda each: each.value or 0)[:_MOST_FIGURES],
        }

    def _filters(self, span: TimeRange) -> dict[str, Any]:
        limits = {"since": span.start, "until": span.end}
        times = {name: moment.isoformat().replace("+00:00", "Z") for name, moment in limits.items()}
        times |= {"at": self.viewpoint.at.isoformat().replace("+00:00", "Z")} if self.viewpoint.at else {}
        return times | {"cluster": list(self.viewpoint.cluster_names), "namespace": ",".join(self.namespaces)}

    def _rows(self, table: type[Any]) -> QuerySet[Any]:
        rows = self.viewpoint.rows(table)
        return rows.filter(namespace__in=self.namespaces) if self.namespaces else rows

    def _figure(self, label: str, values: list[Any], unit: str, page: str, **parameters: object) -> Figure:
        before = values[1] if self.knows_earlier else None
        return Figure(label, values[0], before, unit, page, self._filters(self.span) | parameters)

    def _of_incidents(self) -> dict[str, list[Figure]]:
        periods = [self._incidents(span) for span in (self.span, self.earlier)]
        causes = [Counter((row["rule"], row["first_cause"]) for row in rows) for rows in periods]

        def figure(label: str, values: list[Any], unit: str = "count", **parameters: str) -> Figure:
            return self._figure(label, values, unit, "alerts", standing=_COUNTED, **parameters)

        def typical(column: str, **wanted: str) -> list[float | None]:
            ends = [
                [
                    row
                    for row in rows
                    if row[column] and span.start <= row[column] <= span.end and wanted.items() <= row.items()
                ]
                for rows, span in zip(periods, (self.span, self.earlier), strict=True)
            ]
            waits = [[(row[column] - row["opened_at"]).total_seconds() for row in rows] for rows in ends]
            return [median(each) if each else None for each in waits]

        critical = [sum(row["severity"] == Severity.CRITICAL for row in rows) for rows in periods]
        return {
            "Incidents": [
                figure("Open at some time", [len(rows) for rows in periods]),
                figure("Critical", critical, severity="critical"),
                figure("Median time to acknowledge", typical("taken_at"), "seconds"),
                figure("Median time to recover", typical("ended_at", ending=""), "seconds", state="ended"),
            ],
            "Incidents by cause": [
                figure(f"{rule}: {cause or 'unknown'}", [count, causes[1][rule, cause]], rule=rule, cause=cause)
                for (rule, cause), count in causes[0].most_common(_MOST_FIGURES)
            ],
        }

    def _incidents(self, span: TimeRange) -> list[dict[str, Any]]:
        """As the list that the figures link to has them."""
        filters = self._filters(span) | {"standing": _COUNTED}
        taken_at = Min("events__at", filter=Q(events__kind=IncidentEvent.Kind.ACKNOWLEDGED))
        rows = IncidentFilter(filters, visible_incidents(self.viewpoint)).filtered().order_by("pk")
        rows = rows.annotate(first_cause=F("cause"), taken_at=taken_at)
        return list(rows.values("pk", "rule", "first_cause", "severity", "opened_at", "ended_at", "ending", "taken_at"))

    def _alarm_seconds(self, columns: tuple[str, ...], **which: str) -> list[_Totals]:
        """For the period, and the one before."""
        versions = self._rows(FindingVersion).filter(OPEN, CURRENT | Q(valid_to__gt=self.earlier.start), **which)
        versions = versions.filter(severity_rank__gt=Severity.INFO.rank, valid_from__lt=self.span.end)
        totals: list[defaultdict[_Key, float]] = [defaultdict(float), defaultdict(float)]
        for began, ended, *key in versions.values_list("valid_from", "valid_to", "cluster", *columns):
            ended = ended or self.viewpoint.clusters[key[0]].removed_at or self.viewpoint.moment
            for total, span in zip(totals, (self.span, self.earlier), strict=True):
                total[tuple(key)] += max((min(ended, span.end) - max(began, span.start)).total_seconds(), 0)
        return list(totals)

    def _most(
        self, records: QuerySet[Any], columns: tuple[str, ...], total: Aggregate, page: str, **parameters: str
    ) -> list[Figure]:
        named = records.exclude(**{columns[-1]: ""}).order_by().values_list("cluster", *columns)
        now, before = (named.filter(at__gte=span.start, at__lte=span.end) for span in (self.span, self.earlier))
        worst = list(now.annotate(sum=total).order_by("-sum", "cluster", *columns)[:_MOST_FIGURES])
        theirs = before.filter(**{f"{columns[-1]}__in": [row[-2] for row in worst]}).annotate(sum=total)
        totals: list[_Totals] = [{row[:-1]: row[-1] for row in rows} for rows in (worst, theirs)]
        return self._worst(totals, columns, "count", page, parameters)

    def _worst(
        self, totals: list[_Totals], columns: tuple[str, ...], unit: str, page: str, parameters: Mapping[str, str]
    ) -> list[Figure]:
        return [
            self._figure(
                self._in_cluster(key[0], "/".join(key[1::2])),
                [each.get(key, 0) for each in totals],
                unit,
                page,
                cluster=self.viewpoint.clusters[key[0]].name,
                **dict(zip(columns, key[1:], strict=True)),
                **parameters,
            )
            for key in _highest(totals[0])
        ]

    def _worst_pools(self, of_nodes: list[_Totals], parameters: Mapping[str, str]) -> list[Figure]:
        pools = self._pools_of({node for nodes in of_nodes for node in nodes})
        totals: list[defaultdict[_Key, float]] = [defaultdict(float), defaultdict(float)]
        for total, nodes in zip(totals, of_nodes, strict=True):
            for node in nodes.keys() & pools.keys():
                total[pools[node]] += nodes[node]
        figures = []
        for pool in _highest(totals[0]):
            names = sorted(node[1] for node, own in pools.items() if own == pool)
            link = {"cluster": self.viewpoint.clusters[pool[0]].name, **parameters}
            link |= {"node": ",".join(names)} if len(names) <= _MOST_LINKED_NODES else {}
            values = [total[pool] for total in totals]
            figures.append(self._figure(self._in_cluster(*pool), values, "seconds", "findings", **link))
        return figures

    def _pools_of(self, nodes: set[_Key]) -> dict[_Key, _Key]:
        """The history is read only for those that have gone."""
        pools: dict[_Key, _Key] = {}
        for period in (CURRENT, Q(valid_to__gt=self.earlier.start)):
            for batch in batches(nodes - pools.keys()):
                known = self.viewpoint.rows(NodeVersion).filter(period, key__in=[f"Node/{name}" for _, name in batch])
                rows = known.values_list("cluster", "name", "pool").distinct()
                pools |= {row[:2]: row[::2] for row in rows if row[:2] in batch}
        return pools

    def _headroom(self) -> Iterator[Figure]:
        """The share that no pod has requested, at the end and at the start."""
        for cluster, survey in surveys(self.viewpoint):
            forecasts = pool_forecasts(survey.pool_trails)
            for key, trail in survey.pool_trails.items():
                resource, _, pool = key.partition(" ")
                end, start = (
                    round(100 - 100 * (trail.value - trail.rise_since(at)) / int(trail.run))
                    if at >= trail.points[0][0]
                    else None
                    for at in (
                        int(each.timestamp() + cluster.clock_offset_seconds + 1)
                        for each in (self.span.end, self.span.start)
                    )
                )
                ends = forecasts.get(key)
                note = say("Used up at about {at}", at=datetime.fromtimestamp(ends.at, UTC)) if ends else NOTHING
                label, link = (
                    self._in_cluster(cluster.pk, f"{pool}, {resource}"),
                    {"cluster": cluster.name, "pool": pool},
                )
                if end is not None:
                    yield Figure(label, end, start, "percent", "reservations", link, note)

    def _in_cluster(self, cluster_id: int, name: str) -> str:
        return f"{self.viewpoint.clusters[cluster_id].name}: {name}" if len(self.viewpoint.clusters) > 1 else name


def review_from(viewpoint: Viewpoint, parameters: Parameters) -> Review:
    span = time_range_from(viewpoint, parameters, default=WEEK)
    if span.length > _LONGEST:
        raise ParameterError("range", f"a review covers at most {_LONGEST.days} days")
    return Review(viewpoint, span, names_from(parameters, "namespace"))


def _highest(totals: _Totals) -> list[_Key]:
    return sorted((key for key in totals if totals[key]), key=lambda key: (-totals[key], key))[:_MOST_FIGURES]
