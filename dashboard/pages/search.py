"""The search over everything, present and past."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Q

from alerts.filters import IncidentFilter
from alerts.queries import visible_incidents
from dashboard.page_context import Content, Visit, page
from dashboard.paging import Page, first_rows
from store.models import PodVersion
from store.queries.filters import FindingFilter, NodeFilter, PodFilter, WorkloadFilter
from store.queries.parameters import value_of
from store.queries.search import (
    Found,
    as_found,
    deleted_nodes,
    deleted_pods,
    deleted_workloads,
    name_in,
    other_workloads,
)

RESULTS_OF_A_KIND = 10


@page("search.html", needs=("Node", "Pod"))
def search(visit: Visit) -> Content:
    words, viewpoint = value_of(visit.parameters, "search"), visit.viewpoint
    lists = {
        "findings": (FindingFilter, viewpoint.findings()),
        "nodes": (NodeFilter, viewpoint.nodes()),
        "workloads": (WorkloadFilter, viewpoint.workloads().defer("body")),
        "pods": (PodFilter, viewpoint.pods().defer("body")),
    }
    asked_for = name_in(words)
    results = {}
    for name, (filters, rows) in lists.items() if words else ():
        named_first = rows.alias(is_named=Q(name=asked_for)).order_by("-is_named", *rows.query.order_by)
        if found := first_rows(filters({"search": words}, named_first).filtered(), RESULTS_OF_A_KIND):
            results[name] = found
    results = dict(sorted(results.items(), key=lambda result: _remoteness(result[0], result[1], asked_for)))
    clusters = [cluster for cluster in visit.all_clusters if words and words.lower() in cluster.name.lower()]
    content = {"words": words, "results": results, "clusters": clusters}
    return content | (_beyond_the_lists(visit, words, results.get("pods", ())) if words else {})


def _beyond_the_lists(visit: Visit, words: str, pods: Iterable[PodVersion]) -> Content:
    viewpoint, most = visit.viewpoint, RESULTS_OF_A_KIND + 1
    ended = visible_incidents(viewpoint).filter(ended_at__lte=viewpoint.moment)
    gone_pods = deleted_pods(viewpoint, words, most)
    found = {
        "Other workloads": other_workloads(viewpoint, words, [*pods, *gone_pods], most),
        "Deleted nodes": [as_found(viewpoint, row) for row in deleted_nodes(viewpoint, words, most)],
        "Deleted workloads": [as_found(viewpoint, row) for row in deleted_workloads(viewpoint, words, most)],
        "Deleted pods": [as_found(viewpoint, row) for row in gone_pods],
    }
    return {
        "ended": first_rows(IncidentFilter({"search": words, "state": "ended"}, ended).filtered(), RESULTS_OF_A_KIND),
        "others": {
            title: first_rows([(each, _last_moment_url(visit, each)) for each in rows], RESULTS_OF_A_KIND)
            for title, rows in found.items()
            if rows
        },
    }


def _last_moment_url(visit: Visit, found: Found) -> str:
    return visit.links.to_object(found.cluster_id, *found.ref, at=found.last_moment) if found.last_moment else ""


def _remoteness(list_name: str, found: Page[Any], asked_for: str) -> int:
    """Objects of that name come first, then those with it in their name, then findings, then other matches."""
    if list_name == "findings":
        return 2
    return min(0 if row.name == asked_for else 1 if asked_for in row.name else 3 for row in found)
