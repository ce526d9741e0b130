"""What changed, what it printed and what it cost: in the messages, on the incident's page, and as Markdown."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from alerts.acknowledgements import acknowledge
from alerts.models import IncidentRecord
from store.models import WorkloadVersion
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import figure_of, text_of
from tests.support import alerting
from tests.support.builders import NOW, ago, condition, manifest, merged, node, owned_by, pod
from tests.support.fleet import EVERYONE
from tests.support.pod_builders import exited, pod_with, waiting

LOG = "starting\ndial tcp 10.0.0.7:5432: connect: connection refused <b>[x](https://evil.example)"
LINKS = [
    {"name": "Logs", "url": "https://logs.example.com/?q={namespace}/{workload}&from={from_ms}"},
    {"name": "Runbook", "url": "https://wiki.example.com/{rule}", "rule": "node-*"},
]


def web(image="app:1", available=1, since=0, name="web"):
    template = {"spec": {"containers": [{"name": "app", "image": image}]}}
    status = {"availableReplicas": available, "conditions": [condition("Available", str(bool(available)), -since)]}
    editors = {"managedFields": [{"manager": "helm", "time": ago(-since), "fieldsV1": {"f:spec": {"f:template": {}}}}]}
    return manifest("Deployment", name, "shop", metadata=editors, spec={"template": template}, status=status)


def replica(base=None):
    return merged(base or pod(), {"metadata": owned_by("Deployment", "web")})


@pytest.fixture
def outage(world, monkeypatch):
    """A new image at 12:01:00, whose pod crashes. An unrelated workload is changed too."""
    monkeypatch.setattr(timezone, "now", world.clock)
    routes = [{"name": "dev", "to": "dev@example.com", "logs": True}]
    world.configure_all({"alerts": {"routes": routes}, "links": LINKS})
    world.add_nodes(2)
    world.put(web(), web(name="other"), replica())
    world.run(60)
    crashing = pod_with(waiting("CrashLoopBackOff"), exited(-60, ran=0), restarts=3, unready_for=-60)
    world.put(web("app:2", 0, since=60), web("other:2", since=60, name="other"), replica(crashing))
    world.run(10)
    world.poll(logs={("shop/web-1", "app"): LOG})
    world.seconds += 5
    world.run(45)
    return IncidentRecord.objects.get()


def mend(world):
    world.run(360)
    world.put(web("app:1", since=480))
    world.mend("web-1")
    world.run(80)


def mails_to(smtp, address):
    return [alerting.text_of(message) for message in smtp.messages if message["To"] == address]


def test_the_first_message_says_what_changed_and_quotes_the_log_only_where_asked(outage, smtp):
    (plain,), (with_log,) = mails_to(smtp, alerting.ONCALL), mails_to(smtp, "dev@example.com")

    assert "Changed just before\n  - 2030-01-01 12:01:00 UTC: Deployment shop/web: image of" in plain
    assert "changed from app:1 to app:2, by helm" in plain
    assert "shop/other" not in plain
    assert "crash-loop (dependency)" in plain
    assert ("connection refused" in plain, "connection refused" in with_log) == (False, True)
    assert "Logs: https://logs.example.com/?q=shop/web&from=1893498360000" in plain
    assert "Runbook" not in plain


def test_the_last_message_says_for_how_long_it_was_down(outage, world, smtp):
    mend(world)

    assert "Deployment shop/web was down for 7 min." in mails_to(smtp, alerting.ONCALL)[-1]


def test_a_lost_nodes_subject_names_what_is_down(world, smtp):
    world.add_nodes(2)
    database = manifest("StatefulSet", "pg", "db", status={"availableReplicas": 1})
    world.put(database, pod("pg-0", "db", metadata=owned_by("StatefulSet", "pg")))
    world.kill("worker-1")
    world.run(90)

    assert smtp.subjects[0].endswith("; down: db/pg")
    assert "Down: StatefulSet db/pg (0 of 1)" in alerting.text_of(smtp.messages[0]).split("Evidence")[0]


def test_an_ended_incident_keeps_its_story_after_the_objects_history_has_expired(outage, world):
    client = browser_of(person("ada", "operator"))
    acknowledge(outage, EVERYONE, world.clock(), "looking")
    client.post(f"/incidents/{outage.pk}/notes/", {"text": "told @everyone | <script>"})
    mend(world)
    WorkloadVersion.objects.all().delete()

    detail = client.get(f"/api/v1/incidents/{outage.pk}/").json()
    report = client.get(f"/api/v1/incidents/{outage.pk}/report/").text
    page = text_of(client, f"/incidents/{outage.pk}/")

    assert [(each["name"], each["down_seconds"]) for each in detail["impact"]] == [("web", 420)]
    assert [each["new"] for each in detail["changes"]] == ["app:2"]
    kinds = [each["kind"] for each in detail["timeline"]]
    assert list(dict.fromkeys(kinds)) == ["change", "finding", "message", "acknowledgement", "note"]
    assert (kinds.count("change"), len(detail["findings"])) == (2, 2)
    for text in (report, page):
        assert "down for 7 min" in text
        assert "tester acknowledged it: looking" in text
        assert "connection refused" in text
    assert r"ada noted: told \@everyone \| \<script\>" in report
    assert "shop/web: no available replica" in page
    assert figure_of(client, f"/incidents/{outage.pk}/", "what-happened-when")["data"][1]["x"] == [420_000]


def test_rewound_the_page_shows_only_what_was_known_then(outage, world):
    client, at = browser_of(person("ada")), NOW + timedelta(seconds=150)
    mend(world)

    page = text_of(client, f"/incidents/{outage.pk}/", at=at.isoformat())

    assert "down for 90 s" in page
    assert "Resolved" not in page
    assert client.get(f"/incidents/{outage.pk}/", {"at": NOW.isoformat()}).status_code == 404


def test_ended_incidents_are_found_by_time_and_by_search_and_so_are_deleted_pods(outage, world):
    client = browser_of(person("ada"))
    mend(world)
    world.remove("web-1")
    world.run(10)

    def found(**query):
        return len(client.get("/api/v1/incidents/", query).json()["results"])

    assert [found(), found(since=ago(-100)), found(since=ago(-900)), found(until=ago(0))] == [0, 1, 0, 0]
    assert "shop/web: no available replica" in text_of(client, "/search/", "ended", search="shop/web")
    assert "web-1" in text_of(client, "/search/", "deleted-pods", search="pod/web-1")


def test_a_note_that_is_too_long_is_refused_whole(outage):
    client, address = browser_of(person("ada", "operator")), f"/api/v1/incidents/{outage.pk}/notes/"

    statuses = [
        client.post(address, json.dumps({"text": "x" * n}), "application/json").status_code for n in (2000, 2001)
    ]

    assert (statuses, outage.events.filter(kind="note").count()) == ([201, 400], 1)


def test_the_changes_page_charts_changes_against_incidents_and_a_node_has_its_own(outage, world):
    client = browser_of(person("ada"))
    world.put(node("worker-2", spec={"unschedulable": True}))
    world.run(10)

    traces = figure_of(client, "/changes/", "changes-and-incidents")["data"]

    assert [(trace["name"], len(trace["x"])) for trace in traces] == [("Deployment", 1), ("Node", 1), ("Incident", 1)]
    assert "cordoned changed from no to yes" in text_of(client, "/nodes/prod/worker-2/", "changes")
    assert "cordoned" not in text_of(client, "/changes/", "list", namespace="shop")
