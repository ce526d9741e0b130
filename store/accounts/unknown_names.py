"""Notice a mistyped name in a grant. It is no error, as rights may be given before the thing exists."""

from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import filter as matching
from functools import cached_property
from typing import NamedTuple

from store.accounts.viewer import Viewer
from store.config.file import current_config
from store.models import WorkloadVersion
from store.queries.teams import Holding, holdings
from store.queries.viewpoint import Viewpoint


class Unknown(NamedTuple):
    noun: str
    name: str
    known: Collection[str]

    @property
    def words(self) -> str:
        by_lower_case = {each.lower(): each for each in self.known}
        nearest = get_close_matches(self.name.lower(), by_lower_case, n=1)
        hint = f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
        return f"no {self.noun} is named {self.name!r} yet{hint}"


class KnownNames:
    """Only those that the granter may see, so that a hint gives nothing away."""

    def __init__(self, granter: Viewer) -> None:
        self._viewpoint = Viewpoint(granter)
        self._by_clusters: dict[frozenset[str] | None, dict[str, set[str]]] = {}

    def unknown_in(self, grant: Viewer) -> list[Unknown]:
        """A team or a namespace must be in one of the grant's clusters."""
        clusters = {cluster.name for cluster in self._viewpoint.clusters.values()}
        unknown = [Unknown("cluster", name, clusters) for name in grant.cluster_names or () if name not in clusters]
        for noun, patterns in (("team", grant.team_names), ("namespace", grant.namespace_patterns or ())):
            for pattern in patterns:
                known = self._names_in(grant.clusters)[noun]
                if pattern not in known and not matching(known, pattern):
                    unknown.append(Unknown(noun, pattern, known))
        return unknown

    def _names_in(self, clusters: frozenset[str] | None) -> dict[str, set[str]]:
        if clusters not in self._by_clusters:
            places = [each for each in self._places if clusters is None or each.cluster in clusters]
            teams = {each.team for each in places} - {""}
            self._by_clusters[clusters] = {"team": teams, "namespace": {each.namespace for each in places}}
        return self._by_clusters[clusters]

    @cached_property
    def _places(self) -> list[Holding]:
        """A cluster's Namespaces may be unreadable, so those of its workloads count too."""
        clusters, scope = self._viewpoint.clusters, self._viewpoint.viewer.scope
        used = self._viewpoint.versions(WorkloadVersion).values_list("cluster", "namespace").distinct()
        places = [*holdings(current_config()), *(Holding(pk, clusters[pk].name, name, "") for pk, name in used)]
        return [
            each for each in places if each.cluster_id in clusters and scope.has_place(each.cluster, each.namespace)
        ]
