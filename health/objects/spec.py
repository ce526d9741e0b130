"""What the rest of kubevitals needs to know about a kind. Each kind's `KindSpec` stands beside its struct."""

from collections.abc import Callable, Set
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto

from msgspec import Raw

from health.objects.decode import decode_object
from health.objects.meta import KubeObject


class Need(Enum):
    """What it means for a cluster when the kind can't be read. In every case, the rules that need it are off."""

    # The cluster is blind.
    REQUIRED = auto()
    # Every release's role grants it, so something is wrong: the cluster is shown as partly seen.
    EXPECTED = auto()
    # An older release's role lacks it, so the cluster only gets a note. Any new kind is optional.
    OPTIONAL = auto()


@dataclass(frozen=True)
class KindSpec:
    type: type[KubeObject]
    # As in a manifest: `v1`, `apps/v1`.
    api_version: str
    # As in a URL and in a role: `pods`.
    resource: str
    _: KW_ONLY
    namespaced: bool = True
    # Set if it is read from this namespace alone.
    only_in: str = ""
    # The API's name for it, if ours differs. To read a kind at a second path, subclass its struct with a `kind` of
    # its own, and give the real one here. It then has its own cursor, permission and place in the snapshot.
    served_as: str = ""
    need: Need = Need.OPTIONAL
    # What is lost without it, besides the rules that name it in `needs`.
    without: str = ""
    # False for objects that change every few seconds. They are listed at each poll, and never stored.
    watched: bool = True
    # The server is asked for `PartialObjectMetadata`, so that nothing else leaves it.
    metadata_only: bool = False
    # Whether events about objects of this kind are kept.
    keeps_events: bool = False
    # The struct's fields, as dotted paths, that say what someone changed rather than what happened.
    changes: tuple[str, ...] = ()
    # Some dumps leave out `kind`. An item that has all the JSON fields of one of these sets is of this kind.
    telltales: tuple[Set[str], ...] = ()
    # Raise it to have stored objects read again when the same fields are decoded differently, as by `__post_init__`.
    revision: int = 0
    # For a custom kind, whose struct serves them all: its name, with its group.
    custom_kind: str = ""
    # Set if its objects take more than decoding into `type`. It is given the whole JSON of each.
    reader: Callable[[bytes | Raw], KubeObject] | None = None

    def read(self, data: bytes | Raw) -> KubeObject:
        """Each object that arrives, from a cluster or a dump, passes here. Raises `UnreadableObjectError`.

        Only a list or a watch of a kind with no `reader` is decoded in one go instead.
        """
        return self.reader(data) if self.reader else decode_object(self.type, data)

    @property
    def kind(self) -> str:
        return self.custom_kind or self.type.kind

    @property
    def plural(self) -> str:
        if self.custom_kind:
            return self.full_name
        return self.kind.removesuffix("y") + {"s": "es", "y": "ies"}.get(self.kind[-1], "s")

    @property
    def full_name(self) -> str:
        """As kubectl takes it: `pods`, `deployments.apps`."""
        return f"{self.resource}.{self.group}".removesuffix(".")

    def goes_by(self, full_name: str) -> bool:
        """A dump doesn't give a custom kind's plural, so there any usual one will do."""
        if self.resource:
            return full_name == self.full_name
        (plural, _, group), one = full_name.partition("."), self.kind.partition(".")[0].lower()
        usual = (one, f"{one}s", f"{one}es", f"{one[:-1]}ies", f"{one[:-2]}ices")
        return group == self.group and plural.replace("-", "") in usual

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def is_in_any_namespace(self) -> bool:
        return self.namespaced and not self.only_in

    @property
    def verbs(self) -> tuple[str, ...]:
        """What a role must allow."""
        return ("list", "watch") if self.watched else ("list",)

    def path(self, namespace: str = "") -> str:
        """Where the API lists it. `namespace` narrows a kind that would be read from all namespaces."""
        namespace = self.only_in or (namespace if self.namespaced else "")
        root = "apis" if self.group else "api"
        return f"/{root}/{self.api_version}/{f'namespaces/{namespace}/' if namespace else ''}{self.resource}"

    def takes(self, kind: str, namespace: str) -> bool:
        """Whether a saved item with this `kind` and namespace is one of its objects."""
        return kind == self.kind or (kind == self.served_as and self.only_in in ("", namespace))
