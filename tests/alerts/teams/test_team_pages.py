"""What the pages say of recurrence, hours, notes and teams that no route reaches."""

import re

import pytest

from alerts.models import IncidentRecord, Silence
from tests.accounts.people import browser_of, person
from tests.alerts.teams.test_recurrence import flap
from tests.dashboard.reading import html_of, links_in, text_of
from tests.support.alerting import failing_pod
from tests.support.builders import NOW
from tests.support.outages import Served, mark
from tests.support.teams import lose_a_node, namespace, team_routes


@pytest.fixture
def people(world, service, monkeypatch):
    monkeypatch.setattr("django.utils.timezone.now", world.clock)
    teams = {"ann": ["shop"], "bob": ["pay"], "root": None}
    return {name: browser_of(person(name, "operator", teams=each)) for name, each in teams.items()}


@pytest.fixture
def held(world, people):
    """The page of shop/cart's third outage, which is over."""
    cart = Served(world, "cart", "worker-1")
    world.run(10)
    for _ in range(3):
        flap(world, cart, 120, 200)
    return f"/incidents/{IncidentRecord.objects.get(ended_at=None).pk}/"


def test_between_its_returns_every_page_shows_it_as_quiet_to_those_who_may_see_it(held, people):
    urls = ("/", "/clusters/prod/", "/alerts/", "/handover/", held)
    texts = {(name, url): text_of(people[name], url) for name in ("ann", "root") for url in urls}

    assert [key for key, text in texts.items() if "Quiet for now" not in text or "eeps coming back" not in text] == []
    assert "Nothing needs you" not in texts["ann", "/"]
    assert "cart" not in text_of(people["bob"], "/")


def test_a_warning_that_waits_for_hours_says_until_when(world, service, people):
    def route(name, start, **more):
        return {"name": name, "to": f"{name}@example.com", "hours": {"from": start, "to": "23:00"}, **more}

    others = route("pay", "14:00", match={"team": "pay"})
    world.configure(routes=[others, route("late", "20:00"), route("shop", "17:30", match={"team": "shop"})])
    world.put(failing_pod("banner"))
    world.run(40)

    for name in ("ann", "root"):
        text = text_of(people[name], f"/incidents/{IncidentRecord.objects.get().pk}/")
        assert re.search(r"Waiting for its route's hours, until [^.]*17:30", text)


def test_a_quiet_critical_incident_is_listed_after_a_live_warning(world, held, people):
    world.put(failing_pod("banner"))
    world.run(40)

    for name in ("ann", "root"):
        text = text_of(people[name], "/alerts/")
        assert text.index("shop/banner") < text.index("shop/cart")


def test_it_can_be_silenced_between_its_returns_and_then_says_so(held, people):
    [form] = [link for link in links_in(html_of(people["ann"], held)) if link.startswith("/silences/new/")]
    matchers = people["ann"].get(form).wsgi_request.GET.dict()

    people["ann"].post("/silences/new/", matchers | {"duration": "2h", "reason": "Known", "start": ""})

    assert Silence.objects.get().group == IncidentRecord.objects.get(ended_at=None).group
    assert "Silenced by ann" in text_of(people["ann"], held)


def test_a_handover_says_what_still_waits_for_a_routes_hours(world, service, people):
    hours = {"from": f"{NOW.hour + 3}:00", "to": f"{NOW.hour + 4}:00"}
    world.configure(routes=team_routes(service, service.keys, "shop", "pay", hours=hours))
    world.put(failing_pod("backup", namespace="tools"))
    world.run(60)

    assert "Waiting for its route's hours" in text_of(people["root"], "/handover/")
    assert "Waiting for its route's hours" in people["root"].get("/api/v1/handover/report/").text


def test_the_note_form_tells_a_team_who_reads_a_note_on_its_own_incident(held, people):
    assert "it can be read by your team" in text_of(people["ann"], held)
    assert "by your team" not in text_of(people["root"], held)


def test_the_latest_note_that_was_sent_stands_above_the_cause(world, people):
    lose_a_node(world)
    page = f"/incidents/{IncidentRecord.objects.get().pk}/"
    for body in ({"text": "Wait", "notify": "on"}, {"text": "Do not roll back", "notify": "on"}, {"text": "Private"}):
        people["root"].post(f"{page}notes/", body)

    top = text_of(people["ann"], page).partition("Cause")[0]

    assert ["Wait" in top, "Do not roll back" in top, "Private" in top] == [False, True, False]


def test_withdraw_follows_the_acknowledgement_that_it_would_withdraw(world, people):
    lose_a_node(world)
    for name in ("root", "ann"):
        people[name].post(
            f"/api/v1/incidents/{IncidentRecord.objects.get().pk}/acknowledgement/", {}, "application/json"
        )

    for name in ("root", "ann"):
        last = text_of(people[name], "/alerts/").partition("Withdraw")[0].rpartition("Acknowledged by ")[2]
        assert last.startswith(name)


def test_an_alarm_that_has_gone_on_to_an_incident_of_its_own_no_longer_counts_in_the_shared_one(world, people):
    world.put(namespace("billing", "pay", "low"))
    lose_a_node(world)
    shared = IncidentRecord.objects.get()
    world.revive("worker-1")
    mark(world, "worker-1", "True", world.seconds)
    world.run(400)

    def counts(name):
        rows = people[name].get("/api/v1/incidents/").json()["results"]
        return {row["id"] == shared.pk: (row["alarm_count"], row["visible_severity"]) for row in rows}

    assert counts("ann") == {True: (0, None), False: (1, "critical")}
    assert counts("bob") == {True: (1, "warning")}


def test_a_team_with_no_key_or_no_route_is_named_only_to_those_who_see_everything(world, service, people):
    routes = team_routes(service, service.keys, "shop", "pay")
    for route in routes[:2]:
        route["match"]["team"] = ["shop", "pay", "ml"]
    world.configure(routes=routes)
    world.put(namespace("maps", "geo"), namespace("lab", "ml"))
    world.run(10)

    text = text_of(people["root"], "/alerts/")

    assert "has no destination for the team ml" in text
    assert "No route takes the alarms of the team geo" in text
    assert "In kubevitals.yaml" not in text_of(people["ann"], "/alerts/")
