"""The chain and the calls, on the pages and in REST."""

import re

import pytest

from alerts import scope
from alerts.models import IncidentRecord
from store.models import FindingVersion
from store.models.versions import CURRENT
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import links_in
from tests.support.alerting import text_of
from tests.support.builders import ago, node
from tests.support.call_builders import REFUSED, app, born, crashing, database, env, service, unready, well

CALLS_DB = env(DB_HOST="db.data")


@pytest.fixture
def outage(world):
    world.add_nodes(1)
    world.put(*database(crashing(600)), *app("shop/cart", unready(590), container=CALLS_DB))
    world.put(service("shop/cart", 80, "10.96.0.6"), *app("shop/front", unready(570), container=env(URL="http://cart")))
    world.put(*app("shop/search", well(), container=CALLS_DB), *app("bank/ledger", crashing(590, REFUSED)))
    world.run(40)
    return IncidentRecord.objects.get()


def card(browser, url, name):
    return re.search(rf'id="{name}">.*?</section>', browser.get(url).content.decode(), re.S)[0]


def names_in(html):
    return re.findall(r"<strong>(.*?)</strong>", html)


def test_the_diagram_goes_from_the_root_to_its_symptoms_and_each_box_is_a_link(outage):
    browser = browser_of(person("ada", "viewer"))

    chain = card(browser, f"/incidents/{outage.pk}/", "chain")

    assert names_in(chain) == ["data/db", "shop/cart", "shop/front", "bank/ledger"]
    links = links_in(chain)
    assert [browser.get(link).context["finding"].name for link in links] == ["db", "cart", "front", "ledger"]
    in_rest = browser.get(f"/api/v1/incidents/{outage.pk}/").json()["chain"]
    above = {each["subject"]["name"]: each["caused_by"] and each["caused_by"]["name"] for each in in_rest}
    assert above == {"db": None, "cart": "db", "ledger": "db", "front": "cart"}


def test_a_team_sees_its_own_part_of_the_chain_and_of_the_calls(outage):
    browser = browser_of(person("sam", "viewer", namespaces=["shop"]))

    chain = card(browser, f"/incidents/{outage.pk}/", "chain")
    calls = card(browser, "/workloads/prod/shop/Deployment/cart/", "outgoing")

    assert names_in(chain) == ["A fault in another namespace", "shop/cart", "shop/front"]
    assert browser.get(f"/api/v1/incidents/{outage.pk}/").json()["title"].startswith("shop/cart")
    assert "1 in other namespaces" in calls
    assert "data/db" not in calls


def test_the_chain_stays_whole_once_the_root_has_recovered(outage, world):
    world.put(*database(well(-40)))
    world.run(200)

    chain = card(browser_of(person("ada", "viewer")), f"/incidents/{outage.pk}/", "chain")

    assert names_in(chain)[:3] == ["data/db", "shop/cart", "shop/front"]


def test_a_workload_lists_what_it_calls_and_what_calls_it(outage):
    browser = browser_of(person("ada", "viewer"))

    db, cart = (
        browser.get(f"/api/v1/workloads/prod/{path}/").json() for path in ("deployment/data/db", "deployment/shop/cart")
    )

    assert [each["workload"]["name"] for each in db["called_by"]] == ["ledger", "cart", "search"]
    assert [(each["service"]["name"], each["workload"]["name"]) for each in cart["calls"]] == [("db", "db")]
    assert "No Ready pod" in card(browser, "/workloads/prod/shop/Deployment/cart/", "outgoing")
    assert ">front</a>" in card(browser, "/workloads/prod/shop/Deployment/cart/", "incoming")


def test_many_symptoms_are_folded(world):
    world.add_nodes(1)
    world.put(*database(crashing(600)))
    world.put(*(item for n in range(30) for item in app(f"shop/app-{n}", crashing(590), container=CALLS_DB)))
    world.run(10)

    chain = card(browser_of(person("ada", "viewer")), f"/incidents/{IncidentRecord.objects.get().pk}/", "chain")

    in_sight, _, folded = chain.partition("<details>")
    assert (len(names_in(in_sight)), len(names_in(folded))) == (9, 22)


def test_a_teams_alike_alarms_are_counted_without_being_loaded(world, monkeypatch):
    world.add_nodes(1)
    world.put(*database(crashing(600)))
    world.put(*(item for n in range(30) for item in app(f"shop/app-{n}", crashing(590), container=CALLS_DB)))
    world.run(10)
    loaded, narrow = [], scope._narrow
    monkeypatch.setattr(scope, "_narrow", lambda *given: loaded.append(len(given[-2])) or narrow(*given))

    [incident] = browser_of(person("bo", namespaces=["shop"])).get("/alerts/").context["page"]

    assert incident.alarm_count == FindingVersion.objects.filter(CURRENT, namespace="shop", severity_rank__gt=1).count()
    assert max(loaded) < 5 < 30 <= incident.alarm_count


def test_what_changed_just_before_leaves_out_a_new_node_and_a_callers_release(world, smtp):
    world.put(*database(well()), *app("data/cart", well(), container=CALLS_DB))
    world.run(10)
    world.put(node(metadata={"creationTimestamp": ago(-10)}))
    world.remove("cart-r1-0")
    world.put(*app("data/cart", born(-10, well(-10)), container=CALLS_DB, released=-10))
    world.run(200)
    world.put(*database(crashing(-210, last=-210)))
    world.put(*app("data/cart", born(-10, crashing(-210, last=-210)), container=CALLS_DB, released=-10))
    world.run(60)

    (mail,) = map(text_of, smtp.messages)
    assert "Chain: Deployment data/db → Deployment data/cart." in mail
    assert "Changed just before" not in mail
