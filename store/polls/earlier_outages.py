"""Look up the past outages of the workloads that have no replica, or just had none, so that rules can add them up."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from health.downtime.spells import EarlierOutage, Spell
from health.objects.meta import Ref
from health.state.snapshot import Snapshot
from store.bulk import batches
from store.models import Cluster, DowntimeSpell
from store.our_clock import steady_offset

_LOOK_BACK = timedelta(days=1)


def earlier_outages(
    cluster: Cluster, snapshot: Snapshot, at: datetime, known: Mapping[Ref, list[EarlierOutage]]
) -> dict[Ref, list[EarlierOutage]]:
    """The next `Snapshot.earlier_outages`, after the poll stored at `at`. `known` holds where it changed nothing."""
    # One that is back may fail again for no more than a poll, which would be too late to look it up.
    down = {subject: spells[-1] for subject, spells in snapshot.spells.items() if any(map(_is_outage, spells))}
    unchanged = (subject for subject, last in down.items() if at not in (last.recorded_at, last.closed_at))
    found = {subject: known[subject] for subject in unchanged if subject in known}
    wanted = {str(subject): subject for subject in down.keys() - found.keys()}
    if not wanted:
        return found
    found |= {subject: [] for subject in wanted.values()}
    offset = steady_offset(cluster.clock_offset_seconds)
    outages = DowntimeSpell.objects.filter(cluster=cluster, available=0, is_watched=True)
    recent = outages.filter(start__gt=(at - _LOOK_BACK).timestamp(), end__isnull=False).order_by("start")
    for keys in batches(wanted):
        for key, group, *times in recent.filter(key__in=keys).values_list("key", "group", "start", "end"):
            start, end = (datetime.fromtimestamp(each or 0, UTC) + offset for each in times)
            found[wanted[key]].append(EarlierOutage(start, end, is_blamed=bool(group)))
    return found


def _is_outage(spell: Spell) -> bool:
    return not spell.available and spell.subject.kind != "Node"
