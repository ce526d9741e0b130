"""What the downtime ledger says of the incidents that may be about to end."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime

from django.db.models import Count, Max, Min, OuterRef, Subquery

from alerts.deciding.state import Outages, Stint
from store.bulk import batches
from store.models import DowntimeSpell
from store.models.downtime import LASTING


def outages_during(stints: Collection[Stint], cluster_id: int) -> dict[str, list[Outages]]:
    """By group."""
    found = defaultdict(list)
    for batch in batches({stint.group for stint in stints}):
        spells = DowntimeSpell.objects.filter(
            cluster=cluster_id, group__in=batch, blamed_at__gte=min(stint.since for stint in stints)
        )
        by_poll = spells.values_list("group", "blamed_at")
        totals = by_poll.annotate(
            Min("start"), Max("end"), Max("closed_at"), Min("outage"), lasting=Count("pk", filter=LASTING)
        )
        for group, blamed_at, first, last, closed_at, lost_at, lasting in totals:
            last_at = None if lasting else datetime.fromtimestamp(last, UTC)
            found[group].append(Outages(blamed_at, datetime.fromtimestamp(first, UTC), last_at, closed_at, lost_at))
    return found


def groups_that_took_over(groups: Collection[str], cluster_id: int) -> dict[str, str]:
    """Each group that now explains an outage which one of `groups` explained before, with that one."""
    spells = DowntimeSpell.objects.filter(cluster=cluster_id)
    found: dict[str, str] = {}
    for batch in batches(groups):
        earlier = spells.filter(key=OuterRef("key"), outage=OuterRef("outage"), group__in=batch).order_by("-start")
        others = spells.filter(LASTING).exclude(group__in=[*batch, ""])
        pairs = others.values_list("group", Subquery(earlier.values("group")[:1])).distinct()
        found |= {group: before for group, before in pairs if before}
    return found
