"""Whether the cluster that answers is the one whose history we keep under that name."""

from dataclasses import dataclass
from enum import Enum, auto

# The `cluster-blind` cause of polls that met another cluster.
ANOTHER_CLUSTER = "another-cluster"


@dataclass(frozen=True, slots=True)
class Identity:
    # Of its `kube-node-lease` namespace. Empty if we may not read that.
    uid: str = ""
    # A hash of its URL and certificate authority.
    address: str = ""

    def __str__(self) -> str:
        return f"{self.uid}@{self.address}"


class Kinship(Enum):
    SAME = auto()
    # It takes over the name and the history, but no finding.
    SUCCESSOR = auto()
    # It is not read.
    STRANGER = auto()


def kinship(known: Identity, found: Identity, accepted: str, *, is_verified: bool) -> Kinship:
    """`accepted` is the identity that a person has allowed to take over. `is_verified` is whether TLS vouches for it.

    A rebuilt cluster at a new address, or with a new authority, looks just like a wrong kubeconfig. So does anything
    behind an address that TLS doesn't vouch for, such as `kubectl proxy`. Only a person can tell those apart.
    """
    is_at_known_address = found.address == known.address
    is_same = found.uid == known.uid if found.uid and known.uid else is_at_known_address
    if is_same or known == Identity():
        return Kinship.SAME
    if (is_at_known_address and is_verified) or str(found) == accepted:
        return Kinship.SUCCESSOR
    return Kinship.STRANGER
