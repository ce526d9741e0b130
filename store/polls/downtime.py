"""Store what a poll adds to the downtime ledger, and load what the next one goes on from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime

from django.db.models import F, Max, Q, Value
from django.db.models.functions import Greatest
from msgspec.structs import replace

from health.downtime.spells import REMEMBERED_FOR, Downtime, Spell
from health.nodes.pools import pool_of
from health.objects.meta import Ref
from health.state.snapshot import Snapshot
from store.bulk import Row, batches, insert_rows
from store.models import Cluster, DowntimeSpell
from store.models.downtime import LASTING
from store.our_clock import steady_offset, was_set_back
from store.polls.observation import Observation
from store.polls.rows import LONGEST_REFERENCE

_AS_IN_A_SPELL = (
    *("available", "desired", "outage", "is_watched", "node", "group"),
    *("recorded_at", "blamed_at", "closed_at"),
)
# A cluster whose clock differs from ours has its offset rounded anew at each poll.
_WOBBLE_SECONDS = 1.5


class DowntimeWriter:
    """Of one poll, which is stored at `at`."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot, seen: Observation, at: datetime) -> None:
        self._cluster, self._snapshot, self._seen, self._at = cluster, snapshot, seen, at
        self._offset = steady_offset((seen.server_time - seen.our_time).total_seconds())
        self._rows = DowntimeSpell.objects.filter(cluster=cluster)

    def write(self, downtime: Downtime) -> dict[Ref, list[Spell]]:
        """Returns the next `Snapshot.spells`."""
        self._follow_the_cluster()
        changed = {subject: list(map(self._stamped, spells)) for subject, spells in downtime.changed.items()}
        ended, new = defaultdict(list), []
        for subject, spells in changed.items():
            old, added = _past_what_is_common(self._snapshot.spells.get(subject, []), spells)
            if old and added and added[0].end and _extent(old[0]) == _extent(replace(added[0], end=None)):
                ended[self._ours(added[0].end)].append(_key(subject))
                added = added[1:]
            elif old:
                start = self._ours(old[0].start)
                outdated = LASTING | Q(start__gte=start) | Q(end__gt=start + _WOBBLE_SECONDS)
                self._rows.filter(outdated, key=_key(subject)).delete()
            new += added
        for end, keys in ended.items():
            for batch in batches(keys):
                self._rows.filter(LASTING, key__in=batch).update(end=Greatest("start", Value(end)), closed_at=self._at)
        self._give_groups(downtime.explained)
        insert_rows(DowntimeSpell, list(self._rows_of(new)), cluster_id=self._cluster.pk)
        oldest, known = self._seen.server_time - REMEMBERED_FOR, self._snapshot.spells | changed
        recent = {
            subject: [one for one in spells if (one.end or oldest) >= oldest] for subject, spells in known.items()
        }
        return {subject: spells for subject, spells in recent.items() if spells}

    def _follow_the_cluster(self) -> None:
        """Another may have taken its name, or our clock may have been set back."""
        last_seen, lasting = self._cluster.last_seen, self._rows.filter(LASTING)
        if last_seen and self._seen.is_successor:
            lasting.update(end=Greatest("start", Value(last_seen.timestamp())), closed_at=self._at)
        elif last_seen and was_set_back(last_seen, self._seen.our_time):
            step = self._offset - steady_offset(self._cluster.clock_offset_seconds)
            lasting.update(start=F("start") - step.total_seconds())

    def _stamped(self, spell: Spell) -> Spell:
        return replace(
            spell,
            recorded_at=spell.recorded_at or self._at,
            blamed_at=spell.blamed_at or (self._at if spell.group else None),
            closed_at=spell.end and (spell.closed_at or self._at),
        )

    def _give_groups(self, explained: Mapping[Ref, tuple[str, datetime]]) -> None:
        """Most have no row yet, so those that do are looked for first."""
        by_key = {_key(subject): each for subject, each in explained.items()}
        pks = defaultdict(list)
        for keys in batches(by_key):
            rows = self._rows.filter(LASTING | Q(end__gte=self._ours(min(by_key[key][1] for key in keys))))
            for pk, key, start, end in rows.filter(group="", key__in=keys).values_list("pk", "key", "start", "end"):
                if end is None or start >= self._ours(by_key[key][1]):
                    pks[by_key[key]].append(pk)
        for (group, since), theirs in pks.items():
            for batch in batches(theirs):
                rows = DowntimeSpell.objects.filter(pk__in=batch)
                rows.update(group=group, blamed_at=self._at, outage=Greatest("outage", Value(since)))

    def _rows_of(self, spells: list[Spell]) -> Iterator[Row]:
        """One that is dated back beyond what is remembered begins no earlier than the stored ones end."""
        before = self._snapshot.previous_poll_at or self._seen.server_time
        backdated = {
            _key(each.subject) for each in spells if each.start < before - REMEMBERED_FOR or not each.is_watched
        }
        ends: dict[str, float] = {}
        for batch in batches(backdated):
            ends |= dict(self._rows.filter(~LASTING, key__in=batch).values_list("key").annotate(Max("end")))
        for spell in spells:
            key, end = _key(spell.subject), self._ours(spell.end) if spell.end else None
            start = max(self._ours(spell.start), min(ends.get(key, 0), self._seen.our_time.timestamp()))
            node = self._snapshot.nodes.get(spell.subject.name) if spell.subject.kind == "Node" else None
            tenants = {pod.namespace for pod in self._snapshot.pods_on(node.name)} if node else ()
            if end is None or start < end:
                yield {
                    "key": key,
                    **spell.subject._asdict(),
                    "start": start,
                    "end": end,
                    **{name: getattr(spell, name) for name in _AS_IN_A_SPELL},
                    "pool": pool_of(node) if node else "",
                    "tenants": f",{','.join(sorted(tenants))}," if tenants else "",
                }

    def _ours(self, moment: datetime) -> float:
        return (moment - self._offset).timestamp()


def recent_spells(cluster: Cluster) -> dict[Ref, list[Spell]]:
    offset, spells = steady_offset(cluster.clock_offset_seconds), defaultdict(list)
    oldest = (cluster.last_seen or cluster.watched_since) - REMEMBERED_FOR
    rows = DowntimeSpell.objects.filter(LASTING | Q(end__gte=oldest.timestamp()), cluster=cluster)
    for row in rows.order_by("pk"):
        times = {"start": row.started_at + offset, "end": row.ended_at and row.ended_at + offset}
        spells[row.ref].append(Spell(subject=row.ref, **times | {name: getattr(row, name) for name in _AS_IN_A_SPELL}))
    return dict(spells)


def _past_what_is_common(old: list[Spell], new: list[Spell]) -> tuple[list[Spell], list[Spell]]:
    """A group that an old one has gained is written apart."""
    same = 0
    while same < min(len(old), len(new)) and _extent(old[same]) == _extent(new[same]):
        same += 1
    return old[same:], new[same:]


def _extent(spell: Spell) -> tuple[datetime, datetime | None, int, bool, datetime | None]:
    return spell.start, spell.end, spell.available, spell.is_watched, spell.recorded_at


def _key(subject: Ref) -> str:
    return str(subject)[:LONGEST_REFERENCE]
