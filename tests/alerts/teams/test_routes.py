"""One route serves every team, by the label on its Namespace."""

import os
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import pytest

from alerts.acknowledgements import acknowledge
from alerts.messages.test_message import send_test
from alerts.models import IncidentRecord, Message
from store.accounts.viewer import COMMAND_LINE
from store.config.file import config_path
from tests.support.alerting import failing_pod, text_of
from tests.support.builders import lease, merged, node
from tests.support.call_builders import app, crashing, env
from tests.support.call_builders import service as service_of
from tests.support.outages import Served
from tests.support.services import KEY
from tests.support.stored import store_poll
from tests.support.teams import lose_a_node, mail_to, namespace, subjects_to, team_routes

pytestmark = pytest.mark.usefixtures("service")


def take_down(world, name="cart", where="shop"):
    """Until it is critical."""
    served = Served(world, name, "worker-1", namespace=where)
    world.run(10)
    served.crash(world.seconds)
    world.run(100)
    world.skip(320)
    world.run(10)
    return served


def bring_back(world, served):
    served.ready(world.seconds)
    world.run(20)
    world.skip(700)
    world.skip(100)


def recipients():
    return set(Message.objects.values_list("recipient", flat=True))


@pytest.mark.parametrize(
    ("where", "told"),
    [
        ("shop", {"shop@example.com", "slack:teams/shop"}),
        ("billing", {"pay@example.com", "slack:teams/pay"}),
        ("tools", {"platform@example.com"}),
    ],
)
def test_a_warning_goes_to_the_team_of_its_namespace_alone(world, where, told):
    world.put(failing_pod("web-1", namespace=where))
    world.run(50)

    assert recipients() == told


def test_a_team_is_paged_with_its_own_key_and_hears_of_the_end(world, service, smtp):
    bring_back(world, take_down(world))

    assert (service.paged("shop"), service.paged("pay"), service.paged("platform")) == (["trigger", "resolve"], [], [])
    assert [subject.split()[0] for subject in subjects_to(smtp, "shop")] == ["[WARNING]", "[CRITICAL]", "Resolved:"]
    assert len(service.posts_in("#shop-alerts")) == 3
    assert IncidentRecord.objects.get().team == "shop"


def test_a_warning_holds_no_page_back_on_a_route_that_takes_both(world, service):
    service.use("pagerduty")
    world.put(namespace("shop", "shop", "critical"))
    cart = Served(world, "cart", "worker-1", "worker-2")
    world.run(10)
    cart.crash(world.seconds)
    world.run(50)
    assert service.pages == ["warning"]

    cart.crash(world.seconds, 1)
    world.run(50)

    assert service.pages == ["warning", "critical"]


def test_a_new_team_needs_no_change(world, smtp, service):
    world.run(20)
    world.put(namespace("maps", "geo"), failing_pod("tiles-1", namespace="maps"))
    world.run(50)

    assert len(mail_to(smtp, "geo")) == len(service.posts_in("#geo-alerts")) == len(smtp.messages) == 1


def test_only_the_label_of_the_namespace_counts(world):
    world.put(failing_pod("web-1", namespace="tools", metadata={"labels": {"team": "shop"}}))
    world.run(50)

    assert recipients() == {"platform@example.com"}


def test_another_label_can_name_the_team(world, service):
    world.configure_all({"team_label": "owner", "alerts": {"routes": team_routes(service, service.keys)}})
    world.put(merged(namespace("shop", "shop"), {"metadata": {"labels": {"owner": "web"}}}), failing_pod("web-1"))
    world.run(50)

    assert recipients() == {"web@example.com", "slack:teams/web"}


def test_a_team_reads_nothing_of_another_in_a_shared_incident(world, smtp, service):
    lose_a_node(world)

    assert service.paged("platform") == ["trigger"]
    for team, own, other in (("shop", "cart", "ledger"), ("pay", "ledger", "cart")):
        [mail] = mail_to(smtp, team)
        assert own in text_of(mail)
        assert other not in mail.as_string()


def test_a_namespace_of_the_same_name_may_be_another_teams_in_the_next_cluster(world, smtp):
    theirs = [namespace("data", "shop"), failing_pod("web-1", namespace="data")]
    calling = app("shop/cart", crashing(100), container=env(DB="db.data.svc:5432"))
    world.put(namespace("data", "pay"), *app("data/db", crashing(200)), service_of("data/db"), *calling)

    for _ in range(5):
        store_poll(
            node("worker-1"),
            lease("worker-1", 0, now=world.clock()),
            *theirs,
            cluster="east",
            server_time=world.clock(),
            at=world.clock(),
        )
        world.run(10)

    [mail] = mail_to(smtp, "shop")
    assert [each in text_of(mail) for each in ("data/web-1", "shop/cart", "data/db")] == [True, True, False]


@pytest.mark.parametrize(("label", "heir"), [("pay", "pay"), (None, "platform")])
def test_a_namespace_that_changes_team_pages_the_new_one_and_closes_the_old_page(world, service, smtp, label, heir):
    cart = take_down(world)

    world.put(namespace("shop", label))
    world.run(20)

    assert (service.paged("shop"), service.paged(heir)) == (["trigger", "resolve"], ["trigger"])
    assert "changed team" in text_of(mail_to(smtp, "shop")[-1])
    assert "recovered" not in text_of(mail_to(smtp, "shop")[-1])
    assert "shop/cart has been down for" in text_of(mail_to(smtp, "shop")[-1])
    bring_back(world, cart)
    assert [subject.split()[0] for subject in subjects_to(smtp, "shop")] == ["[WARNING]", "[CRITICAL]", "Closed:"]
    assert [subject.split()[0] for subject in subjects_to(smtp, heir)] == ["[CRITICAL]", "Resolved:"]
    assert (service.alerts, IncidentRecord.objects.get().team) == ({}, label or "")


def test_a_namespace_that_gets_a_team_closes_the_page_of_the_platform(world, service):
    take_down(world, where="tools")

    world.put(namespace("tools", "pay"))
    world.run(20)

    assert (service.paged("platform"), service.paged("pay")) == (["trigger", "resolve"], ["trigger"])


def test_two_teams_on_one_pager_keep_their_alert_through_a_change(world, service):
    (service.keys / "pay").write_text(f"{KEY}shop")
    take_down(world)

    world.put(namespace("shop", "pay"))
    world.run(20)

    assert list(service.alerts.values()) == ["triggered"]


def test_an_edit_of_a_route_closes_no_page(world, service):
    take_down(world)
    routes = team_routes(service, service.keys)
    routes[1]["match"]["rule"] = "node-down"

    world.configure(routes=routes)
    world.skip(900)

    assert service.paged("shop") == ["trigger"]


@pytest.mark.parametrize("the_new_one_sends", [True, False])
def test_two_workers_whose_routes_differ_page_once_as_in_a_rolling_upgrade(the_new_one_sends, world, service, smtp):
    new = team_routes(service, service.keys)
    old = [route for route in new if route["name"] != "team-pagers"]
    world.configure(routes=old)
    cart = take_down(world)

    for _ in range(8):
        world.configure(routes=new)
        with nullcontext() if the_new_one_sends else patch("alerts.cycle.send_due"):
            world.run(5)
        world.configure(routes=old)
        world.run(5)
    world.configure(routes=new)
    world.run(130)

    assert service.paged("shop") == ["trigger"]
    bring_back(world, cart)
    assert (service.paged("shop"), service.paged("platform")) == (["trigger", "resolve"], [])
    assert [subject.split()[0] for subject in subjects_to(smtp, "shop")] == ["[WARNING]", "[CRITICAL]", "Resolved:"]


def test_a_page_whose_route_is_gone_for_good_fails(world, service):
    routes = team_routes(service, service.keys)
    with patch("alerts.cycle.send_due"):
        take_down(world)

    world.configure(routes=[route for route in routes if route["name"] != "team-pagers"])
    world.run(130)

    assert Message.objects.get(recipient="pagerduty:team-pagers/shop").state == Message.State.FAILED
    assert service.paged("shop") == []


def test_a_team_with_no_key_has_the_platform_paged_until_it_gets_one(world, service, smtp):
    (service.keys / "shop").unlink()

    cart = take_down(world)
    world.run(10)

    assert service.paged("platform") == ["trigger"]
    said = " ".join(text_of(mail_to(smtp, "platform")[0]).split())
    assert f"the team shop may not have been told. pagerduty:team-pagers/shop: the file {service.keys}/shop" in said
    (service.keys / "shop").write_text(f"{KEY}shop")
    world.run(130)
    assert service.paged("shop") == ["trigger"]
    bring_back(world, cart)
    assert service.alerts == {}


@pytest.mark.parametrize("comes_in_time", [True, False])
def test_a_key_may_come_a_little_after_its_route_as_in_a_rolling_upgrade(world, service, comes_in_time):
    routes = team_routes(service, service.keys)
    world.configure(routes=[route for route in routes if route["name"] != "team-pagers"])
    take_down(world)
    (service.keys / "shop").unlink()

    world.configure(routes=routes)
    os.utime(config_path(), (world.clock().timestamp(),) * 2)
    world.run(40)
    if comes_in_time:
        (service.keys / "shop").write_text(f"{KEY}shop")
    world.run(200)

    assert [bool(service.paged(team)) for team in ("shop", "platform")] == [comes_in_time, not comes_in_time]


@pytest.mark.parametrize("is_acknowledged", [False, True])
def test_the_platform_is_paged_for_a_team_with_no_key_even_if_it_knows_the_cause(world, service, smtp, is_acknowledged):
    (service.keys / "shop").unlink()
    lose_a_node(world)
    if is_acknowledged:
        acknowledge(IncidentRecord.objects.get(), COMMAND_LINE, world.clock())

    world.skip(300)
    world.run(600)

    assert service.paged("platform") == ["trigger", *["acknowledge"] * is_acknowledged, "trigger"]
    _, second = mail_to(smtp, "platform")
    assert "shop/cart" in second["Subject"]
    assert "the team shop may not have been told" in " ".join(text_of(second).split())


def test_a_missing_channel_wakes_nobody_else_if_the_team_is_paged(world, service, smtp):
    (service.keys / "ghost").write_text(f"{KEY}ghost")
    world.put(namespace("shop", "ghost"))

    take_down(world)

    assert (service.paged("ghost"), service.paged("platform")) == (["trigger"], [])
    assert mail_to(smtp, "platform")


def test_a_missing_key_pages_the_platform_even_if_alertmanager_has_the_alert(world, service):
    feed = {"name": "feed", "match": {"team": "*"}, "alertmanager": service.channels["alertmanager"]}
    world.configure(routes=[*team_routes(service, service.keys), feed])
    (service.keys / "shop").unlink()

    take_down(world)
    world.run(10)

    service.taken = [each for each in service.taken if isinstance(each, dict)]
    assert service.paged("platform") == ["trigger"]


def test_a_template_claims_no_other_address_of_its_domain(world, smtp):
    teams = {"name": "teams", "to": "{team}@example.com", "logs": True}
    world.configure(routes=[teams, {"name": "boss", "to": "boss@example.com"}])
    with patch("alerts.messages.outbox.with_logs", lambda letter: replace(letter, introduction="A log line")):
        cart = take_down(world)
    assert ["A log line" in text_of(mail_to(smtp, name)[0]) for name in ("shop", "boss")] == [True, False]

    world.configure(routes=[teams])
    bring_back(world, cart)

    assert ["Resolved" in subjects_to(smtp, name)[-1] for name in ("shop", "boss")] == [True, False]


def test_a_key_that_comes_after_the_end_pages_nobody(world, service):
    (service.keys / "shop").unlink()
    bring_back(world, take_down(world))

    (service.keys / "shop").write_text(f"{KEY}shop")
    world.run(130)

    assert "trigger" not in service.paged("shop")


@pytest.mark.parametrize(
    ("team", "answer", "told"),
    [("shop", "550 no such user", 1), ("shop", "451 try later", 0), ("ghost", None, 1)],
    ids=["no mailbox", "a busy mailbox", "no channel"],
)
def test_the_platform_is_told_if_a_destination_does_not_exist(world, smtp, team, answer, told):
    smtp.on_recipient = lambda address: answer if address.startswith("shop") else None
    world.put(namespace("shop", team), failing_pod("web-1"))
    world.run(70)

    assert len(mail_to(smtp, "platform")) == told


_PLATFORM = {"name": "platform", "exclude": {"team": "*"}, "to": "platform@example.com"}


@pytest.mark.parametrize(
    ("other", "told"),
    [
        ({"match": {"team": "pay"}}, {"platform@example.com"}),
        ({"match": {"namespace": "shop"}}, {"other@example.com"}),
        ({"match": {"team": "shop", "severity": "critical"}}, set()),
        ({"match": {"team": "*"}, "exclude": {"team": "shop"}}, set()),
    ],
    ids=["no route", "a route by namespace", "a route for worse", "left out on purpose"],
)
def test_the_platform_is_told_if_no_route_provides_for_a_team(world, other, told):
    world.configure(routes=[_PLATFORM, {"name": "other", "to": "other@example.com", **other}])
    world.put(failing_pod("web-1"))
    world.run(70)

    assert recipients() == told


def test_a_mistyped_team_pages_the_platform_until_it_is_corrected(world, service, smtp):
    routes = team_routes(service, service.keys, "shop")
    world.configure(routes=[merged(r, {"match": {"team": "shop"}}) if "team" in r["name"] else r for r in routes])
    world.put(namespace("shop", "shpo"))

    take_down(world)

    assert service.paged("platform") == ["trigger"]
    said = " ".join(text_of(mail_to(smtp, "platform")[0]).split())
    assert "the team shpo may not have been told. No route takes its alarms." in said
    world.put(namespace("shop", "shop"))
    world.run(70)
    assert (service.paged("platform"), service.paged("shop")) == (["trigger", "resolve"], ["trigger"])


def test_a_test_message_goes_to_every_team_or_to_one(world):
    world.run(10)

    everyone, one = send_test("a test"), send_test("a test", team="pay")

    assert {message.recipient for message in one} == {"pay@example.com", "slack:teams/pay", "pagerduty:team-pagers/pay"}
    assert [message.state for message in everyone] == ["sent"] * 8


def test_each_team_gets_its_own_weekly_review(world, smtp):
    lose_a_node(world)
    world.configure(routes=[{"name": "teams", "to": "{team}@example.com", "review": True}], digest_hour=0)
    world.skip((7 - world.clock().weekday()) * 24 * 3600)

    for team, own, other in (("shop", "cart", "ledger"), ("pay", "ledger", "cart")):
        [review] = [mail for mail in mail_to(smtp, team) if mail["Subject"].startswith("Review")]
        assert (own in text_of(review), other in review.as_string()) == (True, False)


def test_each_team_gets_its_own_digest(world, smtp):
    routes = [{"name": "teams", "to": "{team}@example.com", "digest": True}]
    world.put(failing_pod("web-1"), failing_pod("tool-1", namespace="tools"))
    world.configure_all(
        {
            "rules": {"pod-pending": {"severity": "info"}, "container-failing": {"severity": "info"}},
            "alerts": {"routes": routes, "digest_hour": 0},
        }
    )
    world.run(10)

    [mail] = smtp.messages
    assert (mail["To"], "web-1" in text_of(mail), "tool-1" in text_of(mail)) == ("shop@example.com", True, False)
