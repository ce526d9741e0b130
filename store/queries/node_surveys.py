"""The nodes that are nearest to evicting, and each pool's settings, for the nodes that a list's filters choose."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet

from health.usage.readings import NodeReadings
from health.usage.survey import MOST_RANKED, NodePeaks, peaks_of
from store.bulk import batches
from store.models import Cluster, NodeReading, NodeVersion
from store.queries.usage import surveys
from store.queries.viewpoint import Viewpoint


class FullNode(NamedTuple):
    cluster: Cluster
    peaks: NodePeaks


class Setting(NamedTuple):
    # Empty if it is unknown.
    value: str
    # From that of most nodes in the pool, chosen or not.
    differs: bool


class EqualNodes(NamedTuple):
    cluster: Cluster
    pool: str
    names: list[str]
    # One for each of `health.nodes.posture.SETTINGS`.
    settings: list[Setting]


class _OnlyPeaks(msgspec.Struct):
    """The rest of a node's readings is large, and is not decoded."""

    peaks: dict[str, dict[int, int]] = {}


def nearest_to_evicting(viewpoint: Viewpoint, nodes: QuerySet[NodeVersion], most: int | None = None) -> list[FullNode]:
    """The fullest first. A poll ranks each cluster's fullest nodes, and the others are read only if those don't do."""
    chosen, found = _by_cluster(nodes), []
    for cluster, survey in surveys(viewpoint):
        names = chosen.get(cluster.pk, {})
        ranked = [peaks for peaks in survey.fullest_nodes if names.pop(peaks.node, None)]
        if len(survey.fullest_nodes) == MOST_RANKED and (most is None or len(ranked) < most):
            ranked += _peaks_of(viewpoint, cluster, names)
        found += [FullNode(cluster, peaks) for peaks in ranked]
    return sorted(found, key=lambda each: -each.peaks.nearest)[:most]


def _peaks_of(viewpoint: Viewpoint, cluster: Cluster, nodes: dict[str, int]) -> Iterator[NodePeaks]:
    for names in batches(nodes):
        bodies = viewpoint.rows(NodeReading).filter(cluster=cluster, node__in=names).values_list("node", "body")
        peaks = {name: msgspec.json.decode(body, type=_OnlyPeaks).peaks for name, body in bodies.iterator(100)}
        measured = viewpoint.rows(NodeVersion).filter(pk__in=[nodes[name] for name in peaks if peaks[name]])
        for row in measured.only("kind", "name", "body").order_by("name"):
            yield peaks_of(row.object, NodeReadings(peaks=peaks[row.name]))


def settings_by_pool(viewpoint: Viewpoint, nodes: QuerySet[NodeVersion]) -> list[EqualNodes]:
    """Those that are unlike their pool come first."""
    chosen, found = _by_cluster(nodes), []
    for cluster, survey in surveys(viewpoint):
        commonest: dict[str, tuple[str, ...]] = {}
        for group in survey.settings_groups:
            pairs = zip(group.settings, commonest.setdefault(group.pool, group.settings), strict=True)
            settings = [Setting(own, bool(own and usual) and own != usual) for own, usual in pairs]
            if names := [name for name in group.names if name in chosen.get(cluster.pk, ())]:
                found.append(EqualNodes(cluster, group.pool, names, settings))
    return sorted(found, key=lambda group: not any(each.differs for each in group.settings))


def _by_cluster(nodes: QuerySet[NodeVersion]) -> dict[int, dict[str, int]]:
    """The id of each node's version, by its name."""
    found: dict[int, dict[str, int]] = {}
    for cluster, name, pk in nodes.order_by().values_list("cluster", "name", "pk"):
        found.setdefault(cluster, {})[name] = pk
    return found
