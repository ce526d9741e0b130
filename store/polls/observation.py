"""What one poll of a cluster saw."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec

from health.nodes.leases import Heartbeat
from health.state.absence import Absence
from health.state.absorb import KindUpdate
from health.state.snapshot import Snapshot
from health.usage.readings import NodeReadings
from store.polls.identity import Identity
from store.polls.memory import Lookup, PollMemory, Refusal
from store.polls.watch_proof import WatchProof

if TYPE_CHECKING:
    from store.models import Cluster


@dataclass(frozen=True, slots=True, kw_only=True)
class LastPoll:
    """Where a poll goes on from. The defaults are for a cluster that was never read."""

    cursors: Mapping[str, str] = field(default_factory=dict)
    watch_proofs: Mapping[str, WatchProof] = field(default_factory=dict)
    identity: Identity = field(default_factory=Identity)
    # As `Cluster.accepted`.
    accepted: str = ""
    memory: PollMemory = field(default_factory=PollMemory)

    @classmethod
    def of(cls, cluster: "Cluster", memory: PollMemory | None = None) -> "LastPoll":
        return cls(
            cursors=cluster.cursors,
            watch_proofs=msgspec.convert(cluster.watch_proofs, dict[str, WatchProof]),
            identity=Identity(cluster.identity, cluster.address),
            accepted=cluster.accepted,
            memory=memory or PollMemory(),
        )


@dataclass(slots=True, kw_only=True)
class Observation:
    # The same moment on the API server's clock and on ours.
    server_time: datetime
    our_time: datetime
    updates: list[KindUpdate]
    heartbeats: dict[str, Heartbeat]
    cursors: dict[str, str] = field(default_factory=dict)
    watch_proofs: dict[str, WatchProof] = field(default_factory=dict)
    # The `shape_of` each kind that has a cursor.
    shapes: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    # Which of the missing kinds are forbidden or not served, and which of those need not be asked for at each poll.
    absences: dict[str, Absence] = field(default_factory=dict)
    refusals: dict[str, Refusal] = field(default_factory=dict)
    lookups: dict[str, Lookup] = field(default_factory=dict)
    # As `Snapshot.dropped_kinds`.
    dropped_kinds: Collection[str] = ()
    unreadable: dict[str, int] = field(default_factory=dict)
    # Why Nodes or Pods were refused, if they were.
    refusal: str = ""
    identity: Identity = field(default_factory=Identity)
    # Whether this is another cluster than the one polled before, which takes over its name.
    is_successor: bool = False
    # The kubeconfig context that led to it.
    context: str = ""
    server_version: str = ""
    # A `Gap.Reason`, if pods may have come and gone unseen since the poll before.
    gap: str = ""
    # Set if a watch turned out to be behind: when it was last known not to be, on our clock.
    behind_since: datetime | None = None
    # Only the nodes whose readings changed.
    readings: dict[str, NodeReadings] = field(default_factory=dict)
    # As `Snapshot.logs`.
    logs: dict[tuple[str, str], str] = field(default_factory=dict)
    # What else could not be checked.
    notes: list[str] = field(default_factory=list)
    seconds: float = 0

    def lay_over(self, snapshot: Snapshot) -> None:
        """Everything but the objects, which `health.state.absorb.absorb` takes in."""
        snapshot.hear(self.heartbeats)
        snapshot.missing, snapshot.absences, snapshot.unreadable = self.missing, self.absences, self.unreadable
        snapshot.server_version, snapshot.dropped_kinds = self.server_version, self.dropped_kinds
        snapshot.readings |= self.readings
        snapshot.logs = self.logs
