"""A worker's in-memory copy of one stored cluster."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import TypeVar

import msgspec
from django.db.models import Model, Q, QuerySet

from health.downtime.spells import Spell
from health.engine.diagnosis import Diagnosis
from health.engine.endings import CONFIRM_WITHIN, Ending
from health.engine.finding_index import FindingIndex
from health.objects.decode import decode_object
from health.objects.kinds import type_of
from health.objects.meta import Ref
from health.pods.evictions import REMEMBERED_FOR, Ledger
from health.pods.requests import NodeLoad
from health.state.snapshot import Snapshot
from health.usage.readings import NodeReadings
from health.util.progress import OnProgress, unreported
from store.bulk import batches
from store.config import SHORTEST_RETENTION
from store.models import Cluster, ClusterMemory, EvictionRecord, FindingVersion, NodeReading, NodeVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.polls.downtime import recent_spells
from store.polls.earlier_outages import earlier_outages
from store.polls.leases import latest_heartbeats
from store.polls.memory import PollMemory
from store.polls.rows import OBJECT_TABLES, NodeExtras

M = TypeVar("M", bound=Model)

# Beyond this, retention may have removed rows that catching up would need.
LONGEST_CATCH_UP = SHORTEST_RETENTION / 2


class Mirror:
    """The database is the only truth: after any failure, drop the mirror and load another."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster_id = cluster.pk
        self.snapshot = Snapshot(cluster.name)
        # The `polled_at` that this copy reflects.
        self.generation: datetime | None = None
        # The same moment on the API server's clock.
        self.server_time: datetime | None = None
        self.node_extras: dict[str, NodeExtras] = {}
        self.opened_at: dict[str, datetime] = {}
        self.remember("{}")

    def remember(self, stored: str) -> None:
        """Take over a stored `PollMemory`. To the rules it is the snapshot's history."""
        self.stored_history = stored
        self.snapshot.history = self.memory = msgspec.json.decode(stored, type=PollMemory)
        self.snapshot.unreadable = self.memory.unreadable

    def start_afresh(self) -> Snapshot:
        """For a cluster that takes over the name. Returns the earlier one's snapshot."""
        earlier = self.snapshot
        self.snapshot = Snapshot(earlier.cluster, earlier.context)
        self.snapshot.history = self.memory = PollMemory()
        self.node_extras = {}
        return earlier

    def advance(
        self,
        at: datetime,
        server_time: datetime,
        diagnosis: Diagnosis,
        extras: dict[str, NodeExtras],
        memory: str,
        spells: dict[Ref, list[Spell]],
    ) -> None:
        """Note what a poll has just stored."""
        snapshot = self.snapshot
        snapshot.unconfirmed, snapshot.spells = diagnosis.unconfirmed, spells
        self.generation, self.server_time = at, server_time
        self.node_extras, self.stored_history = extras, memory
        self.take_findings(diagnosis.found, at)
        snapshot.readings = {node: each for node, each in snapshot.readings.items() if node in snapshot.nodes}

    def take_findings(self, found: FindingIndex, at: datetime) -> None:
        """As all that are open, stored at that time."""
        self.snapshot.findings = found
        for finding_id in self.opened_at.keys() ^ found.by_id.keys():
            if self.opened_at.pop(finding_id, None) is None:
                self.opened_at[finding_id] = at


def caught_up(mirror: Mirror | None, cluster: Cluster, on_progress: OnProgress = unreported) -> Mirror:
    """`mirror` with what other workers have stored since, or a new one. The caller holds the cluster's claim."""
    if mirror is None or not _can_catch_up(mirror, cluster):
        mirror = Mirror(cluster)
    snapshot = mirror.snapshot
    snapshot.context = cluster.context
    snapshot.server_version = cluster.server_version
    snapshot.api_back_at = cluster.api_back_at
    if cluster.polled_at is not None and mirror.generation != cluster.polled_at:
        _load_objects(mirror, on_progress)
        _load_findings(mirror, on_progress)
        _load_unconfirmed(mirror, cluster, cluster.polled_at)
        _load_recent_past(mirror, cluster)
        snapshot.spells = recent_spells(cluster)
        snapshot.earlier_outages = earlier_outages(cluster, snapshot, cluster.polled_at, {})
        mirror.generation = cluster.polled_at
    return mirror


def _can_catch_up(mirror: Mirror, cluster: Cluster) -> bool:
    if mirror.cluster_id != cluster.pk or mirror.generation is None or cluster.polled_at is None:
        return False
    if cluster.replaced_at and cluster.replaced_at > mirror.generation:
        return False
    return timedelta() <= cluster.polled_at - mirror.generation <= LONGEST_CATCH_UP


def _new_since(mirror: Mirror) -> Q:
    rows = CURRENT & Q(cluster=mirror.cluster_id)
    return rows & Q(valid_from__gt=mirror.generation) if mirror.generation else rows


def _in_parts(rows: QuerySet[M], on_progress: OnProgress) -> Iterator[QuerySet[M]]:
    """Not one cursor: `on_progress` writes, which SQLite can refuse while a read is open."""
    for batch in batches(list(rows.values_list("pk", flat=True))):
        on_progress()
        yield rows.model._default_manager.filter(pk__in=batch)


def _load_objects(mirror: Mirror, on_progress: OnProgress) -> None:
    snapshot = mirror.snapshot
    for table in OBJECT_TABLES:
        versions = table._default_manager
        if mirror.generation:
            for key in versions.filter(cluster=mirror.cluster_id, valid_to__gt=mirror.generation).values_list("key"):
                kind, _, object_key = key[0].partition("/")
                snapshot.remove(kind, object_key)
        for part in _in_parts(versions.filter(_new_since(mirror)), on_progress):
            for kind, body in part.values_list("kind", "body"):
                snapshot.put(decode_object(type_of(kind), body))
    extras = NodeVersion.objects.filter(_new_since(mirror)).values_list("name", "silent_since", "load_json")
    for name, silent_since, load_json in extras:
        load = msgspec.json.decode(load_json, type=NodeLoad) if load_json else None
        mirror.node_extras[name] = NodeExtras(silent_since, load)


def _load_findings(mirror: Mirror, on_progress: OnProgress) -> None:
    # `cluster-blind` is kept by `store.polls.blindness`, outside polls.
    changed = FindingVersion.objects.filter(_new_since(mirror)).exclude(rule="cluster-blind")
    parts = _in_parts(changed if mirror.generation else changed.filter(OPEN), on_progress)
    still_open = dict(mirror.snapshot.open_findings)
    for version in chain.from_iterable(parts):
        if version.resolved_at is None:
            still_open[version.finding_id] = version.as_finding()
            mirror.opened_at[version.finding_id] = version.opened_at
        else:
            still_open.pop(version.finding_id, None)
            mirror.opened_at.pop(version.finding_id, None)
    mirror.snapshot.findings = FindingIndex(still_open.values())


def _load_unconfirmed(mirror: Mirror, cluster: Cluster, polled_at: datetime) -> None:
    lately = FindingVersion.objects.filter(CURRENT, cluster=cluster, valid_from__gt=polled_at - CONFIRM_WITHIN)
    offset = timedelta(seconds=cluster.clock_offset_seconds)
    mirror.snapshot.unconfirmed = {
        version.finding_id: (version.as_finding(), version.valid_from + offset)
        for version in lately.filter(ending=Ending.UNCONFIRMED)
    }


def _load_recent_past(mirror: Mirror, cluster: Cluster) -> None:
    snapshot = mirror.snapshot
    if heartbeats := latest_heartbeats([mirror.cluster_id]).get(mirror.cluster_id):
        # Not from `polled_at`, which stays ahead after our clock was put back.
        snapshot.heartbeats, mirror.server_time = heartbeats.by_node, heartbeats.read_at
        snapshot.polled_at = heartbeats.read_at
        oldest = heartbeats.read_at - REMEMBERED_FOR
        evictions = EvictionRecord.objects.filter(cluster=mirror.cluster_id, at__gte=oldest)
        if cluster.replaced_at:
            evictions = evictions.filter(recorded_at__gte=cluster.replaced_at)
        snapshot.ledger = Ledger(record.as_eviction() for record in evictions)
    history = ClusterMemory.objects.filter(cluster=mirror.cluster_id).values_list("history", flat=True).first()
    mirror.remember(history or "{}")
    readings = NodeReading.objects.filter(cluster=mirror.cluster_id)
    for node, body in (readings.filter(at__gt=mirror.generation) if mirror.generation else readings).values_list(
        "node", "body"
    ):
        snapshot.readings[node] = msgspec.json.decode(body, type=NodeReadings)
