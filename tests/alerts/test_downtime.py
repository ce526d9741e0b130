"""Downtime against a stopwatch: every page, report, message and answer gives the same true figure."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from django.utils import timezone

from alerts.models import IncidentRecord
from store.models import DowntimeSpell
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import html_of, links_in, text_of
from tests.support import alerting
from tests.support.builders import NOW, ago, condition
from tests.support.outages import Served, mark
from tests.support.pod_builders import exited, pod_with, running, waiting
from workers.demo.replay import replay_demo, replay_scenario


@pytest.fixture
def reader(world, monkeypatch):
    monkeypatch.setattr(timezone, "now", world.clock)
    world.add_nodes(3)
    return browser_of(person("ada"))


def run_to(world, seconds):
    world.run(seconds - world.seconds)


def impacts(reader):
    """Of each incident, oldest first: the seconds down, short and unknown of each workload."""
    ids = [each["id"] for each in reader.get("/api/v1/incidents/", {"state": "all"}).json()["results"]][::-1]
    answers = (reader.get(f"/api/v1/incidents/{each}/").json()["impact"] for each in ids)
    return [{e["name"]: (e["down_seconds"], e["short_seconds"], e["unknown_seconds"]) for e in one} for one in answers]


def reviewed(reader, title="Workloads by downtime", **query):
    sections = reader.get("/api/v1/review/", query).json()["sections"]
    return {
        each["name"]: each["value"] for section in sections if section["title"] == title for each in section["figures"]
    }


def report(reader, incident):
    return reader.get(f"/api/v1/incidents/{incident.pk}/report/").text


@pytest.mark.parametrize(("clock_error", "restarts"), [(0, False), (0, True), (-3000, False), (3000, True)])
def test_a_crash_counts_from_the_exit_to_the_pod_being_ready_wherever_it_is_told(
    world, reader, smtp, clock_error, restarts
):
    world.clock_error = clock_error
    web = Served(world, "web", "worker-1")
    run_to(world, 30)
    web.crash(at=23)
    run_to(world, 140)
    if restarts:
        world.restart()
    web.ready(at=138)
    run_to(world, 330)

    incident, mail = IncidentRecord.objects.get(), alerting.text_of(smtp.messages[-1])
    began, ended = (NOW + timedelta(seconds=seconds + clock_error) for seconds in (23, 138))
    assert impacts(reader) == [{"web": (115, 0, 0)}]
    assert reviewed(reader) == {"shop/web": 115}
    assert (incident.began_at, incident.ended_at) == (began, ended)
    assert re.findall(r"(?:lasted|down for) (\d+ \w+)", mail) == ["115 s", "115 s"]
    for text in (report(reader, incident), text_of(reader, f"/incidents/{incident.pk}/")):
        assert "down for 115 s" in text
        assert f"{ended:%H:%M:%S} UTC, after 115 s" in text
    assert f"{ended:%H:%M:%S} UTC" in html_of(reader, "/alerts/", state="ended")


def test_outages_too_short_for_an_alarm_add_up(world, reader):
    web = Served(world, "web", "worker-1")
    for start, length in ((20, 80), (400, 70), (800, 70), (1200, 8)):
        run_to(world, start)
        web.unready(at=start)
        run_to(world, start + length + 2)
        web.ready(at=start + length)
    run_to(world, 1230)

    assert reviewed(reader) == {"shop/web": 228}


def test_a_crash_loop_has_its_first_crashes_too_and_those_between_two_polls(world, reader):
    web = Served(world, "web", "worker-1")
    run_to(world, 20)
    # Each exit, the restarts and the back-off then, and the next start.
    for exit_at, restarts, back_off, start in ((21, 0, 0, 23), (31, 1, 10, 42), (52, 2, 20, 73), (81, 3, 0, 84)):
        run_to(world, exit_at + 2)
        if back_off:
            state = waiting("CrashLoopBackOff", f"back-off {back_off}s restarting failed container")
            web.set(0, pod_with(state, exited(-exit_at), restarts=restarts, unready_for=-exit_at))
        run_to(world, start + 2)
        ready = {"conditions": [condition("Ready", since=-start)]}
        web.set(0, pod_with(running(-start), exited(-exit_at), restarts=restarts + 1, status=ready))
    run_to(world, 100)

    assert impacts(reader) == [{"web": (2 + 11 + 21 + 3, 0, 0)}]


def test_an_outage_that_was_ignored_for_a_while_is_in_the_incident_that_it_comes_back_as(world, reader):
    web = Served(world, "web", "worker-1")
    run_to(world, 20)
    web.crash(at=20)
    run_to(world, 60)
    world.configure_all({"rules": {rule: {"enabled": False} for rule in ("container-failing", "workload-unavailable")}})
    run_to(world, 200)
    world.configure()
    run_to(world, 255)

    assert impacts(reader) == [{"web": (40, 0, 0)}, {"web": (50, 0, 0)}]


DEAD_NODES = {
    "back before Kubernetes notices": (43, None, "43 s"),
    "its pod is ready with it": (125, 125, "2 min 5 s"),
    "its pod's own alarm opens only once it is back": (55, 200, "3 min 20 s"),
    "its pod is ready well after it": (100, 200, "3 min 20 s"),
    "its pod is ready long after it": (150, 250, "4 min 10 s"),
}


@pytest.mark.parametrize(("node_back", "pod_back", "words"), DEAD_NODES.values(), ids=DEAD_NODES)
def test_a_dead_node_counts_from_its_last_heartbeat_until_its_pods_are_back(
    world, reader, smtp, node_back, pod_back, words
):
    database, web = Served(world, "pg", "worker-1", namespace="db"), Served(world, "web", "worker-1", "worker-2")
    run_to(world, 10)
    start = world.dead["worker-1"] = 7

    def due(seconds):
        return seconds and world.seconds - 5 < start + seconds <= world.seconds

    while world.seconds < 450:
        if pod_back and due(50):
            mark(world, "worker-1", "Unknown", start + 50)
            database.unready(start + 50)
            web.unready(start + 50)
        if due(node_back):
            world.revive("worker-1")
            if pod_back:
                mark(world, "worker-1", "True", start + node_back)
        if due(pod_back):
            database.ready(start + pod_back)
            web.ready(start + pod_back)
        world.run(5)

    lost, incident = pod_back or node_back, IncidentRecord.objects.get()
    assert impacts(reader) == [{"pg": (lost, 0, 0), "web": (0, lost, 0)}]
    assert (incident.title.partition(":")[0], incident.rule) == ("worker-1", "node-down")
    assert (incident.ended_at - incident.began_at).total_seconds() == lost
    assert reviewed(reader, "Nodes by time down") == {"worker-1": node_back}
    assert reviewed(reader, "Nodes by time down", namespace="db") == {"worker-1": node_back}
    assert reviewed(reader, "Nodes by time down", namespace="other") == {}
    assert f"db/pg was down for {words}." in report(reader, incident)
    if lost > 100:
        team = browser_of(person("bo", namespaces=["db"]))
        assert f"down for {words}" in text_of(team, f"/incidents/{incident.pk}/", "impact")
        assert "shop" not in report(team, incident)
        assert [
            each["since"] for each in team.get("/api/v1/findings/?state=all&kind=StatefulSet").json()["results"]
        ] == [ago(-start)]
    # The shortest clear before anyone is told.
    if node_back > 60:
        assert "Severity: critical" in report(reader, incident)
        assert smtp.subjects[-1].startswith("Resolved: prod: worker-1")
        assert f"db/pg was down for {words}." in alerting.text_of(smtp.messages[-1])


def test_a_team_cannot_ask_which_other_namespaces_a_node_ran(world, reader):
    Served(world, "pg", "worker-1", namespace="db")
    run_to(world, 10)
    world.kill("worker-1")
    run_to(world, 70)

    def listed(client, **query):
        return [each["name"] for each in client.get("/api/v1/downtime/", query).json()["results"]]

    team = browser_of(person("bo", namespaces=["shop"]))
    assert sorted(listed(reader, namespace="db")) == ["pg", "worker-1"]
    assert (listed(team), listed(team, namespace="db")) == (["worker-1"], [])


def test_a_loss_is_in_one_incident_and_a_neighbour_of_the_fault_in_none(world, reader):
    crashing, neighbour = Served(world, "web", "worker-2", "worker-2"), Served(world, "pg", "worker-1")
    stranded = Served(world, "api", "worker-1", "worker-3")
    run_to(world, 20)
    crashing.crash(at=20)
    stranded.crash(at=20, number=1)
    run_to(world, 100)
    world.dead["worker-1"] = 100
    run_to(world, 205)

    found = impacts(reader)

    assert sorted(found, key=str) == [
        {"api": (0, 80, 0)},
        {"api": (100, 0, 0), "pg": (100, 0, 0)},
        {"web": (0, 180, 0)},
    ]
    assert reviewed(reader) == {"shop/api": 100, f"shop/{neighbour.name}": 100}


def test_time_when_nobody_looked_is_unknown_and_a_recovery_in_it_keeps_its_own_time(world, reader, smtp):
    web = Served(world, "web", "worker-1")
    run_to(world, 20)
    web.crash(at=20)
    run_to(world, 125)
    world.seconds = 600
    world.restart()
    web.ready(at=300)
    run_to(world, 750)

    incident = IncidentRecord.objects.get()
    assert impacts(reader) == [{"web": (100, 0, 180)}]
    assert reviewed(reader) == {"shop/web": 100}
    assert incident.ended_at == NOW + timedelta(seconds=300)
    page = text_of(reader, f"/incidents/{incident.pk}/")
    for text in (page, report(reader, incident), " ".join(alerting.text_of(smtp.messages[-1]).split())):
        assert "down for 100 s, and perhaps for 3 min more while kubevitals was not looking" in text
        assert "was not looking from 2030-01-01 12:02:00 UTC to 2030-01-01 12:10:00 UTC" in text


def test_an_outage_that_is_older_than_the_first_poll_is_known_only_from_then_on(world, reader):
    Served(world, "web", "worker-1").crash(at=-200)
    run_to(world, 95)

    assert impacts(reader) == [{"web": (90, 0, 200)}]


def test_while_pods_cannot_be_read_an_outage_is_unknown(world, reader):
    web = Served(world, "web", "worker-1")
    run_to(world, 20)
    web.crash(at=20)
    run_to(world, 60)
    for world.seconds in (60, 70, 80):
        world.poll(missing={"Pod": "forbidden"})
    world.seconds = 90
    run_to(world, 125)

    assert impacts(reader) == [{"web": (60, 0, 40)}]


def test_starting_growing_and_shrinking_are_no_downtime(world, reader):
    web = Served(world, "web", "worker-1")
    run_to(world, 20)
    web.nodes, web.wanted = ["worker-1", "worker-2"], 2
    web.starting(at=20, number=1)
    run_to(world, 60)
    web.ready(at=55, number=1)
    run_to(world, 80)
    web.wanted = 0
    world.remove("web-0", "web-1")
    web.count()
    run_to(world, 120)

    assert not DowntimeSpell.objects.exists()


def test_a_daemon_is_not_missed_on_a_dead_node(world, reader):
    Served(world, "agent", "worker-1", "worker-2", kind="DaemonSet")
    run_to(world, 20)
    world.kill("worker-1")
    run_to(world, 90)

    assert impacts(reader) == [{}]


def test_fleet_puts_the_greater_impact_first_and_gives_what_the_incidents_page_does(world, reader):
    wide, narrow = Served(world, "a-wide", *["worker-1"] * 4), Served(world, "narrow", "worker-2", "worker-2")
    run_to(world, 20)
    wide.crash(at=10)
    for number in (0, 1):
        narrow.crash(at=20, number=number)
    run_to(world, 70)

    rows = re.findall(r"(shop/[\w-]+) \((\d of \d)\)", text_of(reader, "/", "incidents"))
    pages = [link for link in links_in(html_of(reader, "/")) if link.startswith("/incidents/")]

    assert rows == [("shop/narrow", "0 of 2"), ("shop/a-wide", "3 of 4")]
    assert [re.search(r": (\d of \d)", text_of(reader, page, "impact"))[1] for page in pages] == ["0 of 2", "3 of 4"]


def test_an_open_incident_whose_root_is_back_has_one_title_and_only_steps_that_still_apply(world, reader):
    world.leave_a_straggler()
    incident = IncidentRecord.objects.get(ended_at=None)
    page = f"/incidents/{incident.pk}/"

    titles = [re.search(r"<h1>(.*?)</h1>", html_of(reader, page))[1]]
    titles += [re.search(r'class="headline">.*?<a [^>]*>(.*?)</a>', html_of(reader, at))[1] for at in ("/", "/alerts/")]

    assert len(set(titles)) == 1
    assert titles[0].startswith("shop/web-1")
    assert "This cause has passed. At its worst: " in text_of(reader, page, "evidence")
    for steps in (text_of(reader, page, "remedy"), report(reader, incident).partition("## What to do")[2]):
        assert "web-1" in steps
        assert "out-of-service" not in steps


def test_an_ended_incidents_links_open_its_own_time_and_not_a_later_fault(world, reader):
    web = Served(world, "web", "worker-1")
    for start in (20, 600):
        run_to(world, start)
        web.crash(at=start)
        run_to(world, start + 100)
        if start == 20:
            web.ready(at=120)
    first = IncidentRecord.objects.exclude(ended_at=None).get()
    body = html_of(reader, f"/incidents/{first.pk}/").partition('id="story"')[2].partition("</main>")[0]

    links = [link for link in links_in(body) if re.match(r"/(findings|pods|workloads)/", link)]

    assert {link.split("/")[1] for link in links} == {"findings", "pods", "workloads"}
    for link in links:
        assert ago(-20) <= unescape(link).partition("?at=")[2][:19] + "Z" <= ago(-120), link
        assert reader.get(link).status_code == 200, link


def test_a_timeline_folds_its_deliveries(world, reader):
    world.configure(routes=[{"name": name, "to": f"{name}@example.com"} for name in ("a", "b", "c")])
    web = Served(world, "web", "worker-1")
    run_to(world, 20)
    web.crash(at=20)
    run_to(world, 120)
    web.ready(at=120)
    run_to(world, 300)
    incident = IncidentRecord.objects.get()

    rows = [line.split(" | ")[2] for line in report(reader, incident).splitlines() if "| message |" in line]
    sent = [e for e in reader.get(f"/api/v1/incidents/{incident.pk}/").json()["timeline"] if e["kind"] == "message"]

    assert len(sent) >= 8
    assert [rows[0][:7], *rows[1:]] == ["Sent to", f"{len(sent) - 1} more messages were sent |"]


def _on(day_time):
    return datetime.fromisoformat(f"2026-12-25T{day_time}").replace(tzinfo=UTC)


# From each recording's account and its pods' own times.
RECORDED = {
    "node-loss": {
        "worker-1": ("05:36:38", "05:44:28"),
        "pg": ("05:36:38", "05:45:10"),
        "catalog": ("05:36:38", "05:45:09"),
        "checkout": ("05:36:38", "05:45:09"),
    },
    "graceful-shutdown": {
        "worker-1": ("05:46:36", "05:48:30"),
        "checkout": ("05:46:42", "05:48:51"),
        # No capture shows its exit, some seconds before this.
        "pg": ("05:46:55", "05:48:51"),
    },
    "healthy": {},
}


@pytest.mark.parametrize("recording", RECORDED)
def test_a_recordings_outages_are_those_of_its_account(db, recording):
    replay_scenario(recording, timedelta(), _on("23:59:59"))

    spells = DowntimeSpell.objects.filter(available=0).order_by("start")
    found = {each.name: [one for one in spells if one.name == each.name] for each in spells}

    seen = {name: (f"{all[0].started_at:%T}", f"{all[-1].ended_at:%T}") for name, all in found.items()}
    assert seen == RECORDED[recording]


def test_in_the_demo_each_incident_has_what_it_broke_and_no_more(db, settings):
    settings.DEMO = True
    replay_demo(timezone.now(), ["shared-causes", "changes", "graceful-shutdown", "dependencies"])
    reader = browser_of(person("ada"))
    listed = reader.get("/api/v1/incidents/", {"page_size": 200}).json()["results"]
    details = [reader.get(f"/api/v1/incidents/{each['id']}/").json() for each in listed]

    broke = {each["title"]: {f"{loss['namespace']}/{loss['name']}" for loss in each["impact"]} for each in details}

    assert broke["worker-2: no free pod IP address"] == {"web/front", "geo/tiles", "mail/relay"}
    assert broke["pods.guard.example: webhook calls failing"] == {"docs/wiki", "docs/index", "ci/runner"}
    assert broke["pay/card-keys: Secret missing"] == {"pay/capture", "pay/refunds"}
    assert broke["worker-1: graceful node shutdown"] == {"shop/checkout", "db/pg"}
    # Its old pods still serve.
    assert broke["pay/ledger: failing rollout (crash loop)"] == set()
    for number in (1, 2):
        for row in reader.get("/", {"page": number}).context["page"]:
            assert {lack.workload.key for lack in row[0].lacks} <= broke[row[0].root.title]
