"""Whether the cluster that answers is the one whose history we keep under that name."""

from dataclasses import dataclass
from enum import Enum, auto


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
    # It takes over the name. What is stored of the earlier cluster becomes its past.
    SUCCESSOR = auto()
    # It is not read.
    STRANGER = auto()


def kinship(
    known: Identity, found: Identity, accepted: str, *, is_verified: bool, has_known_object: bool | None = None
) -> Kinship:
    """`accepted` is the identity that a person has allowed to take over. `is_verified` is whether TLS vouches for it.
    `has_known_object` stands in where a UID is lacking, and is None if that can't be told either.

    A rebuilt cluster at a new address, or with a new authority, looks just like a wrong kubeconfig. So does anything
    behind an address that TLS doesn't vouch for, such as `kubectl proxy`. Only a person can tell those apart.
    """
    is_at_known_address = found.address == known.address
    if found.uid and known.uid:
        is_same = found.uid == known.uid
    elif has_known_object is not None:
        is_same = has_known_object
    else:
        is_same = is_at_known_address or not known.address
    if is_same:
        return Kinship.SAME
    if (is_at_known_address and is_verified) or str(found) == accepted:
        return Kinship.SUCCESSOR
    return Kinship.STRANGER
