"""What one shift tells the next: as a page, as Markdown and as JSON."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from markdown_it import MarkdownIt

from alerts.acknowledgements import acknowledge
from alerts.deciding.matching import Matchers
from alerts.models import IncidentRecord
from alerts.notes import add_note
from alerts.silences import draft_silence, start_silence
from store.accounts.viewer import viewer_with
from tests.accounts.people import browser_of, person
from tests.dashboard.figures import Audit
from tests.dashboard.reading import html_of, text_of
from tests.support.alerting import failing_pod
from tests.support.builders import NOW, manifest
from tests.support.outages import Served

VERA = viewer_with("vera", "operator", None)
MARKUP = "<b>@here</b> [x](https://evil.example) *now*\n# `ls` www.evil.example"
PAGE, JSON, MARKDOWN = FORMS = ("/handover/", "/api/v1/handover/", "/api/v1/handover/report/")
PARTS = ("open", "ended", "notes", "silences", "recurring")


@pytest.fixture(autouse=True)
def _two_teams(world, monkeypatch):
    monkeypatch.setattr(timezone, "now", world.clock)
    world.add_nodes(3)
    teams = {"shop": "store", "payroll": "money"}
    world.put(*(manifest("Namespace", name, metadata={"labels": {"team": team}}) for name, team in teams.items()))
    world.run(10)


@pytest.fixture
def ada():
    return browser_of(person("ada", "admin"))


def incident_about(name):
    return IncidentRecord.objects.filter(title__contains=name).latest("opened_at")


def silence(world, duration, reason, hours=None, **matchers):
    start_silence(
        draft_silence(VERA, Matchers("prod", **matchers), world.clock(), duration=duration, reason=reason, hours=hours)
    )


def crash_for(world, workload, seconds):
    workload.crash(world.seconds)
    world.run(seconds)
    workload.ready(world.seconds)
    world.run(200)


def titles(part):
    return [row["incident"]["title"].partition(":")[0] for row in part["results"]]


@pytest.fixture
def night(world):
    """shop/cart was down and recovered. shop/banner and payroll/ledger are failing, and vera has the first."""
    cart = Served(world, "cart", "worker-1")
    world.run(20)
    crash_for(world, cart, 100)
    add_note(incident_about("cart"), VERA, world.clock(), "Rolled back")
    world.put(failing_pod("banner"), failing_pod("ledger", metadata={"namespace": "payroll"}))
    world.run(40)
    acknowledge(incident_about("banner"), VERA, world.clock(), "Waiting for the registry")
    add_note(incident_about("ledger"), VERA, world.clock(), "Salaries are late")
    silence(world, "3h", "Moving the ledger", namespace="payroll")
    silence(world, "1h", "New banner", namespace="shop", name="other")
    world.run(10)


def test_all_three_forms_tell_the_same_night(night, ada):
    cost = text_of(ada, f"/incidents/{incident_about('cart').pk}/", "impact").partition("down for")[2].strip()
    told = ada.get(JSON).json()

    assert [told[part]["count"] for part in PARTS] == [2, 1, 2, 2, 0]
    assert [row["reason"] for row in told["silences"]["results"]] == ["New banner", "Moving the ledger"]
    (ended,) = told["ended"]["results"]
    assert ended["impact"] == ada.get(f"/api/v1/incidents/{ended['incident']['id']}/").json()["impact"] != []
    for text in (text_of(ada, PAGE).partition("Worst first")[2], html_of(ada, MARKDOWN)):
        for words in ("Acknowledged by vera", "Waiting for the registry", "Silenced by vera until", "Rolled back"):
            assert words in text
        assert f"StatefulSet shop/cart was down for {cost}." in text
        assert text.count("Nobody has it") == 1


@pytest.mark.parametrize("query", ["", "?team=store", "?range=1m"])
def test_its_counts_are_those_of_the_lists_that_they_link_to(night, ada, query):
    audit = Audit(ada)

    audit.check(f"{PAGE}{query}")

    assert (audit.faults, audit.compared) == ([], {("/alerts/", "count")})


def test_a_later_shift_gets_what_is_still_open_with_its_notes(world, night, ada):
    world.skip(13 * 3600)

    told, longer = ada.get(JSON).json(), ada.get(JSON, {"since": NOW.isoformat()}).json()

    assert [told[part]["count"] for part in PARTS] == [2, 0, 1, 0, 0]
    assert told["notes"]["results"][0]["text"] == "Salaries are late"
    assert (titles(longer["ended"]), longer["notes"]["count"]) == (["shop/cart"], 2)


@pytest.mark.parametrize("url", FORMS)
@pytest.mark.parametrize("how", ["by-grant", "by-filter"])
def test_a_team_gets_only_its_own(night, ada, url, how):
    reader, query = (ada, {"team": "store"}) if how == "by-filter" else (browser_of(person("sam", teams=["store"])), {})

    text = html_of(reader, url, **query)

    assert [word for word in ("banner", "Rolled back", "New banner") if word not in text] == []
    assert [word for word in ("payroll", "ledger", "Salaries", "money") if word in text] == []


def test_of_a_shared_incident_a_team_reads_what_its_page_shows_that_team(world, ada):
    world.kill("worker-1")
    world.run(90)
    world.put(world.stuck_pod("web-1"), world.stuck_pod("pay-1", metadata={"namespace": "payroll"}))
    world.run(20)
    pk = incident_about("worker-1").pk
    sam, pat = (
        browser_of(person(name, "operator", teams=[team])) for name, team in (("sam", "store"), ("pat", "money"))
    )
    pat.post(f"/alerts/{pk}/acknowledge/", {"comment": "Ledger first"})
    for author, form in ((pat, {"text": "Salaries"}), (sam, {"text": "Carts"}), (ada, {"text": "Private"})):
        author.post(f"/incidents/{pk}/notes/", form)
    ada.post(f"/incidents/{pk}/notes/", {"text": "Do not roll back", "notify": "on"})
    written = ("Ledger first", "Salaries", "Carts", "Private", "Do not roll back")

    for url in (*FORMS, f"/incidents/{pk}/"):
        assert [each for each in written if each in html_of(sam, url)] == ["Carts", "Do not roll back"], url
        assert [each for each in written if each not in html_of(ada, url)] == [], url
    assert sam.get(JSON).json()["notes"]["count"] == 2
    unclaimed = [re.findall(r"Nobody has[\w ]*", html_of(each, MARKDOWN)) for each in (ada, sam, pat)]
    assert unclaimed == [["Nobody has the whole of it"], ["Nobody has it"], []]


def test_what_keeps_coming_back_is_counted_across_shifts_and_while_it_is_held_open(world, ada):
    cart, once = Served(world, "cart", "worker-1"), Served(world, "once", "worker-2")
    world.run(20)
    crash_for(world, cart, 80)
    world.skip(24 * 3600)
    crash_for(world, once, 80)
    for _ in range(4):
        crash_for(world, cart, 80)

    recurring = ada.get(JSON).json()["recurring"]

    assert titles(recurring) == ["shop/cart"]
    assert (recurring["results"][0]["times"], recurring["results"][0]["times_in_shift"]) == (5, 4)
    assert "5 times, 4 of them in this shift" in text_of(ada, PAGE, "recurring")


@pytest.mark.parametrize(("up", "times"), [(40, [5]), (10, [])])
def test_a_service_that_flaps_under_one_alarm_keeps_coming_back(world, ada, up, times):
    cart = Served(world, "cart", "worker-1")
    world.run(20)
    for _ in range(5):
        cart.crash(world.seconds)
        world.run(50)
        cart.ready(world.seconds)
        world.run(up)

    assert IncidentRecord.objects.get().returns == []
    assert [each["times"] for each in ada.get(JSON).json()["recurring"]["results"]] == times


def test_a_gap_in_the_polls_does_not_make_two_outages_of_one(world, ada):
    cart = Served(world, "cart", "worker-1")
    world.run(20)
    for _ in range(2):
        crash_for(world, cart, 80)
    cart.crash(world.seconds)
    world.run(80)

    world.skip(600)
    world.run(20)

    assert [each["times"] for each in ada.get(JSON).json()["recurring"]["results"]] == [3]


def test_a_maintenance_window_is_listed_from_a_day_before(world, ada):
    for days, reason in ((0, "Tonight"), (3, "Later")):
        hours = {"days": f"{NOW + timedelta(days=days):%a}", "from": "22:00", "to": "23:00"}
        silence(world, "90d", reason, hours)

    (row,) = ada.get(JSON).json()["silences"]["results"]

    assert (row["reason"], row["window"]["ends_at"]) == ("Tonight", f"{NOW:%Y-%m-%d}T23:00:00Z")


def test_a_cluster_that_is_not_seen_does_not_pass_for_quiet(world, ada):
    world.seconds += 600

    assert ada.get(JSON).json()["unseen_clusters"] == ["prod"]
    assert "Not seen now, so there may be more: prod" in html_of(ada, MARKDOWN)
    assert "None known" in text_of(ada, PAGE, "open")


def test_what_people_wrote_stays_text(world, ada):
    world.put(failing_pod("banner"))
    world.run(10)
    acknowledge(incident_about("banner"), VERA, world.clock(), MARKUP)
    add_note(incident_about("banner"), VERA, world.clock(), MARKUP)
    silence(world, "1h", MARKUP, namespace="shop")

    markdown = html_of(ada, MARKDOWN)
    html = MarkdownIt().render(markdown)

    assert html.count("&lt;b&gt;@here&lt;/b&gt; [x](https://evil.example) *now* # `ls` www.evil.example") == 3
    assert [each for each in (">@here", "https://evil", "www.evil") if each in markdown] == []
    assert "<b>@here" not in html_of(ada, PAGE)


def test_it_stays_small_and_costs_no_more_queries_however_much_happened(world, ada):
    def after(numbers):
        world.add_nodes(3, status={"allocatable": {"pods": "500", "cpu": "64", "memory": "256Gi"}})
        world.put(*(failing_pod(f"{state}-{number}") for number in numbers for state in ("stays", "passes")))
        world.run(10)
        world.mend(*(f"passes-{number}" for number in numbers))
        world.run(90)
        for number in numbers:
            add_note(incident_about(f"stays-{number}:"), VERA, world.clock(), "x" * 2000)
            silence(world, "1h", "Known", name=f"stays-{number}")
        with CaptureQueriesContext(connection) as queries:
            html_of(ada, PAGE)
        return len(queries)

    few, many = after(range(20)), after(range(20, 60))

    told = ada.get(JSON).json()
    assert [(told[part]["count"], len(told[part]["results"])) for part in PARTS[:4]] == [(60, 15)] * 4
    assert many <= few
    assert len(html_of(ada, MARKDOWN)) < 16_000


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"since": "yesterday"}, "is not a time such as"),
        ({"since": "2199-01-01T00:00:00Z"}, "in the past"),
        ({"since": "now"}, "in the past"),
        ({"range": "32d"}, "at most 31 days"),
        ({"team": "stroe"}, "no namespace that you may see belongs to"),
        ({"at": "-1h"}, "at"),
    ],
)
def test_a_wrong_parameter_is_named(ada, query, said):
    for url in FORMS:
        answer = ada.get(url, query)
        assert (answer.status_code, said in answer.text) == (400, True), url
