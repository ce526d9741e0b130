from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.links import as_parameter
from store.models import Cluster, FindingVersion
from store.queries import incidents
from store.queries.incidents import open_incidents
from tests.dashboard.reading import DOWN, data_in, figure_of, html_of, text_of
from tests.support.builders import NOW, lease, node, pod
from tests.support.fleet import viewpoint
from tests.support.stored import store_poll

RANKS = {"info": 1, "warning": 2, "critical": 3}


def open_finding(name, severity, caused_by="", minutes_ago=1):
    cluster, _ = Cluster.objects.get_or_create(name="prod")
    times = {"valid_from": NOW, "opened_at": NOW, "since": NOW - timedelta(minutes=minutes_ago)}
    grade = {"severity": severity, "severity_rank": RANKS[severity]}
    place = {
        "caused_by": caused_by,
        "group": FindingVersion.objects.get(finding_id=caused_by).group if caused_by else name,
    }
    FindingVersion.objects.create(
        cluster=cluster, finding_id=name, summary=name, evidence=[], facts={}, **place, **times, **grade
    )


def test_an_incident_ranks_by_the_worst_of_all_that_follows_from_its_root(db):
    open_finding("old-warning", "warning", minutes_ago=60)
    open_finding("lone-critical", "critical", minutes_ago=30)
    open_finding("advice", "info")
    open_finding("zone", "info")
    open_finding("node", "warning", caused_by="zone")
    open_finding("pod", "critical", caused_by="node")

    def ranked(start, stop):
        return [(one.root.summary, one.severity, one.symptom_count) for one in open_incidents(viewpoint(), start, stop)]

    assert ranked(0, 9) == [("zone", "critical", 2), ("lone-critical", "critical", 0), ("old-warning", "warning", 0)]
    assert ranked(0, 1) + ranked(1, 2) + ranked(2, 9) == ranked(0, 9)


def test_only_the_worst_symptoms_are_unfolded(db):
    open_finding("node", "critical")
    for number in range(9):
        open_finding(f"pod-{number}", "critical" if number == 7 else "warning", caused_by="node")

    (incident,) = open_incidents(viewpoint(), 0, 9)

    assert incident.symptom_count == 9
    assert [one.summary for one in incident.worst_symptoms] == ["pod-7", "pod-0", "pod-1", "pod-2", "pod-3"]


@pytest.mark.parametrize(("criticals", "ranked"), [(4, 13), (5, 5)])
def test_milder_symptoms_are_ranked_only_if_one_may_be_shown(db, monkeypatch, criticals, ranked):
    open_finding("node", "critical")
    for number, severity in enumerate(["warning"] * 9 + ["critical"] * criticals + ["info"] * 3):
        open_finding(f"pod-{number}", severity, caused_by="node")
    sizes, first_of_each = [], incidents._first_of_each
    monkeypatch.setattr(incidents, "_first_of_each", lambda rows, n: sizes.append(len(rows)) or first_of_each(rows, n))

    (incident,) = open_incidents(viewpoint(), 0, 9)

    assert [one.severity for one in incident.worst_symptoms] == ["critical"] * criticals + ["warning"] * (5 - criticals)
    assert sizes[-1] == ranked


def test_the_fleet_leads_with_the_worst_root(reader, first_poll):
    first, *others = (incident for incident, _ in reader.get("/").context["page"])

    assert (first.root.rule, first.root.name) == ("node-down", DOWN)
    assert "pg-0" in [symptom.name for symptom in first.worst_symptoms]
    assert "pg-0" not in [other.root.name for other in others]


def test_a_healthy_fleet_is_calm(reader):
    store_poll(node(), lease(), pod())

    assert "No open incidents" in text_of(reader, "/", "incidents")
    assert "Healthy" in text_of(reader, "/", "clusters")


@pytest.mark.parametrize(
    ("polled_ago", "seen", "notice"),
    [
        pytest.param(600, {}, "Stale. prod was last seen 10 min ago", id="stale"),
        pytest.param(
            0,
            {"missing": {"Pod": "pods are forbidden"}, "refusal": "403"},
            "Forbidden. prod: pods are forbidden",
            id="forbidden",
        ),
        pytest.param(None, {}, "No data yet. No poll of prod has finished", id="never-polled"),
    ],
)
def test_a_cluster_that_is_not_seen_never_looks_healthy(reader, polled_ago, seen, notice):
    Cluster.objects.create(name="prod")
    if polled_ago is not None:
        store_poll(node(), lease(), at=timezone.now() - timedelta(seconds=polled_ago), **seen)

    for url in ("/", "/clusters/prod/", "/evictions/"):
        text = text_of(reader, url)
        assert notice in text
        assert "kubevitals doctor" in text
        assert "None known" in text
        assert "Healthy" not in text


def test_what_was_ready_in_old_data_is_not_shown_as_ready(reader):
    store_poll(node(), lease(), pod(), at=timezone.now() - timedelta(minutes=10))

    assert "Was ready" in text_of(reader, "/nodes/", "list")
    assert "Was running" in text_of(reader, "/pods/", "list")
    totals = reader.get("/").context["totals"]
    assert (totals["nodes_ready"], totals["critical"]) == (None, None)
    assert data_in(html_of(reader, "/clusters/prod/"))["node-map-data"]["legend"] == [["unknown", "Was ready: 1"]]


def test_pods_that_can_no_longer_be_read_are_not_shown_as_running(reader):
    store_poll(node(), lease(), pod())
    store_poll(node(), lease(), missing={"Pod": "pods are forbidden"}, refusal="403")

    assert "Was running" in text_of(reader, "/pods/", "list")


def test_ages_are_taken_on_the_clock_of_the_cluster(reader):
    store_poll(node(), lease(age=300))

    assert "began 5 min ago" in text_of(reader, "/", "incidents")


def test_a_cluster_lists_what_could_not_be_seen(reader):
    store_poll(node(), at=timezone.now() - timedelta(minutes=10))
    Cluster.objects.update(watched_since=timezone.now() - timedelta(minutes=10))
    store_poll(node(), missing={"Lease": "leases are forbidden"})

    coverage = text_of(reader, "/clusters/prod/", "coverage")
    trend = figure_of(reader, "/clusters/prod/", "open-alarms")

    assert "Lease can't be read: leases are forbidden" in coverage
    assert "heartbeats were judged from node conditions only" in coverage
    assert "The cluster was not polled" in coverage
    assert len(trend["layout"]["shapes"]) == 1
    assert set(trend["data"][0]["y"]) == {0, None}
    assert "Partly hidden. prod: leases are forbidden" in text_of(reader, "/leases/")


@pytest.mark.parametrize(
    ("colouring", "expected"),
    [
        ("state", {"worker-1": "Ready", DOWN: "Powered off"}),
        ("lease", {"worker-1": "Under 15 s", DOWN: "60 s or more"}),
        ("commitment", {"worker-1": "Under 70%", DOWN: "Critical alarm"}),
    ],
)
def test_the_map_puts_each_node_in_a_band(reader, first_poll, colouring, expected):
    drawn = data_in(html_of(reader, "/clusters/prod/", colour=colouring))["node-map-data"]

    assert {name: drawn["bands"][band][1] for zone in drawn["zones"] for name, band, _ in zone["nodes"]} == expected


def test_rewind_shows_the_past_and_no_lease_age_of_today(reader, first_poll):
    at = as_parameter(first_poll)

    assert DOWN not in text_of(reader, "/nodes/", at=at)
    assert "gone.v1" in text_of(reader, "/pods/", at=at)
    assert "kept only for the latest poll" in text_of(reader, "/clusters/prod/", "map", at=at, colour="lease")
    assert "not kept" in text_of(reader, "/leases/", "list", at=at)
    assert "Nothing is kept of prod for this time" in text_of(reader, "/clusters/prod/", at="-1d")


def test_search_finds_every_kind_of_object(reader, first_poll):
    results = reader.get("/search/", {"search": "HIDDEN"}).context["results"]

    assert [rows.rows[0].name for kind, rows in results.items() if kind != "findings"] == [
        "hidden-node",
        "hidden-app",
        "hidden-pod",
    ]
    assert "findings" in results
    assert "Nothing matches" in text_of(reader, "/search/", search="zebra")
