"""The entries of the downtime ledger. Their `start` and `end` are on the API server's clock."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from health.objects.meta import Ref

# A spell that has ended is kept in mind for this long, and a loss that is reported late can still change it.
REMEMBERED_FOR = timedelta(minutes=5)
# A trouble keeps coming back if it begins this many times within this long.
RECURS_AT, RECURS_WITHIN = 3, timedelta(hours=2)
_LONGEST_GAP_IN_OUTAGES = 10


def is_dense(outage: timedelta, gap: timedelta) -> bool:
    """Outages that are too short for an alarm still matter if they take about a tenth of the time."""
    return gap <= _LONGEST_GAP_IN_OUTAGES * outage


class EarlierOutage(NamedTuple):
    """A workload had no replica."""

    start: datetime
    end: datetime
    # An alarm explained it. If not, it was planned, or too short for one.
    is_blamed: bool


class Turn(NamedTuple):
    """A pod began or ceased to serve."""

    # None if nothing says when.
    at: datetime | None
    node: str
    # 1 or -1.
    change: int


class Spell(Struct, frozen=True, kw_only=True, gc=False):
    """A time in which a workload had one number of serving replicas, and wanted more. A node that is down has 0 of 1.

    The spells of one subject never overlap.
    """

    subject: Ref
    start: datetime
    end: datetime | None = None
    available: int
    desired: int
    # When the first of the losses was that its group explains, or that none does. It tells one outage from another.
    outage: datetime
    # If not, kubevitals was not looking, and the numbers are only what the objects suggest.
    is_watched: bool = True
    # Where the replica that was lost last had run.
    node: str = ""
    # The `group` of the findings that explain it. Empty if no alarm does, as in a rollout.
    group: str = ""
    # The polls that first stored it, gave it its group and saw its end, on our clock. The store fills them in.
    recorded_at: datetime | None = None
    blamed_at: datetime | None = None
    closed_at: datetime | None = None


class Downtime(Struct, frozen=True):
    """What one poll makes of the ledger."""

    # By subject, its new entry in `Snapshot.spells`.
    changed: dict[Ref, list[Spell]] = {}
    # The spell that each subject is in now.
    current: dict[Ref, Spell] = {}
    # By subject: the stored spells that have no group get this one, if they began no earlier than that.
    explained: dict[Ref, tuple[str, datetime]] = {}
    # Workloads that are short, but have lost nothing and raise no alarm, so that the ledger leaves them out.
    starting: dict[Ref, Spell] = {}
    # For each current spell that an alarm explains now, the id of the finding that ties it to that.
    ties: dict[Ref, str] = {}
    # Workloads of which Kubernetes counts more pods than we do, as it has yet to notice that their node is silent.
    inferred: set[Ref] = set()
    # The next `History.away_nodes`.
    away_nodes: dict[str, datetime] = {}
