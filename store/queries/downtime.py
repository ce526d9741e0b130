"""How long workloads and nodes were down. Pages, reports, messages, the Review and REST all ask here."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Case, Count, F, FloatField, Q, QuerySet, Sum, Value, When
from django.db.models.functions import Coalesce, Greatest, Least

from health.downtime.wording import Lack
from health.objects.meta import Ref
from health.text.words import format_length
from store.models import DowntimeSpell, Gap
from store.models.clusters import UNWATCHED
from store.models.downtime import LASTING, OF_A_NODE
from store.queries.clusters import gaps_in
from store.queries.dialects import holds_text
from store.queries.filter_types import AnyOf, OfTeam, OneOf, Ordering, Rows, Search, StrictFilterSet, Time
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint
from store.scope.grants import Scope
from store.scope.rows import limited_reader_of

Spells = QuerySet[Any]

STATES = {
    "down": Q(is_watched=True, available=0),
    "short": Q(is_watched=True, available__gt=0),
    "unknown": Q(is_watched=False),
}


def spells_in(viewpoint: Viewpoint, span: TimeRange) -> Spells:
    """Newest first. Each has the `first` and `last` Unix time of it that lie in the span, and its `seconds` there."""
    start, end = span.start.timestamp(), min(span.end, viewpoint.at or span.end).timestamp()
    # Nothing is known beyond a cluster's last poll.
    polls = [When(cluster=pk, then=c.last_seen.timestamp()) for pk, c in viewpoint.clusters.items() if c.last_seen]
    known_until = Coalesce("end", Case(*polls, default=F("start"), output_field=FloatField()))
    spells = viewpoint.rows(DowntimeSpell).filter(LASTING | Q(end__gt=start) & Q(end__gt=F("start")), start__lte=end)
    spells = spells.annotate(first=Greatest("start", Value(start)), last=Least(known_until, Value(end)))
    return spells.annotate(seconds=Greatest(F("last") - F("first"), Value(0.0))).order_by("-start", "-pk")


def unwatched_in(viewpoint: Viewpoint, span: TimeRange) -> QuerySet[Gap]:
    """The times when kubevitals was not looking, newest first."""
    return gaps_in(viewpoint, span).filter(reason__in=UNWATCHED)


def seconds_by(spells: Spells, *columns: str) -> dict[tuple[Any, ...], float]:
    return {row[:-1]: row[-1] for row in spells.order_by().values_list(*columns).annotate(total=Sum("seconds"))}


class Sums(NamedTuple):
    """One workload's or node's seconds in each of the `STATES`."""

    cluster: int
    kind: str
    namespace: str
    name: str
    down: float
    short: float
    unknown: float
    spells: int


def sums_of(spells: Spells) -> list[Sums]:
    by_state = {state: Sum("seconds", filter=wanted, default=0.0) for state, wanted in STATES.items()}
    return list(
        map(Sums._make, spells.order_by().values_list(*Sums._fields[:4]).annotate(**by_state, spells=Count("*")))
    )


def lasting_spells(viewpoint: Viewpoint) -> Spells:
    """Of workloads, as the poll at the viewpoint's time left them."""
    at = viewpoint.at
    then = Q(recorded_at__lte=at) & (LASTING | Q(closed_at__gt=at)) if at else LASTING
    return viewpoint.rows(DowntimeSpell).filter(then).exclude(OF_A_NODE)


def lacks_by_incident(viewpoint: Viewpoint, ids: Mapping[str, str]) -> defaultdict[str, list[Lack]]:
    """The workloads that each has down or short, by its id in `ids` or, if that lacks its group, by the group."""
    lacks = defaultdict(list)
    rows = lasting_spells(viewpoint).exclude(group="").order_by("key")
    for group, *names, available, desired in rows.values_list(
        "group", "kind", "namespace", "name", "available", "desired"
    ):
        lacks[ids.get(group, group)].append(Lack(Ref(*names), available, desired))
    return lacks


class Stretch(NamedTuple):
    """The part of a spell that lies in some span."""

    first: float
    last: float
    available: int
    desired: int
    is_watched: bool


@dataclass(frozen=True, slots=True)
class Loss:
    """One workload's downtime in some span."""

    cluster_id: int
    kind: str
    namespace: str
    name: str
    # Oldest first.
    stretches: list[Stretch]

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace, self.name)

    @property
    def span(self) -> TimeRange:
        first = self.stretches[0].first
        # A loss that the latest poll was the first to see may have no length yet, and a range needs one.
        last = max(self.stretches[-1].last, first + 0.001)
        return TimeRange(datetime.fromtimestamp(first, UTC), datetime.fromtimestamp(last, UTC))

    @property
    def down_seconds(self) -> float:
        return _seconds([each for each in self.stretches if each.is_watched and not each.available])

    @property
    def short_seconds(self) -> float:
        return _seconds([each for each in self.stretches if each.is_watched and each.available])

    @property
    def unknown_seconds(self) -> float:
        return _seconds([each for each in self.stretches if not each.is_watched])

    @property
    def how_long(self) -> str:
        seen = [each for each in self.stretches if each.is_watched]
        parts = [f"down for {format_length(self.down_seconds)}"] if any(not each.available for each in seen) else []
        if short := [each for each in seen if each.available]:
            worst = min(short, key=lambda each: each.available / each.desired)
            parts.append(
                f"short for {format_length(self.short_seconds)} (at worst {worst.available} of {worst.desired})"
            )
        if parts and not self.unknown_seconds:
            return " and ".join(parts)
        unseen = f"for {format_length(self.unknown_seconds)}{' more' if parts else ''} while kubevitals was not looking"
        return f"{' and '.join(parts)}, and perhaps {unseen}" if parts else f"perhaps down or short {unseen}"

    @property
    def sentence(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name} was {self.how_long}."

    @property
    def sentence_so_far(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name} has been {self.how_long} so far."


def losses_from(spells: Spells) -> list[Loss]:
    """Of workloads. The longest outage comes first."""
    losses: dict[tuple[Any, ...], Loss] = {}
    rows = spells.exclude(OF_A_NODE).order_by("start", "pk")
    for row in rows.values_list("cluster", "kind", "namespace", "name", *Stretch._fields):
        (cluster_id, kind, namespace, name), stretch = row[:4], Stretch(*row[4:])
        stretches = losses.setdefault(row[:4], Loss(cluster_id, kind, namespace, name, [])).stretches
        if stretches and stretches[-1][1:] == (stretch.first, *stretch[2:]):
            stretch = stretch._replace(first=stretches.pop().first)
        stretches.append(stretch)
    return sorted(losses.values(), key=lambda loss: (-loss.down_seconds, -loss.short_seconds, loss.ref[1:]))


def _seconds(stretches: list[Stretch]) -> float:
    return round(sum(max(each.last - each.first, 0) for each in stretches), 3)


class _Tenant(AnyOf):
    def filter(self, rows: Rows, value: Any) -> Rows:
        # A match for another team's namespace would give away that it exists.
        reader = limited_reader_of(rows) or Scope()
        own = {name: reader.where(partial(Scope.has_namespace, namespace=name)) for name in value or ()}
        hosts = Q(*(there & holds_text("tenants", f",{name},") for name, there in own.items()), _connector=Q.OR)
        return rows.filter(Q(namespace__in=value) | hosts) if value else rows


class _Limit(Time):
    """The spells are clipped to it before any filter."""

    def __init__(self, help_text: str) -> None:
        super().__init__("start", "exact", help_text=help_text)

    def filter(self, rows: Rows, moment: object) -> Rows:
        return rows


class DowntimeFilter(StrictFilterSet):
    search = Search(names=["name", "namespace", "node"], texts=["pool"])
    of = OneOf({"workloads": ~OF_A_NODE, "nodes": OF_A_NODE}, help_text="Whose downtime.")
    state = OneOf(STATES, help_text="With no replica, with too few, or while kubevitals was not looking.")
    kind = AnyOf(help_text="A workload's kind, such as `Deployment`, or `Node`.")
    namespace = _Tenant(help_text="A workload's namespace, or one that had pods on the node.")
    team = OfTeam()
    name = AnyOf(help_text="The workload's or node's name.")
    pool = AnyOf(help_text="A node's pool.")
    since = _Limit("Count from")
    until = _Limit("Count up to")
    ordering = Ordering("start", "seconds", "kind", "namespace", "name")
