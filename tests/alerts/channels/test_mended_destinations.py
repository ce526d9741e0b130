"""A destination that refused us, or never answered, hears what it missed once it works, and not over and over."""

import json

import pytest
from django.forms.models import model_to_dict
from django.utils import timezone

from alerts.channels import web
from alerts.channels.answers import reason_in
from alerts.messages.test_message import send_test
from alerts.models import Message
from tests.accounts.people import browser_of, person
from tests.support.alerting import failing_pod
from tests.support.pagers import PAST_EVENTS
from tests.support.services import KEY, break_node, mend_node

WRONG_KEY = "fedcba9876543210fedcba9876543210"
REASONS = {
    "pagerduty": "Invalid routing key ***",
    "slack": "invalid_auth",
    "apprise": "Bad Request",
    "webhook": "Unknown token in /***",
    "alertmanager": "Unknown token in /***",
}


def refuse_for_days(world):
    """For longer than `give_up_after`, and with enough tries to give up."""
    world.skip(4 * 86400)
    for _ in range(11):
        world.seconds += 130
        world.poll()
        world.cycle()


@pytest.mark.parametrize("channel", REASONS)
def test_a_wrong_key_is_explained_and_the_open_incident_sent_once_it_is_mended(
    world, service, monkeypatch, caplog, channel
):
    service.use(channel)
    monkeypatch.setenv("TEST_KEY", WRONG_KEY)
    world.put(failing_pod("web-1"))
    world.run(40)
    page = browser_of(person("ada", "admin")).get("/mail/").text
    assert REASONS[channel] in page
    assert WRONG_KEY not in page + caplog.text + str([model_to_dict(each) for each in Message.objects.all()])
    refuse_for_days(world)

    monkeypatch.setenv("TEST_KEY", KEY)
    world.skip(130)

    assert ["web-1" in json.dumps(body) for body in service.taken] == [True]


def test_a_mailbox_that_comes_to_exist_gets_the_latest_word_on_what_is_still_open(world, smtp):
    smtp.on_recipient = lambda _: "550 5.1.1 no such user"
    world.add_nodes(1)
    world.put(failing_pod("web-1", namespace="cart"))
    world.run(40)
    break_node(world)
    world.remove("web-1")
    world.skip(4 * 3600 + 10)
    world.skip(100)
    world.run(10)

    smtp.on_recipient = lambda _: None
    world.skip(130)
    world.skip(130)

    assert [subject[:37] for subject in smtp.subjects] == ["[CRITICAL] prod: Still open: worker-1"]


def test_a_refused_summary_is_sent_while_it_lists_an_open_incident(world, smtp):
    world.configure(hourly_cap=1)
    world.add_nodes(1)
    for name in ("web-1", "web-2"):
        world.put(failing_pod(name))
        world.run(50)
    smtp.on_recipient = lambda _: "550 5.1.1 no such user"
    world.skip(3600)

    smtp.on_recipient = lambda _: None
    world.skip(130)

    assert ["Summary" in subject for subject in smtp.subjects] == [False, True]


def test_a_pager_gets_a_past_event_and_an_end_that_it_refused(world, service, monkeypatch):
    service.use("pagerduty")
    break_node(world)
    monkeypatch.setenv("TEST_KEY", WRONG_KEY)
    PAST_EVENTS["failed Job"](world)
    mend_node(world)
    world.skip(600)

    monkeypatch.setenv("TEST_KEY", KEY)
    world.skip(130)

    assert (service.pages, len(service.alerts)) == (["critical", "warning"], 1)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(web, "ANSWER_SECONDS", 0.3)
    monkeypatch.setattr("alerts.channels.smtp.FINAL_REPLY_SECONDS", 0.3)


def let_an_hour_pass(world):
    for seconds in (130, 130, 900, 130, 2400):
        world.skip(seconds)


@pytest.mark.parametrize("channel", ["slack", "apprise", "webhook"])
def test_what_may_have_arrived_is_sent_three_times_and_once_more_when_the_service_works(
    world, service, impatient, channel
):
    service.channels["apprise"][0] += "?rto=0.3"
    service.use(channel)
    service.may_answer.clear()
    break_node(world)
    let_an_hour_pass(world)
    assert len(service.taken) == 3
    assert "may have arrived" in Message.objects.get(channel=channel).error

    service.may_answer.set()
    # A test message goes by the real clock, and must come after the last try.
    Message.objects.update(attempted_at=timezone.now())
    send_test("ana", [f"{channel}:team"])
    let_an_hour_pass(world)

    assert ["worker-1" in json.dumps(body) for body in service.taken[3:]] == [False, True]


def test_a_service_that_answered_too_late_for_hours_gets_the_alarm_once_it_works(world, service):
    service.use("webhook")
    service.hangs_up_after = 20
    world.put(failing_pod("web-1"))
    world.run(40)
    for _ in range(12):
        world.skip(900)
    assert len(service.taken) == 4

    service.hangs_up_after = None
    world.skip(4 * 3600)

    assert Message.objects.get(channel="webhook").state == "sent"


@pytest.mark.parametrize("channel", ["slack", "apprise", "webhook"])
def test_a_service_that_hung_up_at_once_gets_the_alarm_as_soon_as_it_works(world, service, channel):
    service.use(channel)
    service.hangs_up_after = 0
    break_node(world)
    for _ in range(10):
        world.skip(130)

    service.hangs_up_after = None
    world.skip(130)

    assert Message.objects.get(channel=channel).state == "sent"


def test_a_service_that_always_hangs_up_is_spared_after_an_hour(world, service):
    service.use("webhook")
    service.hangs_up_after = 0
    break_node(world)
    for _ in range(35):
        world.skip(130)
    service.taken.clear()

    for _ in range(10):
        world.skip(130)

    assert len(service.taken) == 1


def test_a_pager_drops_repeats_so_it_is_tried_until_it_answers(world, service, impatient):
    service.use("pagerduty")
    service.may_answer.clear()
    break_node(world)
    let_an_hour_pass(world)

    assert (len(service.taken) > 4, service.pages) == (True, ["critical"])


@pytest.mark.parametrize("channel", ["slack", "apprise"])
def test_an_answer_is_waited_for_half_a_minute(world, service, monkeypatch, channel):
    waits, send = [], web.HTTPAdapter.send
    monkeypatch.setattr(web.HTTPAdapter, "send", lambda *a, **k: waits.append(k["timeout"][1]) or send(*a, **k))
    service.use(channel)

    break_node(world)

    assert waits == [30]


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("no_service", "no_service"),
        ("Cannot POST /services/T0AB/xoxq81Zr4kPw", "Cannot POST /***/***/***"),
        ('{"path": "\\/T0AB\\/xoxq81Zr4kPw"}', '{"path": "\\/***\\/***"}'),
        ("no hook at %2FXOXQ81ZR4KPW", "no hook at %***"),
        ("xoxq81Zr... is not known to us", "***... is not known to us"),
        ("ana may not log in with p@ss", "*** may not log in with ***@***"),
        ("line one\r\nline two", "line one line two"),
        ("<html><h1>502 Bad Gateway</h1>", ""),
    ],
)
def test_an_answer_is_shown_without_any_part_of_the_url(said, shown):
    assert reason_in(said, ["https://ana:p%40ss@chat.example/services/T0AB/xoxq81Zr4kPw?to=ops"]) == shown


def test_the_words_of_a_fixed_path_and_of_an_address_stay_in_an_answer():
    said = "maximum alerts: 1 label in api v2"

    assert reason_in(f"{said} of T0AB", ["http://10.0.0.1:9093/T0AB/api/v2/alerts"]) == f"{said} of ***"


@pytest.mark.parametrize("channel", ["pagerduty", "alertmanager"])
def test_a_route_that_comes_back_hears_nothing_of_what_ended_without_it(world, service, channel):
    service.use(channel)
    service.refusals = [400] * 100 if channel == "pagerduty" else []
    break_node(world)
    world.configure()
    mend_node(world)

    service.refusals, service.taken = [], []
    service.use(channel)
    world.skip(130)

    assert service.taken == []
