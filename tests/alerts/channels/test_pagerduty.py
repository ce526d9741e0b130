"""Who is paged, and which alerts are open, in a mock that keeps PagerDuty's state."""

import json
from datetime import timedelta

import pytest

from alerts.acknowledgements import acknowledge
from alerts.models import IncidentRecord, Message
from alerts.retention import delete_expired
from store.config import Config
from store.models import Cluster, FindingVersion
from tests.accounts.people import audited, browser_of, person
from tests.support.builders import condition, manifest, owned_by, pod
from tests.support.fleet import EVERYONE
from tests.support.pagers import (
    PAST_EVENTS,
    let_hours_pass,
    lost_in_a_restore,
    migrate_keys,
    recover,
    turn_critical,
    warn,
)
from tests.support.services import break_node, mend_node


@pytest.fixture(autouse=True)
def route(service):
    service.use("pagerduty")


def acknowledge_in_pagerduty(service):
    service.alerts = dict.fromkeys(service.alerts, "acknowledged")


@pytest.mark.parametrize("where", ["here", "there"])
def test_an_acknowledged_warning_that_turns_critical_pages(world, service, where):
    warn(world)
    if where == "here":
        acknowledge(IncidentRecord.objects.get(), EVERYONE, world.clock())
    else:
        acknowledge_in_pagerduty(service)

    turn_critical(world)
    world.skip(4 * 3600 + 10)

    assert service.pages == ["warning", "critical"]
    assert list(service.alerts.values()) == ["acknowledged", "triggered"]
    recover(world)
    assert service.alerts == {}


def test_a_dead_node_pages_although_its_symptom_was_acknowledged(world, service):
    world.add_nodes(2)
    world.put(world.stuck_pod("web-1"))
    world.run(40)
    acknowledge_in_pagerduty(service)

    world.kill("worker-1")
    world.run(90)
    assert service.pages == ["warning", "critical"]

    world.revive("worker-1")
    world.remove("web-1")
    world.run(80)
    assert service.alerts == {}


@pytest.mark.parametrize("happen", PAST_EVENTS.values(), ids=PAST_EVENTS)
def test_time_alone_resolves_nothing(world, service, happen):
    happen(world)

    let_hours_pass(world)

    assert service.actions == ["trigger"]
    assert IncidentRecord.objects.get().is_left_open


@pytest.mark.parametrize("is_replaced", [True, False])
def test_an_eviction_is_resolved_once_its_workload_is_seen_well(world, service, is_replaced):
    owner = {"metadata": owned_by("Cluster", "pg")}
    world.put(world.evicted_pod("pg-1", **owner), *[pod("pg-2", **owner)] * is_replaced)

    let_hours_pass(world)

    assert service.pages == ["warning"]
    assert bool(service.alerts) == IncidentRecord.objects.get().is_left_open == (not is_replaced)


@pytest.mark.parametrize("gap", [0, 10, 5000])
@pytest.mark.parametrize(("outcomes", "is_open"), [([], True), (["Complete"], False), (["Failed"], True)])
def test_a_deleted_job_is_resolved_once_another_of_its_name_completes(world, service, gap, outcomes, is_open):
    def run_it(uid, *outcomes):
        ended = [condition(outcome, since=-world.seconds) for outcome in outcomes]
        world.put(manifest("Job", "backup", "shop", metadata={"uid": uid}, status={"conditions": ended}))
        world.run(10)

    run_it("yesterday's", "Complete")
    PAST_EVENTS["failed Job"](world)
    world.run(40)
    (key,) = service.alerts
    world.remove("backup")
    if gap:
        world.skip(gap)

    run_it("again")
    run_it("again", *outcomes)
    world.remove("backup")
    let_hours_pass(world)

    assert (key in service.alerts) == is_open


CHOSEN = ("deleted", "scaled-to-zero", "suspended", "turned-off", "ignored", "reconfigured", "out-of-scope", "bypassed")


@pytest.mark.parametrize(
    ("ending", "is_open"), [*((each, False) for each in CHOSEN), ("cluster-replaced", True), ("unconfirmed", True)]
)
def test_without_a_recovery_only_someones_choice_resolves(world, service, ending, is_open):
    warn(world)
    world.remove("web-1")
    world.run(10)
    FindingVersion.objects.exclude(resolved_at=None).update(ending=ending)

    world.is_polled = False
    polled_at = world.clock() + timedelta(minutes=11)
    Cluster.objects.update(polled_at=polled_at, seen_at=polled_at)
    world.seconds += 60
    world.cycle()

    assert (IncidentRecord.objects.get(rule="container-failing").ending, "resolve" not in service.actions) == (
        ending,
        is_open,
    )


@pytest.mark.parametrize("address", ["/alerts/{}/close/", "/api/v1/incidents/{}/close/"])
def test_someone_can_close_what_was_left_open(world, service, address):
    PAST_EVENTS["failed Job"](world)
    let_hours_pass(world)
    ana, incident = browser_of(person("ana", "operator")), IncidentRecord.objects.get()
    assert "Close it there" in ana.get(f"/incidents/{incident.pk}/").text

    for _ in range(2):
        ana.post(address.format(incident.pk))
    world.cycle()

    assert (service.actions[:2], service.alerts) == (["trigger", "resolve"], {})
    assert (len(audited("incident.close")), ana.get(f"/api/v1/incidents/{incident.pk}/").json()["is_left_open"]) == (
        1,
        False,
    )


@pytest.mark.parametrize("earlier", ["eviction", "dead node, deleted after its page"])
def test_an_alert_that_was_left_open_does_not_swallow_the_next(world, service, earlier):
    for _ in range(2):
        world.dead.clear()
        PAST_EVENTS[earlier](world)
        let_hours_pass(world)
        acknowledge_in_pagerduty(service)

    assert len(service.pages) == 2


def test_an_end_that_is_late_neither_swallows_nor_ends_the_next_outage(world, service):
    break_node(world)
    acknowledge_in_pagerduty(service)
    service.refusals = [400] * 100
    mend_node(world)
    service.refusals = []

    break_node(world)
    world.skip(130)

    assert (service.pages, list(service.alerts.values())) == (["critical"] * 2, ["triggered"])


def test_a_trigger_that_its_end_has_overtaken_is_never_sent(world, service):
    service.refusals = [400] * 100
    break_node(world)
    mend_node(world)
    service.refusals = []
    world.skip(130)

    refused = Message.objects.get(recipient="pagerduty:team", kind="alarm")
    answer = browser_of(person("ana", "operator")).post(f"/api/v1/mail/{refused.pk}/retry/")
    world.skip(130)

    assert (service.pages, "has taken its place" in answer.text) == ([], True)


@pytest.mark.parametrize("backed_up", ["before it began", "while it was a warning"])
def test_a_restore_pages_nobody_again_and_leaves_nothing_open(world, service, backed_up):
    world.run(10) if backed_up == "before it began" else warn(world)
    with lost_in_a_restore(world):
        warn(world)
        turn_critical(world)

    world.run(60)
    assert service.pages == ["warning", "critical"]
    recover(world)
    assert service.alerts == {}


@pytest.mark.parametrize("event", ["failed Job", "eviction"])
def test_a_restore_does_not_page_a_past_event_again(world, service, event):
    world.run(10)
    with lost_in_a_restore(world):
        PAST_EVENTS[event](world)
        world.run(40)

    world.run(40)

    assert (service.actions, len(service.pages)) == (["trigger"] * 2, 1)


def as_an_earlier_release_sent_it(service):
    """It stored no key, and used the incident's id at any severity."""
    key = f"kubevitals-{IncidentRecord.objects.get().pk}"
    for message in Message.objects.filter(recipient="pagerduty:team"):
        message.text = json.dumps([event | {"dedup_key": key} for event in json.loads(message.text)])
        message.alert_key = ""
        message.save()
    service.alerts, service.pages = {key: "acknowledged"}, []


@pytest.mark.parametrize("its_message", ["migrated", "written after the migration", "expired"])
def test_an_alert_of_an_earlier_release_is_not_paged_again_and_is_resolved(world, service, its_message):
    break_node(world)
    as_an_earlier_release_sent_it(service)
    if its_message == "migrated":
        migrate_keys()
    elif its_message == "expired":
        Message.objects.all().delete()

    world.skip(4 * 3600 + 10)
    mend_node(world)

    assert (service.actions[:3], service.pages, service.alerts) == (["trigger", "trigger", "resolve"], [], {})


def test_a_warning_of_an_earlier_release_pages_when_it_turns_critical(world, service):
    warn(world)
    as_an_earlier_release_sent_it(service)
    migrate_keys()

    turn_critical(world)
    recover(world)

    assert (service.pages, service.alerts) == (["critical"], {})


def test_an_end_that_an_earlier_release_gave_up_on_is_sent(world, service):
    break_node(world)
    service.refusals = [400] * 100
    mend_node(world)
    as_an_earlier_release_sent_it(service)
    migrate_keys()

    service.refusals = []
    world.skip(130)

    assert service.alerts == {}


def test_an_alert_that_is_older_than_the_retention_is_still_resolved(world, service):
    break_node(world)

    delete_expired(Config(), world.clock() + timedelta(days=91))
    mend_node(world)

    assert service.alerts == {}
