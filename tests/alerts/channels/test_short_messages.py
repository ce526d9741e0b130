"""What is left of a large alarm where a service takes little."""

import pytest
from apprise.plugins.twilio import NotifyTwilio

from alerts.channels.fitting import leading_lines, without_its_middle
from tests.support.alerting import failing_pod
from tests.support.services import KEY, break_node

SMS = f"twilio://AC{KEY}:{KEY}@15550100001/15550100002"


@pytest.fixture
def gateway(service, monkeypatch):
    monkeypatch.setattr(NotifyTwilio, "notify_sms_url", f"{service.url}/sms")
    monkeypatch.setattr(NotifyTwilio, "request_rate_per_sec", 0)
    service.channels["apprise"] = SMS
    service.use("apprise")
    return service


def test_the_largest_alarm_is_one_sms_that_says_what_is_wrong_and_where(world, gateway):
    world.add_nodes(2)
    world.put(*(failing_pod(f"pod-{n}", namespace=f"team-{n}", spec={"nodeName": "worker-2"}) for n in range(30)))
    break_node(world, "very long " * 300)

    (sms,) = (body["Body"] for body in gateway.taken)
    assert sms.startswith("[CRITICAL] prod: 31 incidents, first: worker-1: node not Ready")
    assert len(sms) <= 160


def test_a_url_that_asks_for_several_sms_gets_them(world, gateway):
    gateway.channels["apprise"] += "?overflow=split"
    gateway.use("apprise")

    break_node(world)

    assert "kubectl" in "".join(body["Body"] for body in gateway.taken[1:])


def test_every_incident_is_named_before_any_is_explained(world, service):
    service.use("apprise")
    world.put(*(failing_pod(f"pod-{n}", "long " * 10, namespace=f"team-{n}") for n in range(6)))

    world.run(40)

    (body,) = service.taken
    assert [n for n in range(6) if f"team-{n}/" not in body["message"]] == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("It fits.", "It fits."),
        ("Do this:\n$ kubectl delete pod web-1 --namespace shop --dry-run=server", "Do this:\n..."),
        ("Look:\nhttps://vitals.example.com/incidents/0123456789abcdef/", "Look:\n..."),
        ("Down: shop/web, shop/cart, shop/search and 4 more", "Down: shop/web, shop/cart, shop/searc..."),
        ("https://vitals.example.com/incidents/0123456789abcdef/", ""),
    ],
)
def test_no_command_or_link_is_cut_in_half(text, kept):
    assert leading_lines(text, 40) == kept


def test_a_long_subject_keeps_its_start_and_what_is_down():
    cut = without_its_middle(f"[CRITICAL] prod: Node worker-1 is not ready: {'why ' * 40}; down: shop/web", 160)

    assert (cut[:30], cut[-14:], len(cut)) == ("[CRITICAL] prod: Node worker-1", "down: shop/web", 160)
