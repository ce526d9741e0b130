"""What all kinds have in common."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Annotated, ClassVar, NamedTuple

from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from health.objects.custom_kinds import as_owner, with_custom_group
from health.objects.sharing import SharedFields
from health.text.redaction import redacted
from health.util import lazy_re as re

Time = Annotated[datetime, Meta(tz=True)]
# The API writes quantities as strings; hand-written YAML has plain numbers.
Quantity = str | int | float
ResourceList = dict[str, Quantity]
_SHARED_METADATA = SharedFields("namespace", "labels", "annotations", "owner_references")
_PLAIN_WORD = re.compile(r"[\w./][\w./-]*")


class Fields(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A part of an object, read from the API's camelCase JSON."""


class WithMessage(Fields, frozen=True):
    """A part whose `message` is free text, from anyone. Credentials in it are masked as it is read."""

    message: str = ""

    def __post_init__(self) -> None:
        if self.message:
            force_setattr(self, "message", redacted(self.message))


def object_key(namespace: str | None, name: str) -> str:
    """`namespace/name`, or the name alone for a cluster-wide object."""
    return f"{namespace}/{name}" if namespace else name


class Ref(NamedTuple):
    """Names an object, which need not exist any more. The namespace is empty for nodes and clusters."""

    kind: str
    namespace: str
    name: str

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)

    @property
    def ref(self) -> "Ref":
        return self

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


# Takes the three parts as one tuple. It is a third of the cost of `Ref(...)`, and polls make millions.
ref_from_tuple: Callable[[tuple[str, str, str]], Ref] = partial(tuple.__new__, Ref)


class Annotations(Fields, frozen=True):
    ignored_rules: str = field(default="", name="kubevitals/ignore")
    tier: str = field(default="", name="kubevitals/tier")
    mirror: str = field(default="", name="kubernetes.io/config.mirror")
    deletion_cost: str = field(default="", name="controller.kubernetes.io/pod-deletion-cost")
    revision: str = field(default="", name="deployment.kubernetes.io/revision")
    rollout_revision: str = field(default="", name="rollout.argoproj.io/revision")
    kured_reboot: str = field(default="", name="weave.works/kured-reboot-in-progress")
    # On a ReplicaSet that was taken up again, as by a rollback: the numbers that it had before.
    revision_history: str = field(default="", name="deployment.kubernetes.io/revision-history")
    do_not_disrupt: str = field(default="", name="karpenter.sh/do-not-disrupt")
    safe_to_evict: str = field(default="", name="cluster-autoscaler.kubernetes.io/safe-to-evict")
    # On a pod: the requests and limits that it got from a LimitRange.
    limit_ranger: str = field(default="", name="kubernetes.io/limit-ranger")
    is_default_class: str = field(default="", name="storageclass.kubernetes.io/is-default-class")
    # On a claim: the old way to name its class, which still wins over the field.
    storage_class: str | None = field(default=None, name="volume.beta.kubernetes.io/storage-class")
    # On a claim: the node that the scheduler has chosen, while it waits for the volume to be made.
    selected_node: str = field(default="", name="volume.kubernetes.io/selected-node")
    change_cause: str = field(default="", name="kubernetes.io/change-cause")

    def __post_init__(self) -> None:
        if self.change_cause:
            force_setattr(self, "change_cause", _without_values(self.change_cause))


def _without_values(change_cause: str) -> str:
    """`kubectl --record` writes its whole command line there, and that may set an env variable."""
    if "--record" in change_cause:
        change_cause = " ".join(takewhile(_PLAIN_WORD.fullmatch, change_cause.split()))
    return redacted(change_cause)[:500]


class OwnerReference(Fields, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False
    # Read only to make `full_kind`, and to tell a custom kind from a built-in one of the same name.
    api_version: str = ""
    # Set for a custom kind: with its group.
    full_kind: str = ""

    def __post_init__(self) -> None:
        if self.api_version:
            if (full_kind := with_custom_group(self.kind, self.api_version)) != self.kind:
                force_setattr(self, "full_kind", full_kind)
                force_setattr(self, "kind", as_owner(full_kind))
            force_setattr(self, "api_version", "")


class CheckOutcome(Fields, frozen=True):
    """One of the user's checks is true of the object, or fails on it."""

    id: str
    # When polls first saw it so. At a single look, the earliest that the object's own times allow.
    since: Time | None = None
    error: str = ""


class Metadata(Fields, frozen=True):
    name: Annotated[str, Meta(min_length=1)]
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: Annotations = Annotations()
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    # Ours, not the API's.
    checks: tuple[CheckOutcome, ...] = field(default=(), name="kubevitals/checks")

    def __post_init__(self) -> None:
        _SHARED_METADATA.share(self)


class Condition(WithMessage, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: Time | None = None
    last_heartbeat_time: Time | None = None

    @property
    def is_true(self) -> bool:
        return self.status == "True"


def find_condition(conditions: Iterable[Condition], condition_type: str) -> Condition | None:
    for condition in conditions:
        if condition.type == condition_type:
            return condition
    return None


def _int64(text: str) -> int:
    """A number as Kubernetes reads it. Python alone would also take `1_0`, and numbers of any size."""
    if "_" in text or not -(2**63) <= int(text) < 2**63:
        raise ValueError(text)
    return int(text)


class Requirement(Fields, frozen=True):
    """One expression of a label selector or a node selector."""

    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                try:
                    difference = _int64(value) - _int64(self.values[0])
                except ValueError:
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


class LabelSelector(Fields, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class KubeObject(Fields, frozen=True):
    kind: ClassVar[str]
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def key(self) -> str:
        return object_key(self.metadata.namespace, self.metadata.name)

    @property
    def ref(self) -> Ref:
        return ref_from_tuple((self.kind, self.metadata.namespace, self.metadata.name))

    @property
    def is_terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def controller(self) -> Ref | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return ref_from_tuple((owner.kind, self.metadata.namespace, owner.name))
        return None

    @property
    def full_controller_kind(self) -> str:
        """With its group, if it is custom."""
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner.full_kind or owner.kind
        return ""
