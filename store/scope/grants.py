"""The clusters and namespaces that someone may see."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from django.db.models import Q
from django.db.models.lookups import Exact

from store.queries.dialects import cluster_for_lookups, is_one_of, is_one_of_many
from store.queries.teams import Holding


@dataclass(frozen=True)
class Scope:
    # None for all.
    clusters: frozenset[str] | None = None
    # In each of those clusters: names, or globs with `*`. None for all, with all that is said about the whole cluster.
    namespaces: frozenset[str] | None = None
    # And these, which a team holds. The same name may be another team's in another cluster.
    places: frozenset[Holding] = frozenset()

    @property
    def is_everything(self) -> bool:
        return self.clusters is None and self.namespaces is None

    def in_cluster(self, cluster: int | str) -> "Scope":
        """With its places in that cluster among its `namespaces`. Takes an id or a name."""
        return self._by_cluster.get(cluster, self)

    @cached_property
    def _by_cluster(self) -> dict[int | str, "Scope"]:
        scopes: dict[int | str, Scope] = {}
        for (pk, name), held in self._held.items():
            scopes[pk] = scopes[name] = Scope(
                self.clusters, None if self.namespaces is None else self.namespaces | held
            )
        return scopes

    @cached_property
    def _held(self) -> dict[tuple[int, str], set[str]]:
        held = defaultdict(set)
        for place in sorted(self.places):
            held[place.cluster_id, place.cluster].add(place.namespace)
        return held

    @cached_property
    def _globs(self) -> list[str]:
        return sorted(each for each in self.namespaces or () if "*" in each)

    def has_place(self, cluster: str, namespace: str) -> bool:
        return (self.clusters is None or cluster in self.clusters) and self.in_cluster(cluster).has_namespace(namespace)

    def where(self, is_allowed: Callable[["Scope"], bool]) -> Q:
        """The clusters in which something holds of what it has there, as a condition on `cluster`."""
        if is_allowed(self):
            return Q(pk__isnull=False)
        return Q(cluster__in=[pk for pk, _ in self._held if is_allowed(self.in_cluster(pk))])

    def has_namespace(self, namespace: str) -> bool:
        """In every cluster; for one, ask `in_cluster`. A glob counts only if one of ours covers it."""
        if self.namespaces is None or namespace in self.namespaces:
            return True
        return bool(namespace) and any(fnmatchcase(namespace, pattern) for pattern in self._globs)

    def covering(self, column: str = "namespace", *, by_cluster_name: bool = False, in_a_group: bool = False) -> Q:
        """Its namespaces as a condition on a column, and on `cluster`, which is a key unless `by_cluster_name`.

        `in_a_group` is for rows that are looked up by their group, whose index can then pass over other teams' rows.
        """
        if self.namespaces is None:
            return Q()
        if (key := (column, by_cluster_name, in_a_group)) not in self._conditions:
            among = is_one_of if in_a_group else is_one_of_many
            parts = list(self._parts_covering(column, among, by_cluster_name=by_cluster_name))
            self._conditions[key] = Q(*parts, _connector=Q.OR) if parts else Q(pk__in=[])
        return self._conditions[key]

    @cached_property
    def _conditions(self) -> dict[tuple[str, bool, bool], Q]:
        return {}

    def _parts_covering(
        self, column: str, among: Callable[[str, set[str]], Q], *, by_cluster_name: bool
    ) -> Iterator[Q]:
        """No more than are needed, as one query can hold them dozens of times. None matches an empty name."""
        if names := set(self.namespaces or ()).difference(self._globs, [""]):
            yield among(column, names)
        for glob in self._globs:
            start, _, rest = glob.partition("*")
            by_pattern = Q((f"{column}__regex", f"^{glob.replace('*', '.*')}$"))
            yield (by_pattern if rest else Q((f"{column}__startswith", start))) & ~Q((column, ""))
        for (pk, name), held in self._held.items():
            is_there = Q(cluster=name) if by_cluster_name else Q(Exact(cluster_for_lookups(), pk))
            yield is_there & among(column, held - {""})

    def within(self, limit: "Scope") -> "Scope":
        """Two globs that only overlap give nothing, which errs on the side of too little. Places are left out."""
        clusters = self.clusters if limit.clusters is None else limit.clusters
        if self.clusters is not None and limit.clusters is not None:
            clusters = self.clusters & limit.clusters
        if self.namespaces is None or limit.namespaces is None:
            return Scope(clusters, limit.namespaces if self.namespaces is None else self.namespaces)
        kept = frozenset(filter(limit.has_namespace, self.namespaces))
        narrower = (each for each in limit.namespaces if self.has_namespace(each))
        return Scope(clusters, kept | {each for each in narrower if not Scope(None, kept).has_namespace(each)})
