"""The headings of each list sort it, both ways."""

import re

import pytest
from django.urls import reverse

from store.models import EvictionRecord, TerminationRecord
from tests.dashboard.reading import DOWN, LISTS, html_of, links_in
from tests.support.builders import NOW, ago, lease, manifest, node, pod
from tests.support.fleet import requesting, store_fleet

TROUBLED = {DOWN, "hidden-node", "cache", "hidden-pod", "pg-0", "backup", "web", "pg", "hidden-app", "added"}
# What a column sorts by, where that is not the row's attribute of the same name.
VALUES = {
    "severity": lambda row: ["info", "warning", "critical"].index(row.severity),
    "trouble": lambda row: row.name in TROUBLED,
    "cpu_share": lambda row: row.cpu_requests / row.cpu_allocatable,
    "memory_share": lambda row: row.memory_requests / row.memory_allocatable,
}
SHAPE_VALUES = {
    "memory_allocatable": lambda shape: shape.allocatable["memory"],
    "cpu_requests": lambda shape: shape.requests["cpu"] / shape.allocatable["cpu"],
    "memory_requests": lambda shape: shape.requests["memory"] / shape.allocatable["memory"],
}


@pytest.fixture
def varied_fleet(db):
    """No column has the same value in all rows, or any order would do."""
    young = {"creationTimestamp": ago(900)}
    store_fleet(
        node(
            "added",
            metadata=young,
            spec={"taints": [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]},
            status={"allocatable": {"cpu": "1", "memory": "2Gi"}},
        ),
        lease("added"),
        *(pod(name, node="added", metadata=young, spec={"containers": requesting("200m")}) for name in "ab"),
        manifest("Deployment", "young", "shop", metadata=young, status={"availableReplicas": 1}),
    )
    EvictionRecord.objects.filter(name="backup").update(at=NOW, cause="api", workload_name="nightly")
    TerminationRecord.objects.filter(name="cache").update(grace_seconds=60)


def values_in(name, column, page):
    rows = [row[0] for row in page] if name == "leases" else page
    value_of = (SHAPE_VALUES if name == "reservations" else VALUES).get(column, lambda row: getattr(row, column))
    return [value_of(row) for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in LISTS if name != "fleet"])
def test_every_sortable_heading_sorts(reader, varied_fleet, name):
    url = reverse(name)
    links = [link for link in links_in(html_of(reader, url)) if link.startswith("?ordering=")]
    assert len(links) >= 3

    for link in links:
        column, directions = link.removeprefix("?ordering=").removeprefix("-"), set()
        for _click in range(2):
            answer = reader.get(url + link)
            [(direction, next_link)] = re.findall(r'aria-sort="(\w+)"><a href="(.*?)"', answer.text)
            values = values_in(name, column, answer.context["page"])
            known = sorted((value for value in values if value is not None), reverse=direction == "descending")

            assert len(set(known)) > 1, link
            assert values == known + [None] * values.count(None), link
            directions.add(direction)
            link = next_link
        assert directions == {"ascending", "descending"}, column
