"""Write what changed in one poll. The mirror says what was stored before. No function changes its arguments."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from types import MappingProxyType
from typing import TypeVar

import msgspec
from msgspec.structs import asdict

from health.engine.endings import Ending
from health.findings import Finding
from health.objects.kinds import is_extra
from health.objects.meta import KubeObject, Ref
from health.pods.evictions import Eviction, completed
from health.state.absorb import Delta
from health.state.snapshot import OTHER_PODS
from health.usage.readings import NodeReadings
from store.bulk import ROWS_PER_WRITE, Row, batches, insert_rows
from store.labels import labels_as_text
from store.models import (
    EvictionRecord,
    FindingVersion,
    NodeReading,
    ObjectVersion,
    OtherVersion,
    ProbeFailureRecord,
    RestartRecord,
    TerminationRecord,
)
from store.models.versions import CURRENT, Versioned
from store.polls.change_ledger import write_changes
from store.polls.mirror import Mirror
from store.polls.rows import OBJECT_TABLES, TABLES, NodeExtras, finding_row, object_rows
from store.queries.dialects import is_one_of

_OfAKind = TypeVar("_OfAKind", Ref, KubeObject)

# The columns that a later report of an eviction can fill in or correct.
EVICTION_DETAILS = ["uid", "node", "message", "workload_kind", "workload_name", "label_text", "at"]


def close_versions(table: type[Versioned], cluster_id: int, column: str, keys: Iterable[str], at: datetime) -> None:
    for batch in batches(keys, ROWS_PER_WRITE):
        table._default_manager.filter(CURRENT, is_one_of(column, batch), cluster=cluster_id).update(valid_to=at)


def close_predecessor(cluster_id: int, at: datetime) -> None:
    """Nothing of the earlier cluster stays current, even of kinds that can't be read from its successor."""
    for table in OBJECT_TABLES:
        table._default_manager.filter(CURRENT, cluster=cluster_id).update(valid_to=at)
    NodeReading.objects.filter(cluster=cluster_id).delete()


def write_objects(mirror: Mirror, delta: Delta, at: datetime) -> None:
    """All but the nodes."""
    _write_versions(mirror, delta, lambda kind: kind != "Node", {}, at)


def write_nodes(mirror: Mirror, delta: Delta, silent_nodes: set[str], at: datetime) -> dict[str, NodeExtras]:
    """Returns what each node's current version now holds besides the Node."""
    extras = _node_extras(mirror, silent_nodes)
    # A node also gets a new version when it falls silent, speaks again, or its load changes.
    restated = {
        node.ref: node
        for name, node in mirror.snapshot.nodes.items()
        if extras[name] != mirror.node_extras.get(name, NodeExtras()) and node.ref not in delta.current
    }
    for each in (delta, Delta(current=dict(restated), superseded=set(restated))):
        _write_versions(mirror, each, lambda kind: kind == "Node", extras, at)
    return extras


def _write_versions(
    mirror: Mirror, delta: Delta, is_wanted: Callable[[str], bool], extras: Mapping[str, NodeExtras], at: datetime
) -> None:
    for table, refs in _by_table(delta.superseded, is_wanted).items():
        close_versions(table, mirror.cluster_id, "key", map(str, refs), at)
    for objects, valid_to in ((delta.last_states, at), (filter(None, delta.current.values()), None)):
        for table, members in _by_table(objects, is_wanted).items():
            rows = object_rows(members, mirror.snapshot, extras)
            insert_rows(table, rows, cluster_id=mirror.cluster_id, valid_from=at, valid_to=valid_to)


def _by_table(items: Iterable[_OfAKind], is_wanted: Callable[[str], bool]) -> dict[type[ObjectVersion], list[_OfAKind]]:
    """Leaves out the kinds that are not stored."""
    by_table: defaultdict[type[ObjectVersion], list[_OfAKind]] = defaultdict(list)
    for kind, of_a_kind in groupby(items, attrgetter("kind")):
        if is_wanted(kind) and (table := TABLES.get(kind) or (OtherVersion if is_extra(kind) else None)):
            by_table[table] += of_a_kind
    return by_table


def _node_extras(mirror: Mirror, silent_nodes: set[str]) -> dict[str, NodeExtras]:
    snapshot = mirror.snapshot
    extras, knows_loads = {}, snapshot.knows("Pod") and snapshot.knows(OTHER_PODS)
    for name in snapshot.nodes:
        beat = snapshot.heartbeats.get(name)
        if not snapshot.knows("Lease"):
            silent_since = mirror.node_extras.get(name, NodeExtras()).silent_since
        else:
            silent_since = beat.at if beat and name in silent_nodes else None
        extras[name] = NodeExtras(silent_since, snapshot.load_on(name) if knows_loads else None)
    return extras


def write_findings(
    mirror: Mirror,
    now: Mapping[str, Finding],
    at: datetime,
    endings: Mapping[str, str] = MappingProxyType({}),
    server_time: datetime | None = None,
) -> None:
    """`now` are the open findings, by id. `server_time` is `at` on the cluster's clock."""

    def last_row(finding: Finding) -> Row:
        opened_at, back_at = mirror.opened_at[finding.id], finding.facts.up_since
        ended_at = max(opened_at, min(at, at - (server_time - back_at))) if back_at and server_time else at
        return finding_row(finding, opened_at, ended_at) | {"ending": str(endings.get(finding.id, ""))}

    before = mirror.snapshot.open_findings
    changed = [new for key, new in now.items() if new is not (old := before.get(key)) and new != old]
    resolved = [before[finding_id] for finding_id in before.keys() - now.keys()]
    close_versions(FindingVersion, mirror.cluster_id, "finding_id", (f.id for f in (*changed, *resolved)), at)
    common = {"cluster_id": mirror.cluster_id, "valid_from": at}
    insert_rows(FindingVersion, (finding_row(f, mirror.opened_at.get(f.id, at)) for f in changed), **common)
    insert_rows(FindingVersion, map(last_row, resolved), **common)


def settle_endings(mirror: Mirror, endings: Mapping[str, Ending]) -> None:
    """In place: the finding ended when it did, and only our knowledge of how is new."""
    for ending in set(endings.values()):
        unconfirmed = FindingVersion.objects.filter(CURRENT, cluster=mirror.cluster_id, ending=Ending.UNCONFIRMED)
        for batch in batches(finding_id for finding_id, each in endings.items() if each is ending):
            unconfirmed.filter(finding_id__in=batch).update(ending=ending.value)


def write_ledgers(mirror: Mirror, delta: Delta, at: datetime) -> None:
    common = {"cluster_id": mirror.cluster_id, "recorded_at": at}
    write_changes(mirror.cluster_id, delta.changes, at)
    insert_rows(ProbeFailureRecord, map(asdict, delta.probe_failures), **common)
    insert_rows(RestartRecord, map(asdict, delta.restarts), **common)
    insert_rows(TerminationRecord, map(asdict, delta.terminations), **common)
    for batch in batches(delta.evictions, ROWS_PER_WRITE):
        stored = EvictionRecord.objects.filter(is_one_of("eviction_id", batch), cluster=mirror.cluster_id)
        known = {record.eviction_id: record for record in stored}
        updated = []
        for eviction_id, record in known.items():
            before = record.as_eviction()
            after = completed(before, delta.evictions[eviction_id], redates=eviction_id in delta.redated)
            if after != before:
                updated.append(EvictionRecord(pk=record.pk, **_eviction_row(after)))
        EvictionRecord.objects.bulk_update(updated, EVICTION_DETAILS)
        new = [delta.evictions[eviction_id] for eviction_id in batch if eviction_id not in known]
        insert_rows(EvictionRecord, map(_eviction_row, new), **common)


def _eviction_row(eviction: Eviction) -> Row:
    row = asdict(eviction)
    del row["id"], row["labels"]
    return row | {"eviction_id": eviction.id, "label_text": labels_as_text(eviction.labels)}


def write_readings(mirror: Mirror, readings: Mapping[str, NodeReadings], at: datetime) -> None:
    snapshot = mirror.snapshot
    departed = snapshot.readings.keys() - snapshot.nodes.keys()
    for batch in batches(departed | readings.keys()):
        NodeReading.objects.filter(cluster=mirror.cluster_id, node__in=batch).delete()
    rows = ({"node": name, "body": msgspec.json.encode(readings[name]).decode()} for name in readings.keys() - departed)
    insert_rows(NodeReading, rows, cluster_id=mirror.cluster_id, at=at)
