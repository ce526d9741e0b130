"""Which Namespaces are which team's, as the latest poll saw them."""

from collections.abc import Iterator
from typing import NamedTuple

from store.config import Config
from store.labels import labels_from_text
from store.models import OtherVersion
from store.models.versions import CURRENT


class Holding(NamedTuple):
    cluster_id: int
    cluster: str
    namespace: str
    # Empty if it has none.
    team: str


def holdings(config: Config) -> Iterator[Holding]:
    """Every Namespace of the clusters that are watched."""
    namespaces = OtherVersion.objects.filter(CURRENT, kind="Namespace", cluster__removed_at=None)
    labels: dict[str, str] = {}
    for cluster_id, cluster, name, text in namespaces.values_list("cluster", "cluster__name", "name", "label_text"):
        label = labels.get(cluster) or labels.setdefault(cluster, config.policy_for(cluster).team_label)
        yield Holding(cluster_id, cluster, name, labels_from_text(text).get(label, ""))


def known_teams(config: Config) -> list[str]:
    return sorted({holding.team for holding in holdings(config)} - {""})
