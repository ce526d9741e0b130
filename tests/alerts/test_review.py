"""The Review page, its API and its weekly mail."""

import csv
from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from alerts.acknowledgements import acknowledge
from alerts.models import IncidentRecord, Message
from store.models import Cluster, FindingVersion, RestartRecord
from store.queries.parameters import as_parameter
from tests.accounts.people import browser_of, person
from tests.dashboard.figures import totals_on
from tests.dashboard.reading import html_of, links_in, names_on, text_of
from tests.support.alerting import failing_pod
from tests.support.builders import NOW, ago, condition, manifest, node, owned_by, pod
from tests.support.fleet import EVERYONE, requesting
from tests.support.outages import Served


def restarted(world, times, reason):
    ended = {"terminated": {"exitCode": 137, "reason": reason, "finishedAt": ago(-world.seconds)}}
    status = {"name": "app", "ready": True, "restartCount": times, "state": {"running": {}}, "lastState": ended}
    world.put(pod("pg-0", "db", metadata=owned_by("StatefulSet", "pg"), status={"containerStatuses": [status]}))
    world.run(10)


@pytest.fixture
def review(world, monkeypatch):
    """One hour with an incident, and then one with more."""
    monkeypatch.setattr(timezone, "now", world.clock)
    world.add_nodes(2)
    world.put(pod("pg-0", "db", metadata=owned_by("StatefulSet", "pg")), failing_pod("old"))
    world.run(60)
    Cluster.objects.update(watched_since=NOW)
    world.mend("old")
    world.run(90)
    world.skip(3620 - world.seconds)
    world.put(
        manifest(
            "Deployment",
            "web",
            "shop",
            spec={"replicas": 1},
            status={"conditions": [condition("Available", "False", 600)]},
        )
    )
    world.run(120)
    acknowledge(IncidentRecord.objects.get(ended_at=None), EVERYONE, world.clock())
    world.put(manifest("Deployment", "web", "shop", spec={"replicas": 1}, status={"availableReplicas": 1}))
    restarted(world, 1, "Error")
    restarted(world, 3, "OOMKilled")
    world.skip(7200 - world.seconds)

    def figures(reader=None, **query):
        answer = (
            browser_of(reader or person(f"ada{len(query)}")).get("/api/v1/review/", {"range": "1h", **query}).json()
        )
        return {
            (part["title"], each["name"]): (each["value"], each["before"])
            for part in answer["sections"]
            for each in part["figures"]
        }

    return figures


def test_each_figure_stands_against_the_period_before(review):
    figures = review()

    assert figures["Incidents by cause", "workload-unavailable: no-replicas"] == (1, 0)
    assert figures["Incidents", "Median time to acknowledge"] == (pytest.approx(105, abs=20), None)
    assert figures["Incidents", "Median time to recover"][1] > 0
    assert figures["Workloads by downtime", "shop/web"] == (130, 0)
    assert (figures["Workloads by restarts", "db/pg"], figures["Workloads by OOM kills", "db/pg"]) == ((3, 0), (2, 0))
    assert figures["Pools with the least headroom", "default, cpu"][0] > 0


def test_it_can_be_narrowed_to_a_namespace_and_a_team_sees_only_its_own(review):
    for figures in (review(namespace="shop"), review(person("bo", namespaces=["shop"]))):
        assert figures["Incidents", "Open at some time"] == (1, 1)
        assert [key for key in figures if "db/" in key[1]] == []


def test_a_figure_links_to_its_rows(review):
    reader = browser_of(person("ada"))
    links = [link for link in links_in(html_of(reader, "/review/", range="1h")) if "since=" in link]

    assert {reader.get(link).status_code for link in links} == {200}
    assert [row.count for row in reader.get(next(link for link in links if "OOMKilled" in link)).context["page"]] == [2]
    assert names_on(reader, next(link for link in links if link.startswith("/downtime/"))) == ["web"]
    assert len(reader.get(next(link for link in links if "cause=no-replicas" in link)).context["page"]) == 1


def test_the_weekly_mail_goes_once_on_monday_and_only_about_the_routes_namespaces(world, review):
    world.configure(routes=[{"name": "shop", "to": "shop@example.com", "match": {"namespace": "sh*"}, "review": True}])
    monday = (NOW + timedelta(days=7 - NOW.weekday())).replace(hour=9)
    world.skip(int((monday - world.clock()).total_seconds()) // 10 * 10)
    world.run(20)

    mail = Message.objects.get(subject__startswith="Review of prod")
    assert (mail.recipient, "shop/web: 2 min" in mail.text, "db/pg" in mail.text) == ("shop@example.com", True, False)


@pytest.fixture
def reader(world, monkeypatch):
    monkeypatch.setattr(timezone, "now", world.clock)
    world.add_nodes(1)
    world.run(10)
    Cluster.objects.update(watched_since=NOW - timedelta(days=30))
    return browser_of(person("ada"))


def section(reader, name, **query):
    [found] = reader.get("/api/v1/review/", {"section": name, **query}).json()["sections"]
    return {each["name"]: each["value"] for each in found["figures"]}, found["left_out"]


def record_restarts(name, at=NOW, count=1):
    columns = {"namespace": "shop", "reason": "OOMKilled", "recorded_at": at, "cluster": Cluster.objects.get()}
    RestartRecord.objects.create(name=name, at=at, count=count, **columns)


def test_headroom_is_that_of_the_latest_poll(world, reader):
    world.put(
        node(status={"allocatable": {"cpu": "2", "memory": "1Gi"}}),
        pod(spec={"containers": requesting("4440m", "256Mi")}),
    )
    world.run(10)

    assert list(section(reader, "pools-with-the-least-headroom")[0].items()) == [
        ("default, cpu", -122),
        ("default, memory", 75),
    ]


def test_pods_with_no_owner_count_and_a_cut_table_says_what_its_csv_has_more(reader):
    for number in range(1, 14):
        record_restarts(f"bare-{number}", count=number)

    shown, left_out = section(reader, "workloads-by-oom-kills")
    link = next(link for link in links_in(html_of(reader, "/review/")) if "oom-kills&format=csv" in link)
    rows = list(csv.DictReader(b"".join(reader.get(link)).decode().splitlines()))

    assert shown == {f"shop/bare-{number}": number for number in range(4, 14)}
    assert left_out == "And 3 more, with 6 in all."
    assert left_out in text_of(reader, "/review/", "workloads-by-oom-kills")
    assert [float(row["figure.value"]) for row in rows] == list(range(13, 0, -1))


def test_an_incident_that_was_lowered_stays_critical_from_when_it_turned_so(world, reader):
    web = Served(world, "web", "worker-1", "worker-1")
    world.run(10)
    web.crash(world.seconds)
    world.run(120)
    before = as_parameter(world.clock() - timedelta(seconds=1))
    web.crash(world.seconds, 1)
    world.run(400)
    web.ready(world.seconds, 1)
    world.run(600)

    assert IncidentRecord.objects.get().severity == "warning"
    assert [section(reader, "incidents", at=at)[0]["Critical"] for at in ("", before)] == [1, 0]
    assert [totals_on(reader, f"/alerts/?severity={each}")["count"] for each in ("critical", "warning")] == ["1", "0"]


def test_an_incident_whose_lead_came_later_has_that_leads_cause(world, reader):
    web = Served(world, "web", "worker-1")
    world.put(failing_pod("other"))
    world.run(10)
    web.crash(world.seconds)
    world.run(300)
    IncidentRecord.objects.update(opened_at=NOW)

    causes, _ = section(reader, "incidents-by-cause")

    leads = FindingVersion.objects.filter(valid_to=None, finding_id__in=IncidentRecord.objects.values("finding_id"))
    assert causes == {f"{lead.rule}: {lead.cause}": 1 for lead in leads}
    assert sum(causes.values()) == section(reader, "incidents")[0]["Open at some time"] == 2


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        ("since=2029-12-30&until=2029-12-30", "2029-12-30T00:00Z", "2029-12-30T23:59:59.999999Z"),
        ("since=2029-12-30&until=2029-12-30&time_zone=Asia/Tokyo", "2029-12-29T15:00Z", "2029-12-30T14:59:59.999999Z"),
        (
            "since=2029-10-28&until=2029-10-28&time_zone=Europe/Paris",
            "2029-10-27T22:00Z",
            "2029-10-28T22:59:59.999999Z",
        ),
        (
            "since=2029-12-30T09:00&until=2029-12-30T09:00Z&time_zone=Asia/Tokyo",
            "2029-12-30T00:00Z",
            "2029-12-30T09:00Z",
        ),
    ],
    ids=["one day", "in the reader's zone", "a day of 25 hours", "a time keeps its offset"],
)
def test_the_page_reads_dates_as_its_reader_means_them(reader, query, first, last):
    span = reader.get(f"/review/?{query}").context["review"].span

    assert (span.start, span.end) == (datetime.fromisoformat(first), datetime.fromisoformat(last))


def test_in_the_api_a_date_is_midnight_in_utc(reader):
    answer = reader.get("/api/v1/review/?since=2029-12-29&until=2029-12-30").json()

    assert (answer["since"], answer["until"]) == ("2029-12-29T00:00:00Z", "2029-12-30T00:00:00Z")


def test_there_are_no_figures_for_the_future_or_for_before_the_first_poll(world, reader):
    future = "since=2031-01-06&until=2031-01-12"

    assert [reader.get(f"{path}?{future}").status_code for path in ("/review/", "/api/v1/review/")] == [400, 400]
    assert "still to come" in reader.get(f"/review/?{future}").text
    assert reader.get("/review/?since=2029-12-30&until=2031-01-12").context["review"].span.end == world.clock()
    assert section(reader, "incidents", until="2029-11-01")[0]["Open at some time"] is None


@pytest.mark.parametrize(
    "query", ["time_zone=Mars/Olympus", "time_zone=../etc", "time_zone=Europe", "until=9999-12-31", "since=soon"]
)
def test_a_period_that_cannot_be_read_is_refused(reader, query):
    assert reader.get(f"/review/?{query}").status_code == 400


def test_the_weekly_mail_says_what_it_leaves_out_and_its_links_keep_to_the_route(world, reader):
    for number in range(1, 7):
        record_restarts(f"bare-{number}", count=number)
    world.configure(routes=[{"name": "shop", "to": "shop@example.com", "match": {"namespace": "shop"}, "review": True}])
    monday = (NOW + timedelta(days=7 - NOW.weekday())).replace(hour=9)
    world.skip(int((monday - world.clock()).total_seconds()) // 10 * 10)

    lines = Message.objects.get(subject__startswith="Review of prod").text.splitlines()

    assert "INFO  Workloads by restarts. And 2 more, with 3 in all." in lines
    assert {"namespace=shop" in line for line in lines if "/alerts/?" in line} == {True}
