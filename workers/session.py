"""What a worker keeps about one cluster between polls, to save time. None of it is needed to go on."""

from collections.abc import Callable

from health.errors import InputError
from health.policy import DEFAULTS, Policy
from health.state.snapshot import Snapshot
from store.polls.identity import Kinship
from store.polls.observation import LastPoll, Observation
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.collector import Collector
from workers.reading.logs import LogReader
from workers.reading.recognition import recognise
from workers.reading.standing_watches import StandingWatches
from workers.reading.usage import UsageReader
from workers.targets import Target
from workers.threads import SideBySide


class Session:
    def __init__(self, *, attended: bool = False) -> None:
        self._attended = attended
        self.usage = UsageReader()
        self.logs = LogReader()
        self.pages_read: Callable[[], int] = lambda: 0
        self._connection: Connection | None = None
        self._standing: StandingWatches | None = None
        self._is_broken = False

    def observe(self, target: Target, snapshot: Snapshot, last: LastPoll, policy: Policy = DEFAULTS) -> Observation:
        had_connection = self._connection is not None
        try:
            return self._observe(target, snapshot, last, policy)
        except ClusterError as error:
            # A token can be rotated before it says it expires, so fresh credentials get one try at once.
            if error.status != 401 or not had_connection:
                raise
            return self._observe(target, snapshot, last, policy)

    def connect(self, target: Target) -> Connection:
        try:
            endpoint = target.endpoint()
        except InputError as error:
            raise ClusterError("unauthorized", str(error)) from error
        earlier = self._connection if self._connection and self._connection.endpoint == endpoint else None
        try:
            # After a broken request its other sockets may be dead too, or its certificate files renewed.
            if earlier and earlier.renew_credentials() and not self._is_broken:
                return earlier
        except ClusterError:
            self.close()
            raise
        self.close()
        self._connection = Connection(endpoint, earlier.credentials if earlier else None, attended=self._attended)
        self._is_broken = False
        return self._connection

    def close(self) -> None:
        if self._standing:
            self._standing.close()
        if self._connection:
            self._connection.close()
        self._standing = self._connection = None

    def _observe(self, target: Target, snapshot: Snapshot, last: LastPoll, policy: Policy) -> Observation:
        connection = self.connect(target)
        if not (self._standing or self._attended):
            self._standing = StandingWatches(connection)
        try:
            identity, kin = recognise(connection, last, snapshot, target.namespaces)
            if kin is Kinship.SUCCESSOR:
                snapshot, last = Snapshot(snapshot.cluster, snapshot.context), LastPoll()
                self.usage, self.logs = UsageReader(), LogReader()
            collector = Collector(connection, snapshot, last, target.namespaces, self._standing, policy)
            self.pages_read = lambda: collector.pages
            kubelets = answering_nodes(snapshot) if target.kubelet_stats else None
            if target.logs:
                self.logs.start(connection, snapshot)
            with SideBySide() as pool:
                readings = pool.submit(self.usage.read, connection, snapshot, kubelets)
                seen = collector.collect()
        except ClusterError as error:
            self._is_broken = not error.status
            if error.cause == "unauthorized":
                self.close()
            raise
        finally:
            self.pages_read = lambda: 0
        seen.identity, seen.is_successor, seen.context = identity, kin is Kinship.SUCCESSOR, target.context
        seen.readings = readings.result()
        seen.logs = self.logs.take()
        seen.notes += [
            *self.usage.problems.values(),
            *([self.logs.problem] if target.logs and self.logs.problem else []),
        ]
        return seen


def answering_nodes(snapshot: Snapshot) -> list[str]:
    return [name for name, node in snapshot.nodes.items() if node.ready_status == "True"]
