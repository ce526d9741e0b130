"""Which kubelets, runtimes and kernels the nodes run."""

from functools import partial

from dashboard.charts.groups import bars_by, largest_groups
from dashboard.listing import listing
from dashboard.page_context import Content, Visit, page
from dashboard.pages.findings import findings_about
from health.nodes.posture import SETTINGS
from store.queries.filters import NodeFilter
from store.queries.parameters import names_from
from store.queries.usage import surveys

_MOST_GROUPS = 50
COLUMNS = {"Kubelet": "kubelet_version", "Runtime": "runtime_version", "Kernel": "kernel_version"}


@page("versions.html", needs=("Node",))
def versions(visit: Visit) -> Content:
    content = listing(visit, NodeFilter, visit.viewpoint.nodes(), "pool", *COLUMNS.values())
    address = partial(visit.link_to_part, "versions")
    charts = [
        largest_groups(visit, title, bars_by(content["rows"], column, address), "Nodes")
        for title, column in COLUMNS.items()
    ]
    return (
        content | findings_about(visit, rule="node-outdated,termination-slow") | {"charts": charts} | _settings(visit)
    )


def _settings(visit: Visit) -> Content:
    """Each group of equal nodes, with whether each setting differs from that of most nodes in its pool."""
    pools, rows = names_from(visit.parameters, "pool"), []
    for cluster, survey in surveys(visit.viewpoint):
        commonest: dict[str, tuple[str, ...]] = {}
        for group in survey.settings_groups:
            pairs = zip(group.settings, commonest.setdefault(group.pool, group.settings), strict=True)
            cells = [(own, bool(own and usual) and own != usual) for own, usual in pairs]
            rows += [(cluster, group, cells)] if not pools or group.pool in pools else []
    rows.sort(key=lambda row: not any(differs for _, differs in row[2]))
    return {"setting_names": SETTINGS, "settings": rows[:_MOST_GROUPS], "more_settings": len(rows[_MOST_GROUPS:])}
