"""How long workloads, nodes and pools were down."""

from collections import defaultdict

from django.db.models import Q

from alerts.history.review.figures import Figure, Section
from alerts.history.review.period import Key, Review, Totals, ranked
from health.findings import Severity
from store.bulk import batches
from store.models import FindingVersion, NodeVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT

_MOST_LINKED_NODES = 40
_DEAD = {"state": "all", "rule": "node-down", "severity": "warning,critical"}


def workload_downtime(review: Review) -> list[Section]:
    down = {"state": "all", "rule": "workload-unavailable", "cause": "no-replicas"}
    columns = ("namespace", "kind", "name")
    outages = _alarm_seconds(review, columns, rule=down["rule"], cause=down["cause"])
    return [review.worst("Workloads by downtime", outages, columns, "seconds", "findings", down)]


def node_downtime(review: Review) -> list[Section]:
    outages = _alarm_seconds(review, ("node",), rule="node-down")
    return [
        review.worst("Nodes by time down", outages, ("node",), "seconds", "findings", _DEAD),
        _worst_pools(review, outages),
    ]


def _alarm_seconds(review: Review, columns: tuple[str, ...], **which: str) -> list[Totals]:
    """For the period, and the one before."""
    versions = review.rows(FindingVersion).filter(OPEN, CURRENT | Q(valid_to__gt=review.earlier.start), **which)
    versions = versions.filter(severity_rank__gt=Severity.INFO.rank, valid_from__lt=review.span.end)
    totals: list[defaultdict[Key, float]] = [defaultdict(float), defaultdict(float)]
    for began, ended, *key in versions.values_list("valid_from", "valid_to", "cluster", *columns):
        ended = ended or review.viewpoint.clusters[key[0]].removed_at or review.viewpoint.moment
        for total, span in zip(totals, (review.span, review.earlier), strict=True):
            total[tuple(key)] += max((min(ended, span.end) - max(began, span.start)).total_seconds(), 0)
    return list(totals)


def _worst_pools(review: Review, of_nodes: list[Totals]) -> Section:
    pools = _pools_of(review, {node for nodes in of_nodes for node in nodes})
    totals: list[defaultdict[Key, float]] = [defaultdict(float), defaultdict(float)]
    for total, nodes in zip(totals, of_nodes, strict=True):
        for node in nodes.keys() & pools.keys():
            total[pools[node]] += nodes[node]

    def figure_of(pool: Key) -> Figure:
        names = sorted(node[1] for node, own in pools.items() if own == pool)
        link = {"cluster": review.viewpoint.clusters[pool[0]].name, **_DEAD}
        link |= {"node": ",".join(names)} if len(names) <= _MOST_LINKED_NODES else {}
        return review.figure(review.in_cluster(*pool), [total[pool] for total in totals], "seconds", "findings", **link)

    return ranked("Pools by their nodes' time down", totals[0], figure_of)


def _pools_of(review: Review, nodes: set[Key]) -> dict[Key, Key]:
    """The history is read only for those that have gone."""
    pools: dict[Key, Key] = {}
    for period in (CURRENT, Q(valid_to__gt=review.earlier.start)):
        for batch in batches(nodes - pools.keys()):
            known = review.viewpoint.rows(NodeVersion).filter(period, key__in=[f"Node/{name}" for _, name in batch])
            rows = known.values_list("cluster", "name", "pool").distinct()
            pools |= {row[:2]: row[::2] for row in rows if row[:2] in batch}
    return pools
