"""Ways to find a few objects without a pass over all. Declare one beside its kind; read it with `snapshot.indexed`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from health.objects.meta import KubeObject, Ref

T = TypeVar("T", bound=KubeObject)
Value = TypeVar("Value")
Contents = TypeVar("Contents")
Table = dict[Any, Any]


class BaseIndex(Generic[T, Contents]):
    """Its function must read only the object. One that is `within` a subset costs the other objects nothing."""

    def __init__(self, kind: type[T], function: Callable[[T], Any], within: "Subset[T] | None") -> None:
        self.kind, self.function, self.within = kind, function, within

    def add(self, table: Table, key: str, obj: T) -> None:
        raise NotImplementedError

    def discard(self, table: Table, key: str, obj: T) -> None:
        table.pop(key, None)


class Index(BaseIndex[T, Mapping[Value, Mapping[object, T]]]):
    """An edge: the objects under each of their `keys`. With a base class as `kind`, it spans that class's kinds."""

    def __init__(self, kind: type[T], keys: Callable[[T], Iterable[Value]], within: "Subset[T] | None" = None) -> None:
        super().__init__(kind, keys, within)

    def add(self, table: Table, key: str, obj: T) -> None:
        for group in self.function(obj):
            if (members := table.get(group)) is None:
                members = table[group] = {}
            # Objects of two kinds may share a key. Pods are spared the memory of a tuple each.
            members[key if obj.kind == "Pod" else (obj.kind, key)] = obj

    def discard(self, table: Table, key: str, obj: T) -> None:
        for group in self.function(obj):
            if members := table.get(group):
                members.pop(key if obj.kind == "Pod" else (obj.kind, key), None)
                if not members:
                    del table[group]


class Subset(BaseIndex[T, Mapping[str, T]]):
    """A predicate: the objects of one kind for which it holds, by key."""

    def __init__(self, kind: type[T], where: Callable[[T], object], within: "Subset[T] | None" = None) -> None:
        super().__init__(kind, where, within)

    def add(self, table: Table, key: str, obj: T) -> None:
        if self.function(obj):
            table[key] = obj


class Computed(BaseIndex[T, Mapping[str, Value]]):
    """A value for each object of one kind that has one, by key, so that no poll has to work it out again."""

    def __init__(self, kind: type[T], value: Callable[[T], Value | None], within: Subset[T] | None = None) -> None:
        super().__init__(kind, value, within)

    def add(self, table: Table, key: str, obj: T) -> None:
        if (value := self.function(obj)) is not None:
            table[key] = value


BY_CONTROLLER: Index[KubeObject, Ref] = Index(KubeObject, keys=lambda obj: (ref,) if (ref := obj.controller) else ())
# By the text of their `kubevitals/ignore`.
BY_IGNORED_RULES: Index[KubeObject, str] = Index(
    KubeObject, keys=lambda obj: (rules,) if (rules := obj.metadata.annotations.ignored_rules) else ()
)
