"""Store what a poll adds to the downtime ledger, and load what the next one goes on from."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Greatest
from msgspec.structs import replace

from health.downtime.spells import REMEMBERED_FOR, Downtime, Spell
from health.nodes.pools import pool_of
from health.objects.meta import Ref
from health.state.snapshot import Snapshot
from store.bulk import Row, batches, insert_rows
from store.models import Cluster, DowntimeSpell
from store.models.downtime import LASTING
from store.our_clock import steady_offset
from store.polls.rows import LONGEST_REFERENCE

_AS_IN_A_SPELL = ("available", "desired", "outage", "is_watched", "node", "group", "recorded_at", "blamed_at")


def write_downtime(
    cluster_id: int, snapshot: Snapshot, downtime: Downtime, at: datetime, offset: timedelta
) -> dict[Ref, Spell]:
    """Returns the next `Snapshot.spells`. `offset` is how far the cluster's clock is ahead of ours."""
    rows = DowntimeSpell.objects.filter(cluster=cluster_id)
    ended, new = defaultdict(list), []
    oldest = at + offset - REMEMBERED_FOR
    latest = {subject: each for subject, each in snapshot.spells.items() if each.end is None or each.end > oldest}
    for subject, spells in downtime.changed.items():
        for spell in spells:
            latest[subject] = replace(
                spell, recorded_at=spell.recorded_at or at, blamed_at=spell.blamed_at or (at if spell.group else None)
            )
            if spell.recorded_at is None:
                new.append(_row(latest[subject], snapshot, at, offset))
            elif spell.end:
                ended[(spell.end - offset).timestamp()].append(_key(subject))
    for end, keys in ended.items():
        for batch in batches(keys):
            rows.filter(LASTING, key__in=batch).update(end=Greatest(F("start"), Value(end)), closed_at=at)
    _give_groups(rows, downtime.explained, at)
    insert_rows(DowntimeSpell, new, cluster_id=cluster_id)
    return latest


def end_all(cluster: Cluster, at: datetime) -> None:
    """For a cluster that another has taken the name of."""
    last_seen = Value((cluster.last_seen or at).timestamp())
    DowntimeSpell.objects.filter(LASTING, cluster=cluster).update(end=Greatest(F("start"), last_seen), closed_at=at)


def latest_spells(cluster: Cluster, polled_at: datetime) -> dict[Ref, Spell]:
    offset = steady_offset(cluster.clock_offset_seconds)
    lately = LASTING | Q(end__gt=(polled_at - REMEMBERED_FOR).timestamp())
    return {
        row.ref: Spell(
            subject=row.ref,
            start=row.started_at + offset,
            end=row.ended_at and row.ended_at + offset,
            **{name: getattr(row, name) for name in _AS_IN_A_SPELL},
        )
        for row in DowntimeSpell.objects.filter(lately, cluster=cluster).order_by("pk")
    }


def _give_groups(rows: QuerySet[DowntimeSpell], explained: Mapping[Ref, tuple[str, datetime]], at: datetime) -> None:
    by_key = {_key(subject): each for subject, each in explained.items()}
    by_group: defaultdict[str, list[int]] = defaultdict(list)
    for keys in batches(by_key):
        theirs = rows.filter(group="", key__in=keys, outage__gte=min(by_key[key][1] for key in keys))
        for pk, key, outage in theirs.values_list("pk", "key", "outage"):
            group, since = by_key[key]
            by_group[group] += [pk] if outage >= since else []
    for group, pks in by_group.items():
        for batch in batches(pks):
            DowntimeSpell.objects.filter(pk__in=batch).update(group=group, blamed_at=at)


def _key(subject: Ref) -> str:
    return str(subject)[:LONGEST_REFERENCE]


def _row(spell: Spell, snapshot: Snapshot, at: datetime, offset: timedelta) -> Row:
    node = snapshot.nodes.get(spell.subject.name) if spell.subject.kind == "Node" else None
    tenants = {pod.namespace for pod in snapshot.pods_on(node.name)} if node else ()
    return {
        "key": _key(spell.subject),
        **spell.subject._asdict(),
        "start": (spell.start - offset).timestamp(),
        "end": spell.end and (spell.end - offset).timestamp(),
        **{name: getattr(spell, name) for name in _AS_IN_A_SPELL},
        "closed_at": spell.end and at,
        "pool": pool_of(node) if node else "",
        "tenants": f",{','.join(sorted(tenants))}," if tenants else "",
    }
