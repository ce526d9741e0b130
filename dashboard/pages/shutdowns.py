"""Nodes that carry a shutdown taint, and what they still hold."""

from functools import partial

from django.db.models import Sum

from dashboard.charts.bars import Bar, bar_chart
from dashboard.charts.groups import bars_by, bars_by_object, largest_groups
from dashboard.listing import listing
from dashboard.node_findings import node_findings
from dashboard.page_context import Content, Visit, page
from dashboard.paging import first_rows
from store.queries.filters import NodeFilter
from store.queries.shutdowns import RULE, tainted_nodes

CAUSE_TONES = {"node-alive": "critical", "pods-held": "warning"}
UNTAINTED = {"rule": "node-down", "cause": "graceful-shutdown,planned-removal"}
UNTAINTED_SHOWN = 10


@page("shutdowns.html", needs=("Node", "Pod", "VolumeAttachment"))
def shutdowns(visit: Visit) -> Content:
    viewpoint, links = visit.viewpoint, visit.links
    content = listing(visit, NodeFilter, tainted_nodes(viewpoint), "shutdown_taint", "state", "zone")
    judged, untainted = node_findings(visit, rule=RULE), node_findings(visit, **UNTAINTED)
    on_page = judged.rows.filter(name__in=[node.name for node in content["page"]])
    verdicts = {(finding.cluster_id, finding.name): finding for finding in on_page}
    states = [
        bar._replace(tone=CAUSE_TONES.get(bar.label, "info"))
        for bar in bars_by(judged.rows, "cause", partial(links.to_list, "findings", **judged.list_filters))
    ]

    def pods_on(cluster: str, name: str) -> str:
        return links.to_list("pods", cluster=cluster, node=name)

    held: list[Bar] = bars_by_object(
        visit, content["rows"].filter(pod_count__gt=0), ("name",), pods_on, Sum("pod_count")
    )
    return content | {
        "tainted": [(node, verdicts.get((node.cluster_id, node.name))) for node in content["page"]],
        "untainted": first_rows(untainted.rows, UNTAINTED_SHOWN),
        "all_untainted_url": links.to_list("findings", **untainted.list_filters),
        "charts": [
            bar_chart("Taint states", states, when_empty="No tainted node is known."),
            largest_groups(visit, "Pods still bound, by node", held, when_empty="None known."),
        ],
    }
