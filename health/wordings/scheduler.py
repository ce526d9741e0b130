"""The reasons that the scheduler gives for refusing a pod. Their wording varies with its version."""

from functools import lru_cache
from typing import Literal, NamedTuple

from health.objects.node import CONTROL_PLANE_ROLES
from health.util import lazy_re as re

Kind = Literal[
    "anti-affinity", "attachments", "claim", "claim-in-use", "claim-missing", "cordoned", "devices", "either-affinity",
    "host-port", "labels", "pod-affinity", "resource", "spread", "taint", "volume-zone",
]  # fmt: skip

# The scheduler reports the first check that each node fails. The number is how late that check comes, so the nodes
# with the highest came nearest to taking the pod. The first pattern that matches a reason counts.
_WORDINGS: tuple[tuple[int, Kind, str], ...] = (
    (
        9,
        "claim",
        r"persistentvolumeclaim|persistent volumes to bind|pvc\(s\)|free storage|ephemeral volume|VolumeBinding",
    ),
    (5, "volume-zone", r"volume node affinity|PersistentVolume's node affinity|volume ?zone|VolumeNodeAffinity"),
    (4, "attachments", r"max ?volume ?count"),
    (4, "claim", r"no available disk|NoDiskConflict"),
    (6, "spread", r"topology spread"),
    (7, "anti-affinity", r"(?<!/)anti-affinity"),
    (7, "pod-affinity", r"pod affinity rules"),
    (7, "either-affinity", r"pod affinity/anti-affinity|MatchInterPodAffinity"),
    (3, "resource", r"Insufficient \S+|Too many pods"),
    (3, "devices", r"cannot allocate all claims|resourceclaim"),
    (2, "host-port", r"free ports|PodFitsHostPorts"),
    (1, "labels", r"node selector|node affinity|NodeAffinity|MatchNodeSelector"),
    (1, "cordoned", r"were unschedulable|NodeUnschedulable|node\.kubernetes\.io/unschedulable"),
    (0, "taint", rf"taint \{{node-role\.kubernetes\.io/({'|'.join(CONTROL_PLANE_ROLES)})"),
    # A taint that is not named may well be the control plane's.
    (0, "taint", r"taint\(s\)|had taints"),
    (1, "taint", r"taint|were not ready|had \w+ pressure"),
)
_PATTERNS = [(lateness, kind, re.compile(pattern, re.IGNORECASE)) for lateness, kind, pattern in _WORDINGS]
# What follows these is about a second attempt, not about the nodes. A bare "not found" is such a remark too.
_AFTERTHOUGHT = re.compile(r"[.,]? *(?:preemption:|no new claims to deallocate|still not schedulable)|\. not found")
_NEXT_REASON = re.compile(r", (?=\d+ )|(?<=\)), ")
_NODE_COUNT = re.compile(r"\d+/(\d+) nodes are (?:un)?available")
_TAINT = re.compile(r"\{([^:}]+):[^}]*\}")
_RESOURCE = re.compile(r"Insufficient (\S+)")


class Reason(NamedTuple):
    kind: Kind
    words: str
    # The resource that is short, or the taint's key. Empty if it names neither.
    name: str = ""


class Refusal(NamedTuple):
    # The message without its opening and its remarks on preemption.
    words: str
    # How many nodes the scheduler knows, if it says.
    nodes: int | None
    # The most telling first.
    reasons: tuple[Reason, ...]
    # No node would take it even if it were empty. Before 1.34, a node that is too small reads as one that is full.
    is_beyond_preemption: bool = False

    def gives(self, *kinds: Kind) -> bool:
        return any(reason.kind in kinds for reason in self.reasons)

    @property
    def lacks_a_request(self) -> bool:
        """Whether nodes have too little of something that the pod requests. Pod slots don't count."""
        return any(reason.kind == "resource" and reason.name != "pods" for reason in self.reasons)


@lru_cache(maxsize=1024)
def read_refusal(message: str) -> Refusal:
    verdict = _AFTERTHOUGHT.split(message, 1)[0].rpartition("available: ")[2].strip(" .")
    ranked = []
    for words in _NEXT_REASON.split(verdict):
        for place, (lateness, kind, pattern) in enumerate(_PATTERNS):
            if pattern.search(words):
                count, reason = re.match(r"\d{1,9}(?= )", words), _reason(kind, words)
                # In a tie, the earlier wording and the rarer resource are likelier to be what the owner got wrong.
                is_rare = reason.name not in ("cpu", "memory")
                ranked.append(((lateness, int(count[0]) if count else 1, -place, is_rare, words), reason))
                break
    counted = _NODE_COUNT.search(message)
    nodes = int(counted[1]) if counted else 0 if "no nodes available" in message else None
    is_beyond_preemption = bool(nodes) and f": {nodes} Preemption is not helpful for scheduling" in message
    return Refusal(verdict, nodes, tuple(reason for _, reason in sorted(ranked, reverse=True)), is_beyond_preemption)


def _reason(kind: Kind, words: str) -> Reason:
    match kind:
        case "resource":
            return Reason(kind, words, named[1] if (named := _RESOURCE.search(words)) else "pods")
        case "taint" if named := _TAINT.search(words):
            return Reason(kind, words, named[1])
        case "claim" if "ReadWriteOncePod" in words or "disk" in words.lower():
            return Reason("claim-in-use", words)
        case "claim" if "not found" in words or "being deleted" in words:
            return Reason("claim-missing", words)
    return Reason(kind, words)
