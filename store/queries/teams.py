"""Which Namespaces are which team's, as the latest poll saw them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from django.db.models import Q

from store.config import Config
from store.labels import labels_from_text
from store.models import OtherVersion
from store.models.versions import CURRENT
from store.queries.dialects import holds_text

_MOST_SOUGHT = 20


class Holding(NamedTuple):
    cluster_id: int
    cluster: str
    namespace: str
    # Empty if it has none.
    team: str


def holdings(config: Config, wanted: Q | None = None) -> Iterator[Holding]:
    """Every Namespace of the clusters that are watched."""
    namespaces = OtherVersion.objects.filter(CURRENT, wanted or Q(), kind="Namespace", cluster__removed_at=None)
    labels: dict[str, str] = {}
    for cluster_id, cluster, name, text in namespaces.values_list("cluster", "cluster__name", "name", "label_text"):
        label = labels.get(cluster) or labels.setdefault(cluster, config.policy_for(cluster).team_label)
        yield Holding(cluster_id, cluster, name, labels_from_text(text).get(label, ""))


def held_by(teams: Collection[str], config: Config) -> frozenset[Holding]:
    if not teams:
        return frozenset()
    # This only spares reading the others. Any label may have such a value.
    likely = [holds_text("label_text", f"={team},") for team in teams] if len(teams) <= _MOST_SOUGHT else []
    return frozenset(each for each in holdings(config, Q(*likely, _connector=Q.OR)) if each.team in teams)


def teams_by_cluster(config: Config) -> dict[str, set[str]]:
    """A cluster whose Namespaces have not been read is left out."""
    teams: dict[str, set[str]] = {}
    for each in holdings(config):
        teams.setdefault(each.cluster, set()).add(each.team)
    return {cluster: found - {""} for cluster, found in teams.items()}


def known_teams(config: Config) -> list[str]:
    return sorted({holding.team for holding in holdings(config)} - {""})
