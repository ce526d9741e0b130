"""A team's part of someone else's incident ends, and comes back, by itself."""

import pytest

from alerts.models import IncidentRecord
from tests.support.alerting import text_of
from tests.support.builders import ago, merged
from tests.support.outages import Served, mark
from tests.support.teams import fail_the_node, lose_a_node, mail_to, namespace, revive_the_node, subjects_to


@pytest.fixture(autouse=True)
def critical_shop(world, service):
    world.put(namespace("shop", "shop", "critical"))


def move(world, served, node):
    """Its pod is well anywhere but on worker-1."""
    served.nodes = [node]
    (served.unready if node == "worker-1" else served.ready)(world.seconds)


def hit_a_standard_tier_three_times(world, longer_by):
    world.put(namespace("shop", "shop"))
    cart = Served(world, "cart", "worker-1")
    world.run(10)
    for _ in range(3):
        fail_the_node(world, cart)
        world.run(longer_by)
        revive_the_node(world, cart)
    return cart


def test_a_teams_page_ends_with_its_own_part(world, service, smtp):
    cart, _ = lose_a_node(world)

    move(world, cart, "worker-2")
    world.run(90)

    assert (service.paged("shop"), service.paged("platform")) == (["trigger", "resolve"], ["trigger"])
    assert "Your part has recovered" in text_of(mail_to(smtp, "shop")[-1])
    assert [subject.split()[0] for subject in subjects_to(smtp, "pay")] == ["[WARNING]"]
    assert IncidentRecord.objects.get().ended_at is None


@pytest.mark.parametrize("starts_in", [20, 100])
def test_it_ends_when_its_pod_is_replaced_though_the_old_one_stays_on_the_dead_node(world, service, smtp, starts_in):
    cart = Served(world, "cart", "worker-1", kind="Deployment")
    world.run(10)
    fail_the_node(world, cart)
    world.skip(220)

    evicted = {"deletionTimestamp": ago(-world.seconds - 30), "deletionGracePeriodSeconds": 30}
    world.put(merged(world.objects["Pod", "cart-0"], {"metadata": evicted}))
    cart.nodes = ["worker-1", "worker-2"]
    cart.starting(world.seconds, 1)
    world.run(starts_in)
    cart.ready(world.seconds, 1)
    world.run(300)

    assert service.paged("shop") == ["trigger", "resolve"]
    assert [subject.split()[0] for subject in subjects_to(smtp, "shop")] == ["[CRITICAL]", "Resolved:"]


def test_it_has_not_recovered_while_a_statefulset_waits_for_its_pod(world, service, smtp):
    cart, db = Served(world, "cart", "worker-1"), Served(world, "db", "worker-1", "worker-2", "worker-3")
    world.run(10)
    fail_the_node(world, cart, db)
    evicted = {"deletionTimestamp": ago(-world.seconds - 30), "deletionGracePeriodSeconds": 30}
    world.put(merged(world.objects["Pod", "db-0"], {"metadata": evicted}))
    world.run(150)

    move(world, cart, "worker-2")
    world.run(20)
    world.skip(700)

    assert (service.paged("shop"), len(mail_to(smtp, "shop"))) == (["trigger"], 1)


def test_a_webhook_hears_the_end_of_an_incident_whose_alarm_has_moved_on(world, service):
    world.put(namespace("shop"))
    service.use("webhook", match={"namespace": "shop"})
    cart = Served(world, "cart", "worker-1")
    world.run(10)
    fail_the_node(world, cart)

    revive_the_node(world)
    world.run(200)

    assert [post["kind"] for post in service.taken] == ["alarm", "alarm", "closed"]


def test_a_crash_of_its_own_is_no_return_of_the_node(world, service):
    cart = Served(world, "cart", "worker-1")
    world.run(10)
    for _ in range(3):
        fail_the_node(world, cart)
        revive_the_node(world, cart)
    before = len(service.pages)

    cart.crash(world.seconds)
    world.run(60)

    assert service.pages[before:] == ["critical"]
    assert not any(IncidentRecord.objects.values_list("returns", flat=True))


def test_a_workload_that_is_reported_only_once_its_node_is_back_pages_no_more(world, service):
    cart = hit_a_standard_tier_three_times(world, longer_by=60)

    world.kill("worker-1")
    world.run(40)
    mark(world, "worker-1", "Unknown", world.seconds)
    cart.unready(world.seconds)
    world.run(20)
    world.revive("worker-1")
    mark(world, "worker-1", "True", world.seconds)
    world.run(60)

    assert service.paged("shop") == ["trigger"]


def test_a_warning_that_is_left_keeps_the_page_open_for_ten_minutes_only(world, service, smtp):
    world.put(namespace("stock", "shop", "low"))
    cart, shelf = Served(world, "cart", "worker-1"), Served(world, "shelf", "worker-1", namespace="stock")
    world.run(10)
    fail_the_node(world, cart, shelf)

    move(world, cart, "worker-2")
    world.run(20)
    world.skip(500)
    assert service.paged("shop") == ["trigger"]
    world.skip(200)

    assert service.paged("shop") == ["trigger", "resolve"]
    assert not subjects_to(smtp, "shop")[-1].startswith("Resolved")


def test_a_workload_that_stays_down_after_its_node_is_back_is_not_closed(world, service, smtp):
    world.put(namespace("shop", "shop"))
    cart = Served(world, "cart", "worker-1")
    world.run(10)
    fail_the_node(world, cart)

    revive_the_node(world)
    world.run(200)

    assert service.paged("shop") == ["trigger"]
    assert [subject.split()[0] for subject in subjects_to(smtp, "shop")] == ["[WARNING]", "[CRITICAL]"]


def test_what_a_node_leaves_behind_does_not_make_its_incident_a_teams(world):
    world.put(namespace("shop", "shop", "low"))
    cart = Served(world, "cart", "worker-1")
    world.run(10)
    fail_the_node(world, cart)

    revive_the_node(world)

    assert IncidentRecord.objects.get(ended_at=None).team == ""


def test_a_page_has_the_history_of_the_warnings_before_it(world, service, smtp):
    hit_a_standard_tier_three_times(world, longer_by=30)

    assert (service.paged("shop"), subjects_to(smtp, "shop")[-1].split()[0]) == (["trigger"], "[CRITICAL]")


def test_another_workload_pages_once_while_the_first_is_held_open(world, service):
    cart, search = Served(world, "cart", "worker-1"), Served(world, "search", "worker-2")
    world.run(10)
    for _ in range(3):
        fail_the_node(world, cart)
        revive_the_node(world, cart)
    move(world, cart, "worker-2")
    before = len(service.pages)

    for each in (search, cart, search):
        each.nodes = ["worker-1"]
        each.ready(world.seconds)
        world.run(10)
        fail_the_node(world, each)
        each.nodes = ["worker-2"]
        revive_the_node(world, each)

    assert service.pages[before:] == ["critical"]


def test_one_that_keeps_coming_back_says_so_and_then_stays_open(world, service, smtp):
    cart, _ = lose_a_node(world)
    for _ in range(6):
        move(world, cart, "worker-2")
        world.run(150)
        move(world, cart, "worker-1")
        world.run(70)

    assert service.paged("shop") == ["trigger", "resolve"] * 2 + ["trigger"]
    assert ["again" in subject for subject in subjects_to(smtp, "shop")] == [False, False, True, False, True]
    move(world, cart, "worker-2")
    world.run(280)
    assert service.paged("shop")[-1] == "trigger"
    world.run(60)
    assert service.paged("shop")[-1] == "resolve"


def test_a_node_that_keeps_failing_is_news_to_a_team_that_it_hits_once(world, service, smtp):
    cart = Served(world, "cart", "worker-2")
    for _ in range(2):
        fail_the_node(world)
        revive_the_node(world)
    cart.nodes = ["worker-1"]
    cart.ready(world.seconds)
    world.run(10)

    fail_the_node(world, cart)
    revive_the_node(world, cart)

    assert (service.paged("shop"), service.paged("platform")[-1]) == (["trigger", "resolve"], "trigger")
    assert "again" not in subjects_to(smtp, "shop")[0]
    assert "keeps coming back" not in text_of(mail_to(smtp, "shop")[0])


def test_a_node_that_hits_a_team_each_time_pages_it_no_more_than_the_platform(world, service, smtp):
    cart = Served(world, "cart", "worker-1")
    world.run(10)
    for _ in range(5):
        fail_the_node(world, cart)
        revive_the_node(world, cart)

    assert service.paged("shop") == service.paged("platform") == ["trigger", "resolve"] * 2 + ["trigger"]
    assert "again" in subjects_to(smtp, "shop")[2]


def test_it_has_not_recovered_if_one_of_its_workloads_was_only_ignored(world, smtp):
    cart, search = Served(world, "cart", "worker-1"), Served(world, "search", "worker-1")
    world.run(10)
    fail_the_node(world, cart, search)

    move(world, cart, "worker-2")
    ignored = {"metadata": {"annotations": {"kubevitals/ignore": "*"}}}
    world.put(*(merged(world.objects[key], ignored) for key in (("StatefulSet", "search"), ("Pod", "search-0"))))
    world.run(100)

    assert subjects_to(smtp, "shop")[-1].startswith("Closed:")
    assert "recovered" not in text_of(mail_to(smtp, "shop")[-1])


def test_a_team_that_loses_one_of_two_namespaces_hears_the_end_of_the_other(world, service, smtp):
    world.put(namespace("stock", "shop", "critical"))
    cart, shelf = Served(world, "cart", "worker-1"), Served(world, "shelf", "worker-1", namespace="stock")
    world.run(10)
    fail_the_node(world, cart, shelf)
    assert "shop/cart" in subjects_to(smtp, "shop")[0].partition("; down")[0]

    world.put(namespace("shop", "pay", "critical"))
    world.run(30)
    move(world, shelf, "worker-2")
    world.run(90)

    assert (service.paged("shop"), service.paged("pay")) == (["trigger", "resolve"], ["trigger"])
    assert subjects_to(smtp, "shop")[-1].startswith("Resolved: prod: stock/shelf")
    assert "cart" not in text_of(mail_to(smtp, "shop")[-1])


def test_a_dead_node_that_is_deleted_stays_paged_while_a_team_is_down(world, service):
    lose_a_node(world)

    world.remove("worker-1")
    world.run(60)
    # Its finding expires after an hour.
    for _ in range(6):
        world.skip(900)

    assert "resolve" not in service.paged("platform")
