"""Ask a cluster who it is, before anything else is read from it."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b

from health.objects.event import Event
from health.objects.kinds import SPECS
from health.objects.node import NODE_LEASE_NAMESPACE
from health.rules.cluster.cluster_blind import ANOTHER_CLUSTER
from health.state.snapshot import Snapshot
from store.polls.identity import Identity, Kinship, kinship
from store.polls.observation import LastPoll
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.list_pages import PAGE_SIZE, AnyObject, ListBody, decode_answer

IDENTITY_PATH = f"/api/v1/namespaces/{NODE_LEASE_NAMESPACE}"
_REFUSED = (403, 404)
# For a version that the server has forgotten, and one that it has not reached.
_NO_SUCH_VERSION = (410, 504)


class AnotherClusterError(ClusterError):
    def __init__(self, server: str, found: Identity) -> None:
        which = "another cluster" if found.uid else "what may be another cluster"
        super().__init__(ANOTHER_CLUSTER, f"Its name now leads to {which}, at {server}, which is not read.")
        self.found = found


def recognise(
    connection: Connection, last: LastPoll, snapshot: Snapshot, namespaces: Sequence[str]
) -> tuple[Identity, Kinship]:
    """The identity to remember. Raises `AnotherClusterError` for a stranger."""
    access, known = connection.access, last.identity
    address = blake2b(access.server.encode() + access.authority.strip(), digest_size=8).hexdigest()
    found = Identity(_read_uid(connection), address)
    has_both_uids = bool(found.uid and known.uid)
    has_known_object = None if has_both_uids else _has_known_object(connection, last, snapshot, namespaces)
    is_verified = access.server.startswith("https:") and not access.is_insecure
    kin = kinship(known, found, last.accepted, is_verified=is_verified, has_known_object=has_known_object)
    if kin is Kinship.STRANGER:
        raise AnotherClusterError(connection.server, found)
    if kin is Kinship.SAME and known.uid and not found.uid:
        # The UID may be readable again soon: an API server that is starting answers 403 until it has loaded its roles.
        return Identity(known.uid, address if has_known_object else known.address), kin
    return found, kin


def _has_known_object(
    connection: Connection, last: LastPoll, snapshot: Snapshot, namespaces: Sequence[str]
) -> bool | None:
    """One known UID proves that it is the same cluster. None if we know no object of a kind that we may list."""
    has_answered, failure = False, None
    for query in _ways_to_look(last):
        for path, uids in _known_uids(snapshot, namespaces):
            try:
                listed = decode_answer(connection.get(path, patience=None, **query).body, ListBody[AnyObject])
            except ClusterError as error:
                if error.status in (0, 401):
                    raise
                if "resourceVersion" in query and error.status in _NO_SUCH_VERSION:
                    break
                failure = failure if error.status in _REFUSED else error
                continue
            if any(item.metadata.uid in uids for item in listed.items or ()):
                return True
            has_answered = True
        if failure:
            # The proof may be in the kind that failed.
            raise failure
        if not has_answered:
            return None
    return False


def _ways_to_look(last: LastPoll) -> Iterator[dict[str, str | int]]:
    """The first is cheap, and nearly always enough."""
    yield {"limit": 5}
    yield {"limit": PAGE_SIZE}
    # All that we know may just have been deleted. The same cluster still shows it as of our last poll.
    versions = [*last.cursors.values(), *(proof.version for proof in last.watch_proofs.values())]
    if newest := max(filter(str.isdecimal, versions), key=int, default=""):
        yield {"limit": PAGE_SIZE, "resourceVersion": newest, "resourceVersionMatch": "Exact"}


def _known_uids(snapshot: Snapshot, namespaces: Sequence[str]) -> Iterator[tuple[str, set[str]]]:
    """With the path that lists them. The kinds with few objects come first, as those are cheap and tend to last."""
    specs = [spec for spec in SPECS.values() if spec.watched and spec.type is not Event]
    for spec in sorted(specs, key=lambda spec: len(snapshot.all(spec.type))):
        for namespace in namespaces if namespaces and spec.is_in_any_namespace else [""]:
            if uids := {obj.uid for obj in snapshot.all(spec.type).values() if namespace in ("", obj.namespace)}:
                yield spec.path(namespace), uids


def _read_uid(connection: Connection) -> str:
    try:
        answer = connection.get(IDENTITY_PATH)
    except ClusterError as error:
        if error.status in _REFUSED:
            return ""
        raise
    return decode_answer(answer.body, AnyObject).metadata.uid
