"""The findings that stand beside a list of nodes, narrowed as the list is."""

from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from dashboard.page_context import Visit
from store.models import FindingVersion
from store.queries.dialects import in_outer_cluster
from store.queries.filter_types import MOST_VALUES
from store.queries.filters import FindingFilter, NodeFilter


class NodeFindings(NamedTuple):
    rows: QuerySet[FindingVersion]
    # With these the list of findings shows the same, as nearly as it can: it has no filter for a pool or a zone.
    list_filters: dict[str, object]


def node_findings(visit: Visit, **filters: str) -> NodeFindings:
    """A finding on a whole cluster stays while any of its nodes does."""
    viewpoint = visit.viewpoint
    rows = FindingFilter(filters, viewpoint.findings()).filtered()
    if not visit.filters.keys() & NodeFilter.base_filters.keys():
        return NodeFindings(rows, dict(filters))
    nodes = NodeFilter(visit.parameters, viewpoint.nodes()).filtered().order_by()
    on_a_node = Exists(
        nodes.filter(in_outer_cluster(), key=Concat(Value("Node/"), OuterRef("name"), output_field=TextField()))
    )
    rows = rows.filter(on_a_node | Q(kind="Cluster", cluster__in=nodes.values("cluster")))
    found = list(rows.values_list("cluster", "name")[:MOST_VALUES])
    narrower: dict[str, object] = {}
    if len(found) < MOST_VALUES:
        narrower["cluster"] = sorted({viewpoint.clusters[cluster].name for cluster, _ in found})
        narrower["name"] = ",".join(sorted({name for _, name in found}))
    return NodeFindings(rows, filters | narrower)
