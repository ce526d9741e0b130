"""The search over everything, present and past."""

from typing import Any

from django.db.models import Q

from alerts.filters import IncidentFilter
from alerts.queries import visible_incidents
from dashboard.page_context import Content, Visit, page
from dashboard.paging import Page, first_rows
from store.queries.filters import FindingFilter, NodeFilter, PodFilter, WorkloadFilter
from store.queries.object_history import deleted_pods
from store.queries.parameters import value_of

RESULTS_OF_A_KIND = 10


@page("search.html", needs=("Node", "Pod"))
def search(visit: Visit) -> Content:
    words, viewpoint = value_of(visit.parameters, "search"), visit.viewpoint
    lists = {
        "findings": (FindingFilter, viewpoint.findings()),
        "nodes": (NodeFilter, viewpoint.nodes()),
        "workloads": (WorkloadFilter, viewpoint.workloads()),
        "pods": (PodFilter, viewpoint.pods()),
    }
    asked_for = words.lower().replace("/", " ").rpartition(" ")[2]
    results = {}
    for name, (filters, rows) in lists.items() if words else ():
        named_first = rows.alias(is_named=Q(name=asked_for)).order_by("-is_named", *rows.query.order_by)
        if found := first_rows(filters({"search": words}, named_first).filtered(), RESULTS_OF_A_KIND):
            results[name] = found
    results = dict(sorted(results.items(), key=lambda result: _remoteness(result[0], result[1], asked_for)))
    clusters = [cluster for cluster in visit.all_clusters if words and words.lower() in cluster.name.lower()]
    return {"words": words, "results": results, "clusters": clusters} | (_of_the_past(visit, words) if words else {})


def _of_the_past(visit: Visit, words: str) -> Content:
    viewpoint = visit.viewpoint
    ended = visible_incidents(viewpoint).filter(ended_at__lte=viewpoint.moment)
    return {
        "ended": first_rows(IncidentFilter({"search": words, "state": "ended"}, ended).filtered(), RESULTS_OF_A_KIND),
        "deleted": first_rows(deleted_pods(viewpoint, words, RESULTS_OF_A_KIND + 1), RESULTS_OF_A_KIND),
    }


def _remoteness(list_name: str, found: Page[Any], asked_for: str) -> int:
    """Objects of that name come first, then those with it in their name, then findings, then other matches."""
    if list_name == "findings":
        return 2
    return min(0 if row.name == asked_for else 1 if asked_for in row.name else 3 for row in found)
