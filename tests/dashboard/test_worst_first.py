"""One order on every list: severity, then impact."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.links import as_parameter
from store.models import FindingVersion
from store.queries import trouble_ranks
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import html_of, names_on
from tests.dashboard.test_trouble import badges, raise_alarm
from tests.support.builders import condition, lease, manifest, node, owned_by, pod
from tests.support.stored import store_poll

# Available and wanted replicas, the severity of the workload's own alarm, and that of its unready pod's.
WORKLOADS = {
    "a-nearly": (3, 4, "warning", "warning"),
    "b-half": (1, 2, "warning", "warning"),
    "c-slow": (3, 4, "critical", "critical"),
    "d-down": (0, 2, "critical", "warning"),
    "e-down-more": (0, 5, "critical", None),
    "f-starting": (0, 1, None, None),
}
WORST_FIRST = ["e-down-more", "d-down", "c-slow", "b-half", "a-nearly", "f-starting"]
PODS = [*(f"{name}-0" for name in WORST_FIRST), "c-slow-1"]


@pytest.fixture
def ailing(db):
    unready = {"conditions": [condition("Ready", "False", since=1)]}
    items = [pod("c-slow-1", node="busy", metadata=owned_by("StatefulSet", "c-slow"))]
    for name, (available, wanted, *_) in WORKLOADS.items():
        items += [
            manifest("StatefulSet", name, "shop", spec={"replicas": wanted}, status={"availableReplicas": available}),
            pod(f"{name}-0", node="busy", metadata=owned_by("StatefulSet", name), status=unready),
        ]
    nodes = [node("a-empty"), node("busy"), node("lost", status={"conditions": [condition("Ready", "False")]})]
    store_poll(*items, *nodes, *map(lease, ("a-empty", "busy", "lost")))
    FindingVersion.objects.all().delete()
    for name, (*_, own, pods) in WORKLOADS.items():
        for kind, subject, severity in (("StatefulSet", name, own), ("Pod", f"{name}-0", pods)):
            if severity:
                raise_alarm(kind, "shop", subject, severity, workload_kind="StatefulSet", workload_name=name)
    for name in ("a-empty", "busy", "lost"):
        raise_alarm("Node", "", name)


@pytest.mark.parametrize("is_rewound", [False, True])
@pytest.mark.parametrize(
    ("url", "filters", "names"),
    [
        ("/pods/", {}, PODS),
        ("/pods/", {"namespace": "shop"}, PODS),
        ("/workloads/", {}, WORST_FIRST),
        ("/findings/", {"kind": "StatefulSet"}, WORST_FIRST[:-1]),
        ("/findings/", {"kind": "Pod"}, ["c-slow-0", "d-down-0", "b-half-0", "a-nearly-0"]),
        ("/nodes/", {}, ["lost", "busy", "a-empty"]),
    ],
)
def test_severity_comes_first_and_then_impact(reader, ailing, url, filters, names, is_rewound):
    assert names_on(reader, url, at=as_parameter(timezone.now()) if is_rewound else "", **filters) == names


@pytest.mark.parametrize("filters", [{}, {"troubled": "true"}, {"troubled": "true", "ordering": "name"}])
def test_in_a_storm_the_same_pods_are_listed_from_one_pass(reader, ailing, monkeypatch, filters):
    usual = names_on(reader, "/pods/", **filters)
    monkeypatch.setattr(trouble_ranks, "_MANY_PODS", 5)

    with CaptureQueriesContext(connection) as queries:
        assert names_on(reader, "/pods/", **filters) == usual
    assert not any("UNION" in query["sql"] for query in queries)


@pytest.mark.parametrize("others", [0, 60])
def test_a_limited_reader_gets_that_order_when_rewound(ailing, others):
    limited = browser_of(person("bo", namespaces=["shop", *(f"team-{number}" for number in range(others))]))

    assert names_on(limited, "/pods/", at=as_parameter(timezone.now())) == PODS


def test_the_api_has_that_order_from_page_to_page(reader, ailing):
    names, address = [], "/api/v1/pods/?ordering=-trouble&page_size=2"
    while address:
        answer = reader.get(address).json()
        names, address = names + [row["name"] for row in answer["results"]], answer["next"]

    assert names == PODS


@pytest.mark.parametrize(("name", "tone"), [("d-down-0", "critical"), ("b-half-0", "warning"), ("c-slow-1", "healthy")])
def test_a_pod_is_shown_as_bad_as_it_ranks(reader, ailing, name, tone):
    assert [each for each, _ in badges(html_of(reader, "/pods/", name=name))] == [tone]
