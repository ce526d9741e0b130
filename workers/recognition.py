"""Ask a cluster who it is, before anything else is read from it."""

from dataclasses import replace
from hashlib import blake2b

from health.objects.meta import Fields
from health.objects.node import NODE_LEASE_NAMESPACE
from store.polls.identity import ANOTHER_CLUSTER, Identity, Kinship, kinship
from workers.connection import Connection
from workers.errors import ClusterError
from workers.list_pages import decode_answer

IDENTITY_PATH = f"/api/v1/namespaces/{NODE_LEASE_NAMESPACE}"


class Metadata(Fields, frozen=True):
    uid: str = ""


class Namespace(Fields, frozen=True):
    metadata: Metadata = Metadata()


class AnotherClusterError(ClusterError):
    def __init__(self, server: str, found: Identity) -> None:
        which = "another cluster" if found.uid else "what may be another cluster"
        super().__init__(ANOTHER_CLUSTER, f"Its name now leads to {which}, at {server}, which is not read.")
        self.found = found


def recognise(connection: Connection, known: Identity, accepted: str) -> tuple[Identity, Kinship]:
    """The identity to remember. Raises `AnotherClusterError` for a stranger."""
    access = connection.access
    address = blake2b(access.server.encode() + access.authority.strip(), digest_size=8).hexdigest()
    found = Identity(_read_uid(connection), address)
    is_verified = access.server.startswith("https:") and not access.is_insecure
    kin = kinship(known, found, accepted, is_verified=is_verified)
    if kin is Kinship.STRANGER:
        raise AnotherClusterError(connection.server, found)
    # A starting API server refuses everything for a moment.
    return (replace(found, uid=found.uid or known.uid) if kin is Kinship.SAME else found), kin


def _read_uid(connection: Connection) -> str:
    try:
        answer = connection.get(IDENTITY_PATH)
    except ClusterError as error:
        if error.status in (403, 404):
            return ""
        raise
    return decode_answer(answer.body, Namespace).metadata.uid
