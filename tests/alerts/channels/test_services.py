"""PagerDuty, Slack and Apprise against mocks that enforce the services' limits."""

import json
import logging

import pytest
from django.forms.models import model_to_dict

from alerts.acknowledgements import acknowledge
from alerts.models import IncidentRecord, Message
from store.models import Cluster
from tests.accounts.people import browser_of, person
from tests.support.alerting import ONCALL, failing_pod
from tests.support.fleet import EVERYONE
from tests.support.services import KEY, break_node, mend_node, values_of

HOSTILE = "<!channel> @everyone <https://evil.example|here> [x](https://evil.example)"


def test_pagerduty_gets_one_key_for_trigger_acknowledge_and_resolve(world, service):
    service.use("pagerduty")
    break_node(world, "x" * 5000)
    acknowledge(IncidentRecord.objects.get(), EVERYONE, world.clock())
    world.run(10)
    mend_node(world)

    assert [event["event_action"] for event in service.taken] == ["trigger", "acknowledge", "resolve"]
    assert len({event["dedup_key"] for event in service.taken}) == 1
    assert (service.taken[0]["payload"]["severity"], service.taken[0]["payload"]["class"]) == ("critical", "node-down")


def test_a_renamed_route_does_not_page_twice_and_a_removed_cluster_leaves_no_alert_open(world, service):
    service.use("pagerduty")
    break_node(world)
    service.use("pagerduty", name="renamed")
    world.run(40)
    Cluster.objects.update(removed_at=world.clock())
    world.is_polled = False
    world.run(10)

    assert service.taken[-1]["event_action"] == "resolve"
    assert len({event["dedup_key"] for event in service.taken}) == 1


def test_pagerduty_gets_an_alert_for_each_incident(world, service):
    service.use("pagerduty")
    world.put(failing_pod("a"), failing_pod("b", namespace="cart"))
    world.run(60)

    assert len({event["dedup_key"] for event in service.taken}) == len(service.taken) == 2


def test_a_rate_limit_is_waited_out(world, service):
    service.use("pagerduty")
    service.refusals = [429]
    break_node(world)
    assert service.taken == []
    world.run(70)
    assert len(service.taken) == 1


def test_slack_gets_the_end_of_an_incident_in_its_thread(world, service):
    service.use("slack")
    break_node(world, "x" * 5000)
    mend_node(world)

    opened, resolved = service.taken
    assert (opened["channel"], opened.get("thread_ts")) == ("#shop", None)
    assert resolved["thread_ts"] == service.answers[0]["ts"]


def test_a_storm_fits_into_one_slack_message_by_webhook(world, service):
    world.configure(routes=[{"name": "team", "slack": {"webhook": f"{service.url}/slack"}}])
    world.put(*(failing_pod(f"pod-{n}", namespace=f"team-{n}") for n in range(60)))
    world.run(60)

    (message,) = service.taken
    assert "60 incidents" in message["text"]


@pytest.mark.parametrize("channel", ["pagerduty", "slack", "apprise"])
def test_text_from_a_cluster_mentions_and_links_nobody(world, service, channel):
    service.use(channel)
    break_node(world, HOSTILE)

    (body,) = service.taken
    # Slack shows its blocks' text as it is.
    blocks = body.pop("blocks", [])
    assert "evil" in json.dumps([body, blocks])
    assert [text for text in ("<!channel>", "@everyone", "https://evil", "](") if text in json.dumps(body)] == []
    assert "mrkdwn" not in values_of("type", blocks)
    assert not [url for url in values_of("url", blocks) if "evil" in url]


@pytest.mark.parametrize("channel", ["pagerduty", "slack", "apprise"])
def test_a_failing_channel_is_named_holds_up_no_other_and_gives_no_secret_away(world, service, smtp, caplog, channel):
    caplog.set_level(logging.DEBUG)
    service.use(channel, to=ONCALL)
    service.refusals = [503] * 50
    break_node(world)

    page = browser_of(person("ada", "admin")).get("/alerts/").content.decode()
    assert len(smtp.messages) == 1
    assert f"{channel} on route team" in page.lower()
    assert "Mail is failing" not in page
    assert KEY not in page + caplog.text + str([model_to_dict(each) for each in Message.objects.all()])


@pytest.mark.parametrize(("channel", "calls"), [("pagerduty", 2), ("slack", 1), ("apprise", 1)])
def test_each_channel_takes_a_test_message(service, channel, calls):
    service.use(channel)

    browser_of(person("ada", "admin")).post("/mail/test/")

    assert len(service.taken) == calls


def test_a_secret_can_come_from_a_file_and_a_missing_one_is_named(world, service, tmp_path):
    service.channels["pagerduty"]["routing_key"] = f"${{file:{tmp_path}/key}}"
    service.use("pagerduty")
    break_node(world)
    assert f"{tmp_path}/key can't be read" in Message.objects.get(recipient="pagerduty:team").error

    (tmp_path / "key").write_text(f"\ufeff{KEY}\r\n")
    world.run(60)
    assert len(service.taken) == 1
