"""For how long workloads were down or short of replicas, by their controllers' own counts."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from django.db.models import F, Q
from msgspec import Struct
from msgspec.structs import replace

from health.objects.meta import Ref
from health.text.words import format_duration
from store.models import WorkloadVersion
from store.models.versions import CURRENT
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint

_SERVING_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
_MOST_NAMED = 500


class Spell(Struct, frozen=True):
    """A time in which a workload had fewer replicas than it wanted."""

    start: datetime
    end: datetime
    available: int
    desired: int

    def goes_on_in(self, later: "Spell") -> bool:
        return (self.end, self.available, self.desired) == (later.start, later.available, later.desired)


class Loss(Struct):
    cluster_id: int
    kind: str
    namespace: str
    name: str
    spells: list[Spell]

    @property
    def down(self) -> timedelta:
        return sum((spell.end - spell.start for spell in self.spells if not spell.available), timedelta())

    @property
    def short(self) -> timedelta:
        return sum((spell.end - spell.start for spell in self.spells if spell.available), timedelta())

    @property
    def down_seconds(self) -> float:
        return self.down.total_seconds()

    @property
    def short_seconds(self) -> float:
        return self.short.total_seconds()

    @property
    def how_long(self) -> str:
        parts = [f"down for {format_duration(self.down)}"] if self.down else []
        if short := [spell for spell in self.spells if spell.available]:
            worst = min(short, key=lambda spell: spell.available / spell.desired)
            parts.append(f"short for {format_duration(self.short)} (at worst {worst.available} of {worst.desired})")
        return " and ".join(parts)

    @property
    def sentence(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name} was {self.how_long}."


def losses_in(viewpoint: Viewpoint, span: TimeRange, only: Collection[Ref] | None) -> list[Loss]:
    """The longest outage first."""
    losses: dict[tuple[int, Ref], Loss] = {}
    for cluster_id, ref, spell in _spells(viewpoint, span, only):
        spells = losses.setdefault((cluster_id, ref), Loss(cluster_id, *ref, [])).spells
        if spells and spells[-1].goes_on_in(spell):
            spell = replace(spell, start=spells.pop().start)
        spells.append(spell)
    return sorted(losses.values(), key=lambda loss: (-loss.down, -loss.short, loss.namespace, loss.name))


def _spells(viewpoint: Viewpoint, span: TimeRange, only: Collection[Ref] | None) -> Iterator[tuple[int, Ref, Spell]]:
    overlapping = (CURRENT | Q(valid_to__gt=span.start)) & Q(valid_from__lt=span.end)
    short = viewpoint.rows(WorkloadVersion).filter(overlapping, kind__in=_SERVING_KINDS, available__lt=F("desired"))
    if only is not None and len(only) <= _MOST_NAMED:
        short = short.filter(key__in=[str(ref) for ref in only])
    columns = ("cluster", "valid_from", "valid_to", "available", "desired", "kind", "namespace", "name")
    for cluster_id, start, end, available, desired, *names in short.order_by("valid_from").values_list(*columns):
        # Nothing is known beyond a cluster's last poll.
        known_until = end or viewpoint.clusters[cluster_id].last_seen or start
        spell = Spell(max(start, span.start), min(known_until, span.end), available, desired)
        if spell.start < spell.end and (only is None or Ref(*names) in only):
            yield cluster_id, Ref(*names), spell
