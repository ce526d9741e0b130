"""A team acknowledges, and writes on, its own part of a shared incident, and notes can be sent to all."""

import pytest
from django.urls import reverse

from alerts.models import IncidentRecord
from tests.accounts.people import browser_of, person
from tests.support.alerting import failing_pod, html_of, text_of
from tests.support.outages import Served
from tests.support.teams import lose_a_node, mail_to, namespace, subjects_to, team_routes

NOTE = "Do not roll back <your> apps @channel"


@pytest.fixture
def people(world, service, monkeypatch):
    monkeypatch.setattr("django.utils.timezone.now", world.clock)
    world.put(namespace("shop", "shop", "critical"), namespace("billing", "pay", "critical"))
    teams = {"ann": ["shop"], "bob": ["pay"], "root": None}
    return {name: browser_of(person(name, "operator", teams=each)) for name, each in teams.items()}


def post(client, route, **body):
    return client.post(reverse(route, args=[IncidentRecord.objects.get().pk]), body, content_type="application/json")


def read(client, route="api-incident"):
    return client.get(reverse(route, args=[IncidentRecord.objects.get().pk]))


def crash_the_cart(world):
    cart = Served(world, "cart", "worker-1")
    world.run(10)
    cart.crash(world.seconds)
    world.run(60)


def reminded(smtp):
    return [name for name in ("shop", "pay", "platform") if any("Still open" in s for s in subjects_to(smtp, name))]


def test_a_teams_acknowledgement_stops_only_its_own_page_and_reminders(world, service, smtp, people):
    lose_a_node(world)
    assert "Acknowledge your part" in read(people["ann"], "incident").text

    given = post(people["ann"], "api-acknowledgement", comment="moving it").json()
    world.skip(4 * 3600 + 60)

    assert given["namespaces"] == ["shop"]
    assert ["acknowledge" in service.paged(each) for each in ("shop", "pay", "platform")] == [True, False, False]
    assert reminded(smtp) == ["pay", "platform"]
    assert read(people["ann"]).json()["acknowledgement"]["comment"] == "moving it"
    assert read(people["root"]).json()["acknowledgement"] is None
    assert "Acknowledged by ann for shop" in read(people["root"], "incident").text
    assert "moving it" not in read(people["bob"]).text + read(people["bob"], "incident").text


def test_a_team_sees_who_has_the_whole_and_can_only_withdraw_its_own(world, service, people):
    lose_a_node(world)
    post(people["root"], "api-acknowledgement", comment="billing first")
    url = reverse("api-acknowledgement", args=[IncidentRecord.objects.get().pk])

    assert people["ann"].delete(url).status_code == 403
    post(people["ann"], "api-acknowledgement")
    assert [(each["author"], each["comment"]) for each in read(people["ann"]).json()["acknowledgements"]] == [
        ("root", ""),
        ("ann", ""),
    ]
    assert people["ann"].delete(url).status_code == 204
    assert [each["author"] for each in read(people["root"]).json()["acknowledgements"]] == ["root"]


def test_taking_on_the_node_covers_the_pages_so_far_but_not_a_later_one(world, service, people):
    world.put(namespace("billing", "pay"))
    lose_a_node(world)

    post(people["root"], "api-acknowledgement")
    world.skip(300)
    world.run(20)

    assert service.paged("shop") == service.paged("platform") == ["trigger", "acknowledge"]
    assert service.paged("pay") == ["trigger"]


def test_a_teams_acknowledgement_does_not_pass_to_the_next_team(world, service, people):
    crash_the_cart(world)
    post(people["ann"], "api-acknowledgement")
    world.run(10)

    world.put(namespace("shop", "pay", "critical"))
    world.run(60)

    assert service.paged("pay") == ["trigger"]
    assert read(people["bob"]).json()["acknowledgement"] is None


def test_an_acknowledgement_covers_a_follow_up_that_was_still_to_come(world, service, smtp, people):
    world.put(namespace("shop", "shop"))
    world.put(failing_pod("web-1"))
    world.run(60)
    routes = team_routes(service, service.keys, "shop")
    world.configure_all({"rules": {"container-failing": {"severity": "critical"}}, "alerts": {"routes": routes}})
    world.run(30)
    assert len(mail_to(smtp, "shop")) == 1

    post(people["root"], "api-acknowledgement")
    world.skip(300)
    world.skip(4 * 3600 + 60)

    assert [subject.split()[0] for subject in subjects_to(smtp, "shop")] == ["[WARNING]", "[CRITICAL]"]


def test_a_part_that_fails_again_is_not_acknowledged_already(world, service, people):
    cart, _ = lose_a_node(world)
    post(people["ann"], "api-acknowledgement")
    cart.nodes = ["worker-2"]
    cart.ready(world.seconds)
    world.run(90)
    assert service.paged("shop") == ["trigger", "acknowledge", "resolve"]

    cart.nodes = ["worker-1"]
    cart.unready(world.seconds)
    world.run(60)

    assert service.paged("shop")[3:] == ["trigger"]


def test_a_teams_acknowledgement_of_its_own_incident_covers_a_route_for_everything(world, service, settings, people):
    settings.ALERT_TO = ["all@example.com"]
    service.use("pagerduty")
    crash_the_cart(world)

    post(people["ann"], "api-acknowledgement")
    world.run(10)

    assert service.actions == ["trigger", "acknowledge"]
    assert read(people["root"]).json()["acknowledgement"]["author"] == "ann"


def test_a_note_that_is_sent_reaches_all_who_were_told_in_their_threads(world, service, smtp, people):
    lose_a_node(world)

    assert post(people["root"], "api-incident-notes", text=NOTE, notify=True).json()["notify"] is True
    world.run(10)

    for team, known_as in (("shop", "shop/cart"), ("pay", "billing/ledger"), ("platform", "worker-1")):
        first, *_, note = mail_to(smtp, team)
        assert (note["In-Reply-To"], known_as in note["Subject"]) == (first["Message-ID"], True)
        assert f"root wrote: {NOTE}" in text_of(note)
        assert "<your>" not in html_of(note)
    assert "ledger" not in mail_to(smtp, "shop")[-1].as_string()
    post_in_slack = [each for each in service.taken if each.get("channel") == "#shop-alerts"][-1]
    assert (post_in_slack["reply_broadcast"], "@channel" in post_in_slack["text"]) == (True, False)
    assert service.paged("shop") == ["trigger"]
    assert NOTE in [each["text"].partition(": ")[2] for each in read(people["bob"]).json()["timeline"]]
    assert "Note on prod" in people["ann"].get(reverse("mail-log")).text


def test_a_later_page_quotes_a_note_that_was_sent(world, service, people):
    world.put(namespace("billing", "pay"))
    lose_a_node(world)
    post(people["root"], "api-incident-notes", text="Wait for the node", notify=True)
    post(people["root"], "api-incident-notes", text="A private thought")

    world.skip(300)
    world.run(20)

    page = str(service.taken)
    assert ("Note from root" in str([each for each in service.taken if "routing_key" in each][-1])) is True
    assert "A private thought" not in page


@pytest.mark.parametrize(("author", "readers"), [("root", ["root"]), ("ann", ["ann", "root"])])
def test_a_note_that_is_not_sent_stays_with_its_side(world, smtp, people, author, readers):
    lose_a_node(world)
    before = len(smtp.messages)

    people[author].post(reverse("incident-notes", args=[IncidentRecord.objects.get().pk]), {"text": "Disk is gone"})
    world.run(10)

    for route in ("incident", "api-incident", "api-incident-report"):
        assert [name for name, each in people.items() if "Disk is gone" in read(each, route).text] == readers
    assert "noted" not in read(people["bob"]).text
    assert len(smtp.messages) == before


def test_a_subject_does_not_hide_a_new_incident_behind_a_worse_one(world, service, smtp):
    old = Served(world, "cart", "worker-1")
    new = Served(world, "search", "worker-2")
    world.run(10)
    old.unready(world.seconds)
    world.run(210)
    new.unready(world.seconds)

    world.run(110)

    assert subjects_to(smtp, "shop")[1] == (
        "[CRITICAL] prod: 2 incidents (1 new, 1 worse), first: shop/cart: no available replica; "
        "new: shop/search: no available replica"
    )
