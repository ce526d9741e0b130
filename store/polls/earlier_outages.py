"""Look up the past outages of the workloads that have no replica now, so that rules can add them up."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from health.downtime.spells import Spell
from health.objects.meta import Ref
from health.state.snapshot import Snapshot
from store.bulk import batches
from store.models import Cluster, DowntimeSpell
from store.our_clock import steady_offset

_LOOK_BACK = timedelta(days=1)


def earlier_outages(
    cluster: Cluster, snapshot: Snapshot, at: datetime, known: Mapping[Ref, list[tuple[datetime, datetime]]]
) -> dict[Ref, list[tuple[datetime, datetime]]]:
    """The next `Snapshot.earlier_outages`, after the poll stored at `at`. `known` holds for outages older than that."""
    down = {subject: spells[-1] for subject, spells in snapshot.spells.items() if _is_down(spells[-1])}
    found = {subject: known[subject] for subject, spell in down.items() if subject in known and spell.recorded_at != at}
    wanted = {str(subject): subject for subject in down.keys() - found.keys()}
    found |= {subject: [] for subject in wanted.values()}
    offset = steady_offset(cluster.clock_offset_seconds)
    # Downtime with no group is no fault's, as in a rollout.
    faults = DowntimeSpell.objects.filter(cluster=cluster, available=0, is_watched=True).exclude(group="")
    recent = faults.filter(start__gt=(at - _LOOK_BACK).timestamp(), end__isnull=False).order_by("start")
    for keys in batches(wanted):
        for key, *times in recent.filter(key__in=keys).values_list("key", "start", "end"):
            start, end = (datetime.fromtimestamp(each or 0, UTC) + offset for each in times)
            found[wanted[key]].append((start, end))
    return found


def _is_down(spell: Spell) -> bool:
    return spell.end is None and not spell.available and spell.subject.kind != "Node"
