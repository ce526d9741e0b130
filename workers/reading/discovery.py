"""Which custom kinds to read, and where the cluster serves them: those that are listed, and those that own pods."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from difflib import get_close_matches
from urllib.parse import quote

from health.objects.custom_kinds import is_custom, plain_kind
from health.objects.custom_reading import custom_spec
from health.objects.index import Index
from health.objects.meta import Fields, KubeObject
from health.objects.pod import Pod
from health.objects.spec import KindSpec
from health.objects.workloads import Job, Workload
from health.state.absence import Absence
from health.state.snapshot import Snapshot
from store.polls.memory import Lookup, Refusal, ServedKind
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.list_pages import decode_answer
from workers.reading.usage import GroupVersion

_PATIENCE_SECONDS = 5
# Anyone who may create a pod can name any kind as its owner.
_MOST_OWNER_KINDS = 30


class _Group(Fields, frozen=True):
    # The newest first.
    versions: tuple[GroupVersion, ...] = ()


class _Resource(Fields, frozen=True):
    name: str
    kind: str = ""
    namespaced: bool = True
    verbs: tuple[str, ...] | None = None


class _Resources(Fields, frozen=True):
    resources: tuple[_Resource, ...] | None = None


def owner_kinds(obj: KubeObject) -> tuple[str, ...]:
    """The custom kind that controls it, if it is meant to keep running. What runs once comes in thousands."""
    if not is_custom(kind := obj.full_controller_kind):
        return ()
    is_workload = isinstance(obj, Workload) and not isinstance(obj, Job)
    return (kind,) if is_workload or (isinstance(obj, Pod) and obj.spec.restart_policy == "Always") else ()


_PODS_BY_OWNER_KIND = Index(Pod, keys=owner_kinds)
_WORKLOADS_BY_OWNER_KIND = Index(Workload, keys=owner_kinds)


def look_up(connection: Connection, name: str) -> ServedKind | str:
    """`name` is a resource or a kind, with its group. If it is not served, that is said in words.

    Raises `ClusterError` if the cluster doesn't tell.
    """
    wanted, _, group = name.partition(".")
    others = set()
    try:
        for version, each in _resources_of(connection, group):
            if wanted in (each.name, each.kind):
                return ServedKind(f"{each.kind}.{group}", version, each.name, each.namespaced)
            others.add(f"{each.name}.{group}")
    except ClusterError as error:
        if error.status != 404:
            raise
    hint = "".join(f" (did you mean {each}?)" for each in get_close_matches(name, others, 1, 0.9))
    return f"the cluster does not serve {name}{hint}"


def _resources_of(connection: Connection, group: str) -> Iterator[tuple[str, _Resource]]:
    """Those that can be followed."""
    path = f"/apis/{quote(group, safe='')}"
    for each in decode_answer(connection.get(path, patience=_PATIENCE_SECONDS).body, _Group).versions:
        version = each.group_version.rpartition("/")[2]
        answer = connection.get(f"{path}/{version}", patience=_PATIENCE_SECONDS)
        for resource in decode_answer(answer.body, _Resources).resources or ():
            if {"list", "watch"} <= set(resource.verbs or ()):
                yield version, resource


def spec_of(served: ServedKind) -> KindSpec:
    return custom_spec(served.kind, served.version, served.resource, namespaced=served.namespaced)


class Discovery:
    """Of one poll. It asks only for what is new, or was not found when it was last asked for."""

    def __init__(
        self,
        connection: Connection,
        listed: Collection[str],
        earlier: Mapping[str, Lookup],
        refusals: Mapping[str, Refusal],
        now: datetime,
    ) -> None:
        self._connection, self._listed, self._now = connection, listed, now
        self._earlier, self._refusals = earlier, refusals
        # By the name that was asked for.
        self.lookups: dict[str, Lookup] = {}

    def known_in(self, snapshot: Snapshot) -> list[KindSpec]:
        """An owner kind is read for as long as one of its objects is left, since it may have lost its last pod."""
        owners = {*snapshot.indexed(_PODS_BY_OWNER_KIND), *snapshot.indexed(_WORKLOADS_BY_OWNER_KIND)}
        owners.update(self._earlier.keys() & snapshot.custom_kinds())
        return self._find(self._listed) + self.owning(owners)

    def owning(self, kinds: Iterable[str]) -> list[KindSpec]:
        room = _MOST_OWNER_KINDS - len(self.lookups.keys() - self._listed)
        new = {kind for kind in kinds if not plain_kind(kind).endswith("Job")} - self.lookups.keys()
        return self._find(sorted(new, key=lambda kind: (kind not in self._earlier, kind))[:room])

    def listed_kinds(self) -> set[str]:
        return {served.kind for name in self._listed if (served := self.lookups[name].served)}

    def removed_kinds(self) -> set[str]:
        return {
            old.served.kind
            for name, new in self.lookups.items()
            if not new.served and (old := self._earlier.get(name)) and old.served
        }

    def _find(self, names: Collection[str]) -> list[KindSpec]:
        self.lookups |= {name: self._lookup(name) for name in names}
        return [spec_of(served) for name in names if (served := self.lookups[name].served)]

    def _lookup(self, name: str) -> Lookup:
        earlier = self._earlier.get(name, Lookup())
        refusal = self._refusals.get(earlier.served.kind) if earlier.served else earlier.refusal
        # A kind that answered 404 has been removed, or has moved to another version.
        is_in_doubt = refusal is not None and refusal.absence is not Absence.FORBIDDEN
        if (earlier.served and not is_in_doubt) or (refusal and refusal.still_holds(self._now)):
            return earlier
        try:
            answer = look_up(self._connection, name)
        except ClusterError as error:
            answer = earlier.served or f"the cluster gave no answer ({str(error).removesuffix('.')}) about {name}"
        if isinstance(answer, ServedKind):
            return Lookup(answer)
        return Lookup(None, answer, Refusal(Absence.NOT_SERVED, refusal.since if refusal else self._now, self._now))
