"""The names that a silence can be about: to suggest them, and to notice one that is mistyped."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from django.db.models import QuerySet

from alerts.deciding.matching import Matchers
from alerts.queries import incidents_by_group
from store.models import PodVersion
from store.queries.viewpoint import Viewpoint

# Rows, and their column that holds the names.
_Names = tuple[QuerySet[Any], str]

_MOST_SUGGESTED = 1000
_MOST_COMPARED = 10_000
_NOUNS = {"node": "node", "namespace": "namespace", "name": "object or workload"}


def suggested_names(viewpoint: Viewpoint, matchers: Matchers) -> dict[str, list[str]]:
    """By matcher. Pods are left out: there are too many, and their names don't last."""
    return {field: _some(sources[0], _MOST_SUGGESTED) for field, sources in _sources(viewpoint, matchers).items()}


def unknown_names(viewpoint: Viewpoint, matchers: Matchers) -> list[str]:
    """A sentence for each matcher that names nothing in the clusters."""
    doubts = []
    for field, sources in _sources(viewpoint, matchers).items():
        pattern = getattr(matchers, field)
        if not pattern or any(_has_match(names, pattern) for names in sources):
            continue
        place = f" in {matchers.namespace}" if field == "name" and matchers.namespace else ""
        nearest = get_close_matches(pattern.lower(), _some(sources[0], _MOST_COMPARED), n=1)
        hint = f" Did you mean “{nearest[0]}”?" if nearest else ""
        doubts.append(f"No {_NOUNS[field]}{place} is named “{pattern}”.{hint}")
    if matchers.group and not _is_open(viewpoint, matchers.group):
        doubts.append("That incident is not open.")
    return doubts


def _is_open(viewpoint: Viewpoint, group: str) -> bool:
    """An incident that keeps coming back has no finding between its returns."""
    return viewpoint.open_findings().filter(group=group).exists() or group in incidents_by_group(viewpoint)


def _sources(viewpoint: Viewpoint, matchers: Matchers) -> dict[str, list[_Names]]:
    """Where each matcher's names are. The cheapest come first."""
    nodes, workloads, findings = viewpoint.nodes(), viewpoint.workloads(), viewpoint.open_findings()
    pods = viewpoint.versions(PodVersion)
    inside = {"namespace": matchers.namespace} if matchers.namespace and "*" not in matchers.namespace else {}
    return {
        "node": [(nodes, "name"), (findings, "node")],
        "namespace": [(rows, "namespace") for rows in (workloads, findings, pods)],
        "name": [
            *((rows.filter(**inside), "name") for rows in (workloads, nodes, findings, pods)),
            (pods.filter(**inside), "workload_name"),
        ],
    }


def _some(source: _Names, most: int) -> list[str]:
    rows, column = source
    return list(rows.order_by(column).values_list(column, flat=True).distinct()[:most])


def _has_match(source: _Names, pattern: str) -> bool:
    rows, column = source
    # The database only narrows them down: SQLite's `contains` ignores case.
    lookup = {f"{column}__contains": max(pattern.split("*"), key=len)} if "*" in pattern else {column: pattern}
    names = rows.filter(**lookup).order_by().values_list(column, flat=True)
    return any(name and fnmatchcase(name, pattern) for name in names.iterator())
