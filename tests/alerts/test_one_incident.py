"""`check`, the front page, REST, silences and mail agree on what an incident is."""

import json
import re
from collections import defaultdict
from datetime import timedelta

import pytest
from django.utils import timezone

from alerts.acknowledgements import acknowledge
from alerts.cycle import run_cycle
from alerts.deciding.matching import Matchers
from alerts.models import IncidentRecord
from alerts.silences import draft_silence, preview, start_silence
from kubevitals.cli import dispatch
from store.accounts.viewer import COMMAND_LINE
from store.models import FindingVersion
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import html_of, links_in, text_of
from tests.support.alerting import failing_pod
from tests.support.stored import store_poll
from workers.demo.recordings import read_recording, scenario_names
from workers.demo.replay import STOP_AT


@pytest.fixture
def operator(world):
    return browser_of(person("ada", "operator"))


def alarms_by_group(findings):
    groups = defaultdict(set)
    for finding in findings:
        if finding["severity"] != "info":
            groups[finding["group"]].add((finding["rule"], finding["namespace"], finding["name"]))
    return groups


def as_sets(groups):
    return {frozenset(group) for group in groups}


def rows_of(operator):
    return [incident for incident, _ in operator.get("/").context["page"]]


@pytest.mark.parametrize("scenario", scenario_names())
def test_all_views_agree_on_a_recording(scenario, world, smtp, operator, tmp_path, capsys):
    captures = read_recording(scenario)
    at = max(moment for moment in captures if moment <= STOP_AT.get(scenario, moment))
    items = [
        item for item in captures[at] if item["metadata"].get("namespace") != "kube-system" or item["kind"] != "Lease"
    ]
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
    dispatch(["check", str(tmp_path / "dump.json"), "--at", at.isoformat(), "-o", "json"])
    in_check = as_sets(alarms_by_group(json.loads(capsys.readouterr().out)["findings"]).values())
    world.configure(wait=0)
    store_poll(*items, server_time=at)
    run_cycle()

    findings = operator.get("/api/v1/findings/", {"page_size": 500}).json()["results"]
    in_rest, by_id = alarms_by_group(findings), {finding["id"]: finding for finding in findings}
    incidents = operator.get("/api/v1/incidents/").json()["results"]
    members = {each["group"]: operator.get(f"/api/v1/incidents/{each['id']}/").json()["findings"] for each in incidents}
    counted = re.search(r"(\d+) incidents", "".join(smtp.subjects))

    assert bool(in_check) is (scenario not in ("filling", "healthy", "scale-down"))
    assert as_sets(in_rest.values()) == in_check
    assert sorted(row.root.group for row in rows_of(operator)) == sorted(in_rest)
    assert {group: alarms_by_group(map(by_id.get, ids))[group] for group, ids in members.items()} == in_rest
    assert (int(counted[1]) if counted else len(smtp.subjects)) == len(in_check)


def test_crashing_replicas_are_one_row_with_the_rest_folded_beneath(world, operator):
    world.put(*(failing_pod(f"db-{number}", owner=("StatefulSet", "db")) for number in range(30)), failing_pod("web"))
    world.poll()

    assert [(row.root.name, row.symptom_count) for row in rows_of(operator)] == [("db-0", 29), ("web", 0)]
    (see_all,) = [link for link in links_in(html_of(operator, "/")) if link.startswith("/findings/?group=")]
    assert len(operator.get(see_all).context["page"]) == 30


def test_silenced_and_acknowledged_incidents_are_marked_and_come_last(world, operator):
    world.put(*(failing_pod(f"{app}-{n}", owner=("StatefulSet", app)) for app in ("a", "b", "c") for n in range(2)))
    world.put(failing_pod("lone"))
    world.run(10)
    now = timezone.now()

    acknowledge(IncidentRecord.objects.get(key="StatefulSet/shop/a"), COMMAND_LINE, now)
    # All of b, and only half of c.
    for name in ("b", "c-0"):
        start_silence(draft_silence(COMMAND_LINE, Matchers(name=name), now, duration="1h", reason="Known"))

    rows = list(operator.get("/").context["page"])
    assert [(row.root.name, bool(mark)) for row, mark in rows[:2]] == [("c-0", False), ("lone", False)]
    assert {row.root.name: mark.is_silenced for row, mark in rows[2:]} == {"a-0": False, "b-0": True}
    text = text_of(operator, "/", "incidents")
    assert (text.count("silenced"), text.count("acknowledged by command line")) == (1, 1)


def test_an_incidents_silence_link_covers_it_and_nothing_else(world, smtp, operator):
    names = world.add_nodes(4)
    world.put(world.stuck_pod("pg-0", node=names[0]), failing_pod("web", node=names[1]))
    world.kill(names[0])
    world.skip(70)
    group = FindingVersion.objects.filter(name=names[0], rule="node-down").last().group
    (link,) = [link for link in links_in(html_of(operator, "/")) if link.endswith(f"prod&group={group}")]

    covered = operator.get(link).context["covered"]
    assert covered == preview(COMMAND_LINE, Matchers(node=names[0], rule="node-down"))
    start_silence(draft_silence(COMMAND_LINE, Matchers(group=group), world.clock(), duration="1h", reason="Known"))
    world.run(60)

    assert {finding.name for _, finding in covered.first} == {names[0], "pg-0"}
    assert ["shop/web" in subject and "incidents" not in subject for subject in smtp.subjects] == [True]


def test_an_ended_incident_keeps_all_its_members(world, operator):
    world.put(*(failing_pod(f"db-{number}", owner=("StatefulSet", "db")) for number in range(3)))
    world.run(60)
    # This one leaves long before the end.
    world.remove("db-0")
    world.run(120)
    world.remove("db-1", "db-2")
    world.run(120)

    incident = IncidentRecord.objects.get()
    answer = operator.get(f"/api/v1/incidents/{incident.pk}/").json()

    assert incident.ended_at - incident.opened_at == timedelta(minutes=3)
    assert set(answer["findings"]) == set(FindingVersion.objects.values_list("finding_id", flat=True))
    assert len(answer["findings"]) == 3
