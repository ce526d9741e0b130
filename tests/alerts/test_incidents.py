"""What is mailed, when and to whom, through real rules and a real SMTP server."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from alerts.acknowledgements import acknowledge, withdraw_acknowledgement
from alerts.deciding.matching import Matchers
from alerts.models import IncidentRecord, MemberRecord, Message, Silence
from alerts.retention import delete_expired
from alerts.silences import draft_silence, end_silence, preview, start_silence
from store.accounts.viewer import Viewer
from store.config import Config
from store.models import Cluster, Role
from tests.support.alerting import ONCALL, failing_pod, text_of
from tests.support.builders import condition, manifest, node, owned_by, pod

OPERATOR = Viewer("ana", Role.OPERATOR)
TEAM, PAGER = "shop@example.com", "pager@example.com"
HOUR = 3600


@pytest.fixture(autouse=True)
def nodes(world):
    world.add_nodes(2)


def recipients(smtp):
    return [message["To"] for message in smtp.messages]


def silence(world, duration, **matchers):
    started = draft_silence(OPERATOR, Matchers(**matchers), world.clock(), duration=duration, reason="work")
    start_silence(started)
    return started


def shut_down(name):
    return node(name, status={"conditions": [condition("Ready", "False", 0, message="node is shutting down")]})


def test_an_alarm_waits_30_seconds(world, smtp):
    world.put(failing_pod("web-1"))

    world.run(30)
    assert smtp.messages == []
    world.run(2)
    assert len(smtp.messages) == 1


def test_an_alarm_that_clears_in_the_wait_is_shown_as_such(world, smtp):
    world.put(failing_pod("web-1"))
    world.run(30)
    world.mend("web-1")
    world.run(90)

    assert smtp.messages == []
    assert IncidentRecord.objects.exclude(ended_at=None).get().standing == "cleared"


def test_advice_that_becomes_an_alarm_waits_from_then(world, smtp):
    unready = {"conditions": [condition("PodScheduled", "False", 0, reason="Unschedulable")], "containerStatuses": []}
    created = {"creationTimestamp": condition("", since=0)["lastTransitionTime"]}
    world.put(pod("web-1", node="", metadata=created, status=unready | {"phase": "Pending"}))

    world.run(335)
    assert smtp.messages == []
    world.run(10)
    assert len(smtp.messages) == 1


def test_alarms_due_together_share_a_mail_and_replicas_an_incident(world, smtp):
    world.put(*(failing_pod(f"db-{number}", owner=("StatefulSet", "db")) for number in range(3)), failing_pod("web"))
    for job in ("report-1", "report-2"):
        world.put(manifest("Job", job, "shop", metadata=owned_by("CronJob", "report")))
        world.put(world.evicted_pod(f"{job}-x", metadata=owned_by("Job", job)))

    world.run(40)

    assert "3 incidents" in smtp.subjects[0]
    counts = dict(IncidentRecord.objects.values_list("key", "alarm_count"))
    assert counts == {"StatefulSet/shop/db": 3, "CronJob/shop/report": 2, "Pod/shop/web": 1}
    assert len(smtp.messages) == 1


def test_a_flapping_alarm_stays_one_incident(world, smtp):
    for _ in range(4):
        world.put(failing_pod("web-1"))
        world.run(40)
        world.mend("web-1")
        world.run(50)
    assert len(smtp.messages) == 1

    world.run(20)
    assert smtp.subjects[1].startswith("Resolved")
    assert IncidentRecord.objects.count() == 1


def test_a_team_hears_only_of_its_own_pods_and_why_they_are_stuck(world, smtp):
    world.configure(routes=[{"name": "shop", "match": {"namespace": "shop"}, "to": [TEAM, ONCALL]}])
    world.kill("worker-1")
    world.run(90)
    assert recipients(smtp) == [ONCALL]

    world.put(world.stuck_pod("web-1"), world.stuck_pod("ledger-1", namespace="bank"))
    world.run(40)

    assert recipients(smtp) == [ONCALL, TEAM]
    assert "shop/web-1" in smtp.subjects[1]
    assert "Caused by: Node worker-1" in text_of(smtp.messages[1])
    assert "ledger-1" not in text_of(smtp.messages[1])


def test_a_rise_goes_at_once_to_a_new_route_and_after_five_minutes_to_the_old(world, smtp):
    world.configure(routes=[{"name": "pager", "match": {"severity": "critical"}, "to": PAGER}])
    world.put(shut_down("worker-1"))
    world.run(60)
    assert recipients(smtp) == [ONCALL]

    cloud_taint = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}
    world.put(shut_down("worker-1") | {"spec": {"taints": [cloud_taint]}})
    world.dead["worker-1"] = 0
    world.run(2)
    assert recipients(smtp) == [ONCALL, PAGER]
    world.run(265)
    assert len(smtp.messages) == 2
    world.run(5)

    first, _, follow_up = smtp.messages
    assert follow_up["Subject"].startswith("[CRITICAL] prod: Worse: worker-1: node powered off")
    assert follow_up["In-Reply-To"] == first["Message-ID"]


def test_a_node_that_returns_with_its_out_of_service_taint_is_news(world, smtp):
    world.kill("worker-1")
    world.run(90)
    world.put(node("worker-1", spec={"taints": [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]}))
    world.put(pod("db-0", metadata=owned_by("StatefulSet", "db")))
    world.run(60)
    assert len(smtp.messages) == 1

    world.revive("worker-1")
    world.run(50)

    assert "shutdown-taint, cause node-alive" in text_of(smtp.messages[1])


def test_a_critical_incident_is_repeated_every_four_hours_unless_acknowledged(world, smtp):
    world.kill("worker-1")
    world.run(90)
    world.skip(4 * HOUR - 60)
    assert len(smtp.messages) == 1
    world.run(60)
    assert "Still open" in smtp.subjects[1]

    incident = IncidentRecord.objects.get()
    acknowledge(incident, OPERATOR, world.clock())
    world.skip(5 * HOUR)
    assert len(smtp.messages) == 2

    withdraw_acknowledgement(incident, OPERATOR)
    world.cycle()
    assert len(smtp.messages) == 3


def test_a_warning_is_not_repeated(world, smtp):
    world.put(failing_pod("web-1"))
    world.run(40)
    world.skip(9 * HOUR)

    assert len(smtp.messages) == 1


def test_a_run_of_evictions_is_mailed_once_even_if_the_pods_go_and_never_resolved(world, smtp):
    for number in range(3):
        world.put(world.evicted_pod(f"db-{number}", metadata=owned_by("StatefulSet", "db")))
        world.run(10)
        world.remove(f"db-{number}")
        world.run(90)
    for _ in range(4):
        world.skip(1800)

    assert ["evicted" in subject for subject in smtp.subjects] == [True]
    assert not MemberRecord.objects.exists()


def test_a_later_eviction_of_the_same_name_is_mailed_too(world, smtp):
    for uid in ("first", "second"):
        world.put(world.evicted_pod("db-0", metadata={"uid": uid}))
        world.run(40)
        world.remove("db-0")
        world.skip(600)

    assert len(smtp.messages) == 2


def test_evictions_do_not_hold_their_nodes_incident_open(world, smtp):
    pressed = [condition("Ready"), condition("MemoryPressure", since=0)]
    world.put(node("worker-1", status={"conditions": pressed}), world.evicted_pod("web-1"))
    world.run(60)
    world.put(node("worker-1"))
    world.run(200)

    assert [subject.split(" prod")[0] for subject in smtp.subjects] == ["[WARNING]", "Resolved:"]


def test_losing_sight_resolves_nothing(world, smtp):
    world.put(failing_pod("web-1"))
    world.run(40)
    world.mend("web-1")
    world.run(10)

    world.is_polled = False
    world.run(300)
    assert len(smtp.messages) == 2
    assert "not polled" in smtp.subjects[1]

    world.is_polled = True
    world.run(80)
    assert [subject.startswith("Resolved") for subject in smtp.subjects[2:]] == [True, True]


def test_clusters_that_go_blind_together_share_a_mail(world, smtp):
    for number in range(10):
        Cluster.objects.create(name=f"edge-{number}", watched_since=world.clock() + timedelta(seconds=number))

    world.run(130)

    assert ["10 incidents" in subject for subject in smtp.subjects] == [True]


def test_a_removed_clusters_incidents_end_silently(world, smtp):
    world.put(failing_pod("web-1"))
    world.run(40)

    Cluster.objects.update(removed_at=world.clock())
    world.is_polled = False
    world.run(200)

    assert len(smtp.messages) == 1
    assert IncidentRecord.objects.exclude(ended_at=None).get().standing == "cluster-removed"


@pytest.mark.parametrize("demo_mode", [pytest.param(True, id="demo-mode"), pytest.param(False, id="demo-cluster")])
def test_the_demo_is_never_mailed(world, smtp, settings, demo_mode):
    world.put(failing_pod("web-1"))
    world.poll()
    settings.DEMO, world.is_polled = demo_mode, False
    Cluster.objects.update(demo=not demo_mode)

    world.run(200)

    assert (smtp.messages, IncidentRecord.objects.count()) == ([], 0)


@pytest.mark.parametrize("jump", [pytest.param(-HOUR, id="back"), pytest.param(HOUR, id="forward")])
def test_timers_survive_our_clock_jumping(world, smtp, jump):
    world.put(failing_pod("web-1"))
    world.run(15)
    world.clock_error += jump
    world.run(45)
    assert len(smtp.messages) == 1

    world.mend("web-1")
    world.run(15)
    world.clock_error += jump
    world.run(75)
    assert [subject.split(" prod")[0] for subject in smtp.subjects] == ["[WARNING]", "Resolved:"]


@pytest.mark.parametrize("by_hand", [pytest.param(True, id="ended-by-hand"), pytest.param(False, id="run-out")])
def test_what_is_still_open_when_a_silence_ends_is_mailed(world, smtp, by_hand):
    world.poll()
    started = silence(world, "1h" if by_hand else "100s", namespace="shop")
    world.put(failing_pod("stays"), failing_pod("goes"), world.evicted_pod("evicted"))
    world.run(50)
    world.mend("goes")
    world.run(50)
    assert smtp.messages == []
    assert set(IncidentRecord.objects.values_list("standing", flat=True)) == {"silenced"}

    if by_hand:
        end_silence(started, OPERATOR, world.clock())
    world.cycle()

    (subject,) = smtp.subjects
    assert subject.startswith("[WARNING] prod: ")
    assert "stays" in subject
    assert "incidents" not in subject


def test_silencing_a_mass_loss_covers_what_it_causes_as_its_preview_says(world, smtp):
    world.kill(*world.add_nodes(4))
    world.put(world.stuck_pod("web-1"))
    world.seconds = 50
    world.poll()
    silence(world, "1h", rule="mass-heartbeat-loss")

    world.run(60)

    assert smtp.messages == []
    assert (
        preview(OPERATOR, Matchers(rule="mass-heartbeat-loss")).count == IncidentRecord.objects.get().alarm_count == 6
    )


def test_mail_over_the_hourly_cap_becomes_one_summary(world, smtp):
    world.configure(hourly_cap=2)
    for number in range(5):
        world.put(failing_pod(f"web-{number}"))
        world.run(50)
    assert len(smtp.messages) == 2
    assert "reaches your cap of 2" in text_of(smtp.messages[1])

    world.skip(HOUR)

    assert smtp.subjects[2].startswith("Summary of 3 alerts")
    assert all(f"web-{number}" in text_of(smtp.messages[2]) for number in (2, 3, 4))
    assert len(smtp.messages) == 3


def test_warnings_that_fill_the_cap_do_not_hold_back_a_dead_node(world, smtp):
    world.configure(hourly_cap=1)
    world.add_nodes(6)
    for number in range(2):
        world.put(failing_pod(f"web-{number}"))
        world.run(50)

    for name in ("worker-2", "worker-3"):
        world.kill(name)
        world.run(90)

    _, dead = smtp.messages
    assert dead["Subject"].startswith("[CRITICAL] prod: worker-2: no heartbeat")
    assert "cap of 1 an hour for critical messages" in text_of(dead)
    assert Message.objects.filter(state="held").count() == 2


def test_a_recovery_does_not_overtake_its_held_alarm(world, smtp):
    world.configure(hourly_cap=1)
    for name in world.add_nodes(6)[:2]:
        world.kill(name)
        world.run(90)
    world.revive("worker-2")
    world.run(80)
    assert len(smtp.messages) == 1

    world.skip(HOUR)

    assert "Resolved: prod: worker-2: no heartbeat" in text_of(smtp.messages[1])


def test_a_lasting_overflow_is_one_summary_an_hour(world, smtp):
    world.configure(hourly_cap=3)
    for number in range(23):
        world.put(failing_pod(f"web-{number}"))
        world.run(40)
        world.skip(260)

    assert [subject.startswith("Summary") for subject in smtp.subjects] == [False] * 3 + [True] + [False] * 3


def test_the_digest_carries_the_advice_once_a_day(world, smtp):
    world.configure(digest_hour=13, routes=[{"name": "platform", "to": TEAM, "digest": True}])
    world.add_nodes(2, status={"nodeInfo": {"containerRuntimeVersion": "docker://20.10.7"}})
    counts = []
    for hours in (0.5, 1, 1, 23):
        world.skip(hours * HOUR)
        counts.append(len(smtp.messages))

    assert counts == [0, 1, 1, 2]
    assert recipients(smtp) == [TEAM, TEAM]
    assert "Docker Engine runtime, and 1 more like it" in text_of(smtp.messages[0])
    assert "/findings/?cluster=prod&rule=node-outdated&cause=docker-runtime" in text_of(smtp.messages[0])


def test_an_idle_cycle_writes_nothing_and_reads_no_finding(world):
    world.put(*(failing_pod(f"web-{number}") for number in range(20)))
    world.run(50)
    world.cycle()
    world.poll()

    with CaptureQueriesContext(connection) as queries:
        world.cycle()

    # On PostgreSQL, a union begins with a bracket.
    statements = [query["sql"].lstrip("(") for query in queries if "SAVEPOINT" not in query["sql"]]
    assert len(statements) <= 12
    assert all(statement.startswith("SELECT") and "memberrecord" not in statement for statement in statements)


def test_retention_keeps_what_is_open_or_unsent(world, smtp):
    world.put(failing_pod("stays"), failing_pod("goes"))
    world.run(40)
    silence(world, "1h", namespace="bank")
    world.mend("goes")
    smtp.stop()
    world.run(80)

    delete_expired(Config(), world.clock() + timedelta(days=89))
    assert [table.objects.count() for table in (IncidentRecord, Message, Silence)] == [2, 2, 1]
    delete_expired(Config(), world.clock() + timedelta(days=91))
    assert IncidentRecord.objects.get().key == "Pod/shop/stays"
    assert Message.objects.get().state == "pending"
    assert not Silence.objects.exists()
