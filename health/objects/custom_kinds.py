"""Custom resources may share a built-in kind's name: Volcano has a Job, OpenKruise a StatefulSet, Longhorn a Node.

Such a kind is written with its group, as kubectl takes it: `Job.batch.volcano.sh`. So it never equals the built-in.
"""

import re
from functools import lru_cache

# Owners of any other kind keep their plain name, such as `Rollout`.
BUILT_IN_OWNERS = frozenset(
    {"Node", "Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob"}
)
# Other groups under k8s.io, such as the Gateway API's, are custom.
_BUILT_IN_GROUPS = frozenset(
    f"{name}.k8s.io"
    for names in (
        "admissionregistration apiextensions apiregistration authentication authorization certificates coordination",
        "discovery events flowcontrol.apiserver internal.apiserver meta networking node rbac.authorization resource",
        "scheduling storage storagemigration metrics custom.metrics external.metrics",
    )
    for name in names.split()
)


def is_custom_group(group: str) -> bool:
    return "." in group and group not in _BUILT_IN_GROUPS


def is_custom(kind: str) -> bool:
    """Whether it is written with a custom group."""
    return is_custom_group(kind.partition(".")[2])


def is_custom_resource_name(name: str) -> bool:
    """As `kubectl get crd` gives it."""
    return re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+", name) is not None and is_custom(name)


@lru_cache(maxsize=1024)
def with_custom_group(kind: str, api_version: str) -> str:
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if is_custom_group(group) else kind


def plain_kind(kind: str) -> str:
    """Without the group. It tells how pods behave (any DaemonSet's stay on their node), but finds no object."""
    return kind.partition(".")[0]


def as_owner(kind: str) -> str:
    """As its pods' findings write it."""
    return kind if plain_kind(kind) in BUILT_IN_OWNERS else plain_kind(kind)
