"""One poll's reading of a cluster: every kind side by side, then the Leases. It touches no database."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from itertools import chain

from health.checks.arrival import checked
from health.checks.problems import CHECKABLE, not_run, sound_checks
from health.nodes.leases import Heartbeat, heartbeat_of
from health.objects.kinds import NEEDED_KINDS, SPECS
from health.objects.node import NODE, NODE_LEASE, Lease
from health.objects.pod import POD
from health.objects.shape import shape_of
from health.objects.spec import KindSpec
from health.policy import Policy
from health.state.absence import Absence
from health.state.absorb import KindUpdate
from health.state.snapshot import OTHER_PODS, Snapshot
from health.text.words import some_of
from store.polls.observation import LastPoll, Observation
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.discovery import Discovery, owner_kinds
from workers.reading.kind_reader import FOLLOW_EVERY_SECONDS, KindReader, is_at_least
from workers.reading.list_pages import current_version, list_pages
from workers.reading.missing_kinds import MissingKinds
from workers.reading.server_version import server_version_of
from workers.reading.standing_watches import StandingWatches
from workers.threads import SideBySide

# After a longer read, the kinds that finished first are out of date beside the Leases.
STALE_AFTER_SECONDS = 5
LEASE_PAGE_SIZE = 5000
_LISTS_AT_ONCE = 6
_FAILING_WATCH = "the watch on {} has missed changes, so lists stand in for it: what comes and goes is not seen"


class Collector:
    """Raises `ClusterError` if Nodes or Pods can't be read. Any other kind that fails is reported as missing."""

    def __init__(
        self,
        connection: Connection,
        snapshot: Snapshot,
        last: LastPoll,
        namespaces: Sequence[str],
        standing: StandingWatches | None,
        policy: Policy,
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
        memory, now = last.memory, datetime.now(UTC)
        self._missing = MissingKinds(memory.refusals, now, needed)
        self._checks, self._listed = sound_checks(policy), policy.custom_resources
        self._built_in_checked = {spec.kind: spec for each in self._checks if (spec := CHECKABLE.get(each.kind))}
        wanted = dict.fromkeys([*self._listed, *(each.kind for each in self._checks if each.kind not in CHECKABLE)])
        self._discovery = Discovery(connection, wanted.keys(), memory.lookups, memory.refusals, now)
        # The kinds of this poll.
        self._specs: dict[str, KindSpec] = {}

    @property
    def pages(self) -> int:
        return sum([reader.pages for reader in list(self._readers.values())])

    def collect(self) -> Observation:
        started = time.monotonic()
        version_at_start = self._current_version()
        was_restored = self._has_gone_back(version_at_start)
        if was_restored:
            self._cursors, self._proofs = {}, {}
        specs = [*SPECS.values(), *self._built_in_checked.values(), *self._discovery.known_in(self._snapshot)]
        self._read_kinds(self._add(specs), version_at_start)
        if new_owners := self._add(self._discovery.owning(self._arrived_owner_kinds())):
            self._read_kinds(new_owners, version_at_start)
        if time.monotonic() - started > STALE_AFTER_SECONDS:
            self._read_kinds(list(self._readers), self._current_version())
        # A pod that came in that time must not be seen without the claim or the ReplicaSet that came before it.
        self._read_kinds(list(self._readers), version_at_start, only_news=True)
        dropped = self._drop_custom_kinds()
        if self._standing:
            self._standing.read_up_to = version_at_start
        # An upgrade ends the server's watches, and they end once a minute anyway.
        is_same_server = self._standing and self._standing.have_stood_since(started)
        server_version, asked_at = self._snapshot.server_version, None
        if not (server_version and is_same_server):
            server_version, asked_at = server_version_of(self._connection, NODE.path())
        heartbeats, read_at = self._read_leases()
        server_time = read_at or asked_at or server_version_of(self._connection, NODE.path())[1]
        readers = [reader for reader in self._readers.values() if reader.kind not in self._missing]
        watched = {name: each for name, each in self._readers.items() if each in readers and each.spec.watched}
        unread = {OTHER_PODS: "only some of the namespaces are read"} if self._namespaces else {}
        lost_pods = self._cursors and any(reader.lost_history for reader in readers if reader.kind in NEEDED_KINDS)
        failing = sorted({each.spec.plural for each in readers if each.proof and each.proof.has_failed_lately})
        return Observation(
            server_time=server_time,
            our_time=datetime.now(UTC),
            updates=[
                *self._no_longer_read(),
                *(KindUpdate(kind, [], reread=True) for kind in dropped),
                *(update for reader in readers for update in reader.updates),
            ],
            heartbeats=heartbeats,
            cursors={name: cursor for name, cursor in self._cursors.items() if name in self._readers}
            | {name: reader.cursor for name, reader in watched.items()},
            watch_proofs={name: reader.proof for name, reader in self._readers.items() if reader.proof},
            shapes=self._shapes | {reader.kind: self._shape_of(reader.spec) for reader in watched.values()},
            missing=unread | self._missing.reasons(self._specs.values()),
            absences=self._missing.absences(),
            refusals=self._missing.refusals(),
            lookups=self._discovery.lookups,
            dropped_kinds=dropped - self._discovery.removed_kinds(),
            unreadable=self._unreadable(readers),
            refusal=self._missing.why_blind(),
            server_version=server_version,
            gap="rebuilt" if was_restored else "relisted" if lost_pods else "",
            behind_since=min(filter(None, (each.behind_since for each in self._readers.values())), default=None),
            notes=([_FAILING_WATCH.format(some_of(failing))] if failing else []) + list(self._notes_on_unread_kinds()),
            seconds=time.monotonic() - started,
        )

    def _notes_on_unread_kinds(self) -> Iterator[str]:
        problems = {name: each.problem for name, each in self._discovery.lookups.items() if not each.served}
        yield from (f"{problems[name]}, which `custom_resources` lists" for name in self._listed if name in problems)
        missing = self._missing.reasons(self._specs.values())
        problems |= {self._specs[kind].full_name: reason for kind, reason in missing.items()}
        yield from (not_run(each, problems[each.kind]) for each in self._checks if each.kind in problems)

    def _add(self, specs: Iterable[KindSpec]) -> list[str]:
        """Returns the names of the new readers."""
        new = {spec.kind: checked(spec, self._checks) for spec in specs if spec.kind not in self._specs}
        self._specs |= new
        readers = dict(each for spec in new.values() if spec.type is not Lease for each in self._readers_for(spec))
        self._readers |= readers
        return list(readers)

    def _arrived_owner_kinds(self) -> Iterator[str]:
        for update in (update for reader in self._readers.values() for update in reader.updates):
            for obj in chain(update.listed or (), (change.obj for change in update.changes)):
                yield from owner_kinds(obj)

    def _drop_custom_kinds(self) -> set[str]:
        """Returns those whose objects are to be forgotten. Nobody asked for an owner kind, so it may be forbidden."""
        forbidden = {kind for kind, absence in self._missing.absences().items() if absence is Absence.FORBIDDEN}
        unwanted = forbidden - SPECS.keys() - self._built_in_checked.keys() - self._discovery.listed_kinds()
        self._specs = {kind: spec for kind, spec in self._specs.items() if kind not in unwanted}
        self._readers = {name: each for name, each in self._readers.items() if each.kind not in unwanted}
        return set(self._snapshot.custom_kinds()) - self._specs.keys()

    def _readers_for(self, spec: KindSpec) -> Iterator[tuple[str, KindReader]]:
        """Each with the name of its cursor."""
        kind, known = spec.kind, self._snapshot.of_kind(spec.kind)
        for namespace in self._namespaces if self._is_by_namespace(kind) else [""]:
            name = f"{kind}/{namespace}".removesuffix("/")
            cursor = self._cursors.get(name, "")
            reread = bool(cursor) and self._shapes.get(kind) != self._shape_of(spec)
            reader = KindReader(
                self._connection,
                spec,
                cursor,
                known,
                self._proofs.get(name),
                reread=reread,
                namespace=namespace,
                standing=self._standing,
            )
            yield name, reader

    def _shape_of(self, spec: KindSpec) -> str:
        """A command has no objects that another release has read."""
        return "" if self._snapshot.is_one_look else shape_of(spec)

    def _is_by_namespace(self, kind: str) -> bool:
        return bool(self._namespaces) and self._specs[kind].is_in_any_namespace

    def _no_longer_read(self) -> Iterator[KindUpdate]:
        """Drops what is known of the namespaces that were taken off the list. Nobody has deleted those objects."""
        for kind in {
            name.partition("/")[0] for name in self._cursors.keys() - self._readers.keys()
        } & self._specs.keys():
            known = {obj.namespace for obj in self._snapshot.of_kind(kind).values()}
            for namespace in known.difference(self._namespaces) if self._is_by_namespace(kind) else ():
                yield KindUpdate(kind, [], reread=True, namespace=namespace)

    def _current_version(self) -> str:
        """Also makes sure that a dead cluster costs one request, not one for each kind."""
        try:
            if self._namespaces:
                return current_version(self._connection, POD, self._namespaces[0])
            return current_version(self._connection, NODE)
        except ClusterError as error:
            if error.cause == "forbidden":
                return ""
            raise

    def _has_gone_back(self, version: str) -> bool:
        """As after a restore. A watch from a version that the server has not reached would wait, and look quiet."""
        cursor = self._cursors.get(f"Pod/{self._namespaces[0]}" if self._namespaces else "Node", "")
        return cursor != version and is_at_least(cursor, version)

    def _read_kinds(self, names: list[str], version_at_start: str, *, only_news: bool = False) -> None:
        due = (True,) if only_news else (True, None)
        # A watch mostly waits. Lists can take turns on a few connections, which saves TLS handshakes.
        is_watching = any(reader.cursor for reader in self._readers.values())
        with SideBySide() if is_watching else ThreadPoolExecutor(_LISTS_AT_ONCE, "kind") as pool:

            def advance(idle: list[str]) -> dict[str, Future[None]]:
                readers = {name: self._readers[name] for name in idle}
                return {
                    name: pool.submit(self._advance, reader, version_at_start)
                    for name, reader in readers.items()
                    if reader.kind not in self._missing and reader.has_news() in due
                }

            running = advance(names)
            # While one kind lists, the others must not fall out of the server's short history.
            while wait(running.values(), timeout=FOLLOW_EVERY_SECONDS).not_done:
                busy = {name for name, task in running.items() if not task.done() or task.exception()}
                running |= advance([name for name in names if name not in busy])
        for task in running.values():
            task.result()

    def _advance(self, reader: KindReader, version_at_start: str) -> None:
        try:
            reader.advance(version_at_start)
        except ClusterError as error:
            self._missing.note(reader.kind, error)
            if self._missing.has_failed(reader.kind):
                reader.note_failure()

    def _read_leases(self) -> tuple[dict[str, Heartbeat], datetime | None]:
        if Lease.kind in self._missing:
            return {}, None
        try:
            pages = list(list_pages(self._connection, NODE_LEASE, LEASE_PAGE_SIZE))
        except ClusterError as error:
            self._missing.note(Lease.kind, error)
            return {}, None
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
        return {kind: count for kind, count in counts.items() if count and kind in self._specs}
