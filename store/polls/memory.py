"""What one poll leaves for the next, whichever worker runs that."""

from datetime import datetime, timedelta

from msgspec import Struct

from health.state.absence import Absence
from health.state.recent_past import History
from health.usage.survey import NodePeaks, SettingsGroup

_LONGEST_WAIT = timedelta(minutes=5)


class Refusal(Struct, frozen=True):
    """The API server forbids a kind or doesn't serve it. Times are on our clock."""

    absence: Absence
    since: datetime
    asked_at: datetime

    def still_holds(self, now: datetime) -> bool:
        """We wait for as long as it has lasted, so a passing refusal ends soon and a lasting one costs little."""
        return timedelta() <= now - self.asked_at < min(self.asked_at - self.since, _LONGEST_WAIT)


class ServedKind(Struct, frozen=True):
    # With its group.
    kind: str
    version: str
    resource: str
    namespaced: bool


class Lookup(Struct, frozen=True, omit_defaults=True):
    """Where the cluster serves a custom kind, or else why it can't be found."""

    served: ServedKind | None = None
    problem: str = ""
    refusal: Refusal | None = None


class PollMemory(History, omit_defaults=True):
    """The recent past that rules read, and what polls need themselves. It is stored whole, so a new field only needs
    a default. Rename none.
    """

    # For each kind with a cursor, the `shape_of` the release that read its stored objects.
    shapes: dict[str, str] = {}
    refusals: dict[str, Refusal] = {}
    # For each custom kind that is wanted, by its name in `custom_resources` or in an owner reference.
    lookups: dict[str, Lookup] = {}
    # How many objects of each kind were skipped as unreadable since it was listed.
    unreadable: dict[str, int] = {}
    # What the costly rules could not check when they last ran.
    advice_notes: list[str] = []
    # When usage was last added to its history, and the time of the newest reading then.
    usage_kept_at: datetime | None = None
    usage_read_at: datetime | None = None
    settings_groups: list[SettingsGroup] = []
    fullest_nodes: list[NodePeaks] = []
