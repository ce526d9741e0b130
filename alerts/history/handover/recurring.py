"""Count how often each trouble of a shift has come."""

from collections import defaultdict
from datetime import UTC, datetime

from django.db.models import Count, Q

from alerts.history.handover.shift import Shift
from alerts.history.review.incidents import UNFOLDED
from alerts.models import IncidentRecord
from health.downtime.spells import RECURS_AT
from store.bulk import batches
from store.models import DowntimeSpell
from store.queries.parameters import as_parameter
from store.scope.rows import restricted

# A crashing pod is Ready for a moment at each start, which ends no outage.
_SECONDS_TO_BE_BACK = 30


def times_by_latest(shift: Shift, since: datetime) -> dict[str, tuple[int, int]]:
    """For each trouble that came back in the shift, how often it came in all and in the shift. The most come first."""
    outages = _repeated_outages(shift, since)
    lately = IncidentRecord.objects.filter(Q(closed_at=None) | Q(closed_at__gte=shift.span.start))
    again = Q(group__in=lately.exclude(earlier=[], returns=[]).values("group")) | Q(group__in=outages)
    rows = shift.incidents(since=as_parameter(since), standing=UNFOLDED).filter(again).order_by("opened_at")
    onsets: defaultdict[str, list[datetime]] = defaultdict(list)
    latest = {}
    for pk, group, opened_at, returns in rows.values_list("pk", "group", "opened_at", "returns"):
        onsets[group] += [at for at in (opened_at, *map(datetime.fromisoformat, returns)) if at >= since]
        latest[group] = pk
    times = {group: max(ats, outages.get(group, []), key=len) for group, ats in onsets.items()}
    counts = ((len(ats), sum(at >= shift.span.start for at in ats), latest[group]) for group, ats in times.items())
    return {pk: (in_all, in_shift) for in_all, in_shift, pk in sorted(counts, reverse=True) if in_all > 1 and in_shift}


def _repeated_outages(shift: Shift, since: datetime) -> dict[str, list[datetime]]:
    """By group, when its workload lost every replica. One that flaps quickly has a single alarm through all of them."""
    spells = restricted(DowntimeSpell.objects.all(), shift.viewpoint.viewer.scope).exclude(group="")
    spells = spells.filter(cluster__in=shift.viewpoint.clusters, available=0)
    in_shift = spells.filter(Q(end__gte=shift.span.start.timestamp()) | Q(end=None)).values("group", "key")
    groups = set(in_shift.annotate(count=Count("pk")).filter(count__gte=RECURS_AT).values_list("group", flat=True))
    starts: defaultdict[tuple[str, str], list[datetime]] = defaultdict(list)
    ends: dict[tuple[str, str], float] = {}
    for batch in batches(groups):
        rows = spells.filter(group__in=batch, start__gte=since.timestamp()).order_by("start")
        for group, key, start, end, is_watched in rows.values_list("group", "key", "start", "end", "is_watched"):
            # A time in which kubevitals was not looking continues an outage, and begins none.
            if is_watched and start - ends.get((group, key), 0) >= _SECONDS_TO_BE_BACK:
                starts[group, key].append(datetime.fromtimestamp(start, UTC))
            ends[group, key] = end or start
    most_last = sorted(starts.items(), key=lambda each: len(each[1]))
    return {group: ats for (group, _), ats in most_last if len(ats) >= RECURS_AT}
