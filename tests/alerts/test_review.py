"""The Review page, its API and its weekly mail."""

from datetime import timedelta

import pytest
from django.utils import timezone

from alerts.acknowledgements import acknowledge
from alerts.models import IncidentRecord, Message
from store.models import Cluster
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import html_of, links_in, names_on
from tests.support.alerting import failing_pod
from tests.support.builders import NOW, ago, condition, manifest, owned_by, pod
from tests.support.fleet import EVERYONE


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
