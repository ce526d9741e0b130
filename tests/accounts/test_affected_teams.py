"""A team sees an incident that costs it replicas, though none of the findings is its own."""

from urllib.parse import urlencode

import pytest
from django.utils import timezone

from alerts.acknowledgements import acknowledge
from alerts.models import IncidentRecord
from store.accounts.viewer import viewer_with
from store.models import DowntimeSpell, FindingVersion
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import html_of, links_in, text_of
from tests.support.alerting import World
from tests.support.outages import Served


@pytest.fixture
def world(db, monkeypatch, tmp_path):
    """Messages are read from the outbox, and never sent."""
    monkeypatch.setattr("alerts.cycle.send_due", lambda *_: None)
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "kubevitals.yaml"))
    world = World(tmp_path / "kubevitals.yaml")
    monkeypatch.setattr(timezone, "now", world.clock)
    world.add_nodes(4)
    return world


@pytest.fixture
def shop(world):
    return browser_of(person("ada", "operator", namespaces=["shop"]))


def lose(world, node):
    world.run(10)
    world.kill(node)
    world.run(70)
    return IncidentRecord.objects.get(ended_at=None)


def incidents(client, **query):
    return client.get("/api/v1/incidents/", query).json()["results"]


def test_a_dead_node_that_leaves_it_short_is_shown_with_its_own_loss_and_who_has_it(world, shop):
    Served(world, "cart", "worker-1", "worker-2")
    Served(world, "ledger", "worker-1", namespace="secret")
    incident = lose(world, "worker-1")
    acknowledge(incident, viewer_with("olga", "admin", None), world.clock(), "moving secret/ledger")

    texts = [text_of(shop, url) for url in ("/alerts/", f"/incidents/{incident.pk}/")]
    answers = [shop.get(f"/api/v1/incidents/{path}").text for path in ("", f"{incident.pk}/", f"{incident.pk}/report/")]

    assert not FindingVersion.objects.filter(namespace="shop", group=incident.group).exists()
    assert [text for text in texts + answers if "shop/cart: 1 of 2" not in text or "olga" not in text] == []
    assert [text for text in texts + answers if "secret" in text or "ledger" in text] == []
    assert [each["id"] for each in incidents(shop, namespace="shop")] == [incident.pk]
    assert incidents(shop, namespace="secret") == []
    assert f"/incidents/{incident.pk}/" in links_in(html_of(shop, "/"))


def test_a_team_that_lost_nothing_does_not_see_it(world, shop):
    Served(world, "cart", "worker-2", "worker-3")
    Served(world, "ledger", "worker-1", namespace="secret")
    incident = lose(world, "worker-1")

    assert incidents(shop, state="all") == []
    assert shop.get(f"/incidents/{incident.pk}/").status_code == 404


def test_of_one_nodes_incidents_it_sees_only_those_that_hit_it(world, shop):
    def lose_for_a_while():
        incident = lose(world, "worker-1")
        world.revive("worker-1")
        world.run(200)
        world.skip(3 * 3600)
        return incident.pk

    Served(world, "ledger", "worker-1", namespace="secret")
    before = lose_for_a_while()
    Served(world, "cart", "worker-1", "worker-2")
    first, second = lose_for_a_while(), lose_for_a_while()
    world.remove("cart", "cart-0", "cart-1")
    lose_for_a_while()
    IncidentRecord.objects.filter(pk=second).update(earlier=[first, before])

    seen = incidents(shop, state="all")

    assert [(each["id"], each["earlier"], each["lacking"]) for each in seen] == [(second, [first], []), (first, [], [])]
    links = [link.partition("?")[0] for link in links_in(html_of(shop, f"/incidents/{second}/"))]
    assert (f"/incidents/{first}/" in links, f"/incidents/{before}/" in links) == (True, False)


def test_the_roots_impact_names_its_loss_however_many_others_come_before_it(world, shop):
    for number in range(5):
        Served(world, f"app{number}", "worker-1", "worker-2", namespace="secret")
    Served(world, "cart", "worker-1", "worker-2")
    lose(world, "worker-1")

    (down,) = shop.get("/api/v1/findings/?rule=node-down").json()["results"]

    assert down["evidence"][0].startswith("Short of replicas: 5 StatefulSets in other namespaces and 1 more.")
    assert down["evidence"][0].endswith("Among them, shop/cart: 1 of 2.")


@pytest.fixture
def led_by_another_team(world):
    """A critical outage in `secret` is the cause of a warning in `shop`."""
    cart, ledger = (
        Served(world, "cart", "worker-1", "worker-2"),
        Served(world, "ledger", "worker-3", namespace="secret"),
    )
    world.run(10)
    cart.crash(at=5)
    ledger.crash(at=5)
    world.run(200)
    root, symptom = (IncidentRecord.objects.get(title__contains=name) for name in ("ledger", "cart"))
    for table in (FindingVersion, DowntimeSpell):
        table.objects.filter(namespace="shop").update(group=root.group)
    FindingVersion.objects.filter(namespace="secret").update(severity="critical", severity_rank=3, team="hush")
    symptom.members.update(incident=root)
    symptom.delete()
    IncidentRecord.objects.update(severity="critical", critical_at=world.clock(), alarm_count=9, team="hush")
    return root


def test_its_row_counts_and_grades_only_the_alarms_that_it_may_see(led_by_another_team, shop):
    own = FindingVersion.objects.filter(namespace="shop", valid_to=None, severity="warning").count()

    (mine,), (whole,) = incidents(shop), incidents(browser_of(person("olga")))
    row = text_of(shop, "/alerts/")

    fields = ("alarm_count", "severity", "visible_severity", "team")
    assert [mine[name] for name in fields] == [own, "critical", "warning", None]
    assert [whole[name] for name in fields] == [9, "critical", "critical", "hush"]
    assert f"Warning {mine['title']}" in row
    assert "critical in other namespaces" in row
    assert "hush" not in row + text_of(shop, f"/incidents/{mine['id']}/")


def test_with_no_alarm_that_it_may_see_it_still_sees_its_loss(led_by_another_team, shop, world):
    FindingVersion.objects.filter(namespace="shop").delete()
    page, then = f"/incidents/{led_by_another_team.pk}/", urlencode({"at": world.clock().isoformat()})

    texts = [text_of(shop, url) for url in ("/", "/alerts/", page, f"{page}?{then}")]

    assert [text for text in texts if "An incident in another namespace" not in text or "1 of 2" not in text] == []
    assert [text for text in texts if "ledger" in text or "No open incidents" in text] == []
    assert [(each["alarm_count"], each["visible_severity"]) for each in incidents(shop)] == [(0, None)]
