"""One poll's reading of a cluster: every kind side by side, then the Leases. It touches no database."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime

from health.nodes.leases import Heartbeat, heartbeat_of
from health.objects.kinds import NEEDED_KINDS, SPECS
from health.objects.meta import Fields
from health.objects.node import Lease, Node
from health.objects.pod import Pod
from health.objects.shape import shape_of
from health.state.absorb import KindUpdate
from health.state.snapshot import OTHER_PODS, Snapshot
from health.text.words import some_of
from store.polls.observation import LastPoll, Observation
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.kind_reader import FOLLOW_EVERY_SECONDS, KindReader, is_at_least
from workers.reading.list_pages import current_version, decode_answer, list_pages
from workers.reading.missing_kinds import MissingKinds
from workers.reading.standing_watches import StandingWatches

# After a longer read, the kinds that finished first are out of date beside the Leases.
STALE_AFTER_SECONDS = 5
LEASE_PAGE_SIZE = 5000
_LISTS_AT_ONCE = 6
_FAILING_WATCH = "the watch on {} has missed changes, so lists stand in for it: what comes and goes is not seen"


class ServerVersion(Fields, frozen=True):
    git_version: str = ""


class Collector:
    """Raises `ClusterError` if Nodes or Pods can't be read. Any other kind that fails is reported as missing."""

    def __init__(
        self,
        connection: Connection,
        snapshot: Snapshot,
        last: LastPoll,
        namespaces: Sequence[str],
        standing: StandingWatches | None,
    ) -> None:
        self._connection = connection
        self._snapshot = snapshot
        self._cursors = dict(last.cursors)
        self._proofs = last.watch_proofs
        self._readers: dict[str, KindReader] = {}
        self._shapes = last.memory.shapes
        self._namespaces = namespaces
        self._standing = standing
        needed = ("Pod",) if namespaces else NEEDED_KINDS
        self._missing = MissingKinds(last.memory.refusals, datetime.now(UTC), needed)

    @property
    def pages(self) -> int:
        return sum([reader.pages for reader in list(self._readers.values())])

    def collect(self) -> Observation:
        started = time.monotonic()
        version_at_start = self._current_version()
        was_restored = self._has_gone_back(version_at_start)
        if was_restored:
            self._cursors, self._proofs = {}, {}
        self._readers = dict(reader for kind in SPECS if kind != Lease.kind for reader in self._readers_for(kind))
        self._read_kinds(version_at_start)
        if time.monotonic() - started > STALE_AFTER_SECONDS:
            self._read_kinds(self._current_version())
        # A pod that came in that time must not be seen without the claim or the ReplicaSet that came before it.
        self._read_kinds(version_at_start, only_news=True)
        if self._standing:
            self._standing.read_up_to = version_at_start
        server_version, asked_at = self._read_server_version()
        heartbeats, server_time = self._read_leases(asked_at)
        readers = [reader for reader in self._readers.values() if reader.kind not in self._missing]
        watched = {name: each for name, each in self._readers.items() if each in readers and SPECS[each.kind].watched}
        unread = {OTHER_PODS: "only some of the namespaces are read"} if self._namespaces else {}
        lost_pods = self._cursors and any(reader.lost_history for reader in readers if reader.kind in NEEDED_KINDS)
        failing = sorted({SPECS[each.kind].plural for each in readers if each.proof and each.proof.has_failed_lately})
        return Observation(
            server_time=server_time,
            our_time=datetime.now(UTC),
            updates=[*self._no_longer_read(), *(update for reader in readers for update in reader.updates)],
            heartbeats=heartbeats,
            cursors={name: cursor for name, cursor in self._cursors.items() if name in self._readers}
            | {name: reader.cursor for name, reader in watched.items()},
            watch_proofs={name: reader.proof for name, reader in self._readers.items() if reader.proof},
            shapes=self._shapes | {reader.kind: shape_of(SPECS[reader.kind]) for reader in watched.values()},
            missing=unread | self._missing.reasons(),
            absences=self._missing.absences(),
            refusals=self._missing.refusals(),
            unreadable=self._unreadable(readers),
            refusal=self._missing.why_blind(),
            server_version=server_version,
            gap="rebuilt" if was_restored else "relisted" if lost_pods else "",
            behind_since=min(filter(None, (each.behind_since for each in self._readers.values())), default=None),
            notes=[_FAILING_WATCH.format(some_of(failing))] if failing else [],
            seconds=time.monotonic() - started,
        )

    def _readers_for(self, kind: str) -> Iterator[tuple[str, KindReader]]:
        """Each with the name of its cursor."""
        spec, known = SPECS[kind], self._snapshot.all(SPECS[kind].type)
        for namespace in self._namespaces if self._is_by_namespace(kind) else [""]:
            name = f"{kind}/{namespace}".removesuffix("/")
            cursor = self._cursors.get(name, "")
            reread = bool(cursor) and self._shapes.get(kind) != shape_of(spec)
            reader = KindReader(
                self._connection,
                spec.type,
                cursor,
                known,
                self._proofs.get(name),
                reread=reread,
                namespace=namespace,
                standing=self._standing,
            )
            yield name, reader

    def _is_by_namespace(self, kind: str) -> bool:
        return bool(self._namespaces) and SPECS[kind].is_in_any_namespace

    def _no_longer_read(self) -> Iterator[KindUpdate]:
        """Drops what is known of the namespaces that were taken off the list. Nobody has deleted those objects."""
        for kind in {name.partition("/")[0] for name in self._cursors.keys() - self._readers.keys()} & SPECS.keys():
            known = {obj.namespace for obj in self._snapshot.all(SPECS[kind].type).values()}
            for namespace in known.difference(self._namespaces) if self._is_by_namespace(kind) else ():
                yield KindUpdate(kind, [], reread=True, namespace=namespace)

    def _current_version(self) -> str:
        """Also makes sure that a dead cluster costs one request, not one for each kind."""
        try:
            if self._namespaces:
                return current_version(self._connection, Pod, self._namespaces[0])
            return current_version(self._connection, Node)
        except ClusterError as error:
            if error.cause == "forbidden":
                return ""
            raise

    def _read_server_version(self) -> tuple[str, datetime]:
        """With the server's time. A gateway may serve only the resource paths."""
        try:
            answer = self._connection.get("/version")
        except ClusterError as error:
            if error.status not in (403, 404):
                raise
            return "", self._connection.get(SPECS["Node"].path(), limit=1).date
        return decode_answer(answer.body, ServerVersion).git_version, answer.date

    def _has_gone_back(self, version: str) -> bool:
        """As after a restore. A watch from a version that the server has not reached would wait, and look quiet."""
        cursor = self._cursors.get(f"Pod/{self._namespaces[0]}" if self._namespaces else "Node", "")
        return cursor != version and is_at_least(cursor, version)

    def _read_kinds(self, version_at_start: str, *, only_news: bool = False) -> None:
        due = (True,) if only_news else (True, None)
        # A watch mostly waits. Lists can take turns on a few connections, which saves TLS handshakes.
        is_watching = any(reader.cursor for reader in self._readers.values())
        with ThreadPoolExecutor(len(self._readers) if is_watching else _LISTS_AT_ONCE, "kind") as pool:

            def advance(names: list[str]) -> dict[str, Future[None]]:
                readers = {name: self._readers[name] for name in names}
                return {
                    name: pool.submit(self._advance, reader, version_at_start)
                    for name, reader in readers.items()
                    if reader.kind not in self._missing and reader.has_news() in due
                }

            running = advance(list(self._readers))
            # While one kind lists, the others must not fall out of the server's short history.
            while wait(running.values(), timeout=FOLLOW_EVERY_SECONDS).not_done:
                busy = {name for name, task in running.items() if not task.done() or task.exception()}
                running |= advance([name for name in self._readers if name not in busy])
        for task in running.values():
            task.result()

    def _advance(self, reader: KindReader, version_at_start: str) -> None:
        try:
            reader.advance(version_at_start)
        except ClusterError as error:
            self._missing.note(reader.kind, error)
            if self._missing.has_failed(reader.kind):
                reader.note_failure()

    def _read_leases(self, fallback_time: datetime) -> tuple[dict[str, Heartbeat], datetime]:
        if Lease.kind in self._missing:
            return {}, fallback_time
        try:
            pages = list(list_pages(self._connection, Lease, LEASE_PAGE_SIZE))
        except ClusterError as error:
            self._missing.note(Lease.kind, error)
            return {}, fallback_time
        beats = {obj.name: heartbeat_of(obj) for page in pages for obj in page.objects if isinstance(obj, Lease)}
        # All pages show the moment of the first.
        return {name: beat for name, beat in beats.items() if beat}, pages[0].date

    def _unreadable(self, readers: list[KindReader]) -> dict[str, int]:
        """A skipped object stays unknown until its kind is listed again."""
        counts = dict(self._snapshot.unreadable)
        for reader in readers:
            counts[reader.kind] = (
                reader.unreadable if reader.pages else max(reader.unreadable, counts.get(reader.kind, 0))
            )
        return {kind: count for kind, count in counts.items() if count}
