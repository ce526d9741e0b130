"""The one vocabulary in which rules speak of each other's findings, so that none names another rule.

A rule `reports` a trouble of its own object, and may `explain` troubles of other objects. A verdict lists the troubles
that it may be `explained_by`. `health.engine.linking` then chooses each finding's root.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from enum import IntEnum, StrEnum, auto
from functools import lru_cache
from typing import NamedTuple

from health.objects.meta import Ref

# How much later than its symptoms a root may begin. A kubelet takes over 3 minutes to report a frozen runtime.
REPORTING_LAG = timedelta(minutes=4)


class Trouble(StrEnum):
    """Something that can be wrong with an object."""

    # Of the cluster: its scheduler or controller manager has stopped working.
    STALLED = auto()
    # Of a zone or the cluster: its nodes can't reach the API server.
    CUT_OFF = auto()
    # Of a registry.
    CANNOT_BE_PULLED_FROM = auto()
    # Of a webhook.
    BLOCKS_REQUESTS = auto()

    # Of an APIService.
    API_AWAY = auto()
    # Of a Namespace.
    STAYS_TERMINATING = auto()
    # Of an image, a taint, a refusal or an address that several workloads' errors name.
    SHARED_BY_FAILURES = auto()

    # Of a node.
    KUBELET_AWAY = auto()
    MARKED_AS_OFF = auto()
    SHORT_OF_RESOURCES = auto()
    UNSTABLE = auto()
    BREAKS_ITS_PODS = auto()
    # Its pods' requests or limits are more than it has. It is overbooked if their requests are.
    OVERCOMMITTED = auto()
    OVERBOOKED = auto()

    # Of what a pod refers to, such as a Secret.
    MISSING = auto()
    # Of a quota.
    USED_UP = auto()
    # Of a Service.
    NO_ENDPOINTS = auto()
    # Of an Ingress.
    ROUTES_NOWHERE = auto()
    # Of a ConfigMap.
    BADLY_EDITED = auto()
    # Of a NetworkPolicy.
    DENIES_A_CALL = auto()
    # Of a volume claim.
    UNBOUND = auto()
    FULL = auto()
    # Of an autoscaler.
    CANNOT_SCALE = auto()
    # Of a custom resource, by its own status.
    UNHEALTHY = auto()

    # Of a workload.
    DOES_NOT_SERVE = auto()
    BAD_ROLLOUT = auto()
    CANNOT_CREATE_PODS = auto()
    # Its terminating pods take up room.
    SURPLUS = auto()

    # Of a pod.
    PENDING = auto()
    LACKS_A_VOLUME = auto()
    CONTAINER_FAILS = auto()
    PROBE_FAILS = auto()
    # A container is down, by itself or by a probe's doing.
    CONTAINER_DOWN = auto()
    # A container is being killed, and doesn't exit.
    HUNG = auto()
    # It is past its time to terminate.
    LINGERING = auto()
    EVICTED = auto()


# A trouble with the object that has it.
TroubleOf = tuple[Trouble, Ref]
# Why a pod doesn't serve, the most telling first.
POD_TROUBLES = (
    Trouble.HUNG,
    Trouble.CONTAINER_FAILS,
    Trouble.PROBE_FAILS,
    Trouble.LACKS_A_VOLUME,
    Trouble.LINGERING,
    Trouble.PENDING,
)


class Layer(IntEnum):
    """Where several findings could be the root, the one in the lowest layer is."""

    CONTROL_PLANE = 1
    NODE = 2
    # A workload that others need, such as the cluster's DNS.
    NEEDED_WORKLOAD = 3
    # A registry or a webhook.
    SHARED_SERVICE = 4
    # A missing object, a quota or a claim.
    DEPENDENCY = 5
    # A rollout or a Job.
    WORKLOAD = 6
    POD = 7


class Shown(NamedTuple):
    """It explains the symptom whichever began first: the rule has shown that, or nothing can mend while it lasts."""

    trouble: Trouble
    ref: Ref


class RootOfMost(NamedTuple):
    """Whatever explains over half of these troubles, and is in a layer below the one given."""

    troubles: Sequence[TroubleOf]
    below: Layer


# A plain `TroubleOf` explains only a symptom that did not begin well before it.
Suspect = TroubleOf | Shown | RootOfMost


def shown(troubles: Iterable[TroubleOf]) -> list[Shown]:
    return [Shown(*each) for each in troubles]


@lru_cache(maxsize=16_384)
def on_node(node: str, *troubles: Trouble) -> Sequence[TroubleOf]:
    """None for a pod that has no node."""
    ref = Ref("Node", "", node)
    return tuple(Shown(each, ref) if each is Trouble.KUBELET_AWAY else (each, ref) for each in troubles if node)


def cut_off(cluster: Ref, zone: str) -> list[Shown]:
    """For a node whose kubelet is not heard from."""
    return [Shown(Trouble.CUT_OFF, cluster), Shown(Trouble.CUT_OFF, Ref("Zone", "", zone))]
