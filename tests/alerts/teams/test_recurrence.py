"""A trouble that keeps coming back is one incident, and its downtime adds up."""

import pytest

from alerts.acknowledgements import acknowledge
from alerts.models import IncidentRecord
from store.accounts.viewer import COMMAND_LINE
from tests.support.alerting import failing_pod, text_of
from tests.support.outages import Served
from tests.support.teams import fail_the_node, mail_to, namespace, revive_the_node, subjects_to


@pytest.fixture
def cart(world, service):
    served = Served(world, "cart", "worker-1")
    world.run(10)
    return served


def flap(world, served, down, up):
    served.unready(world.seconds)
    world.run(down)
    served.ready(world.seconds)
    world.run(min(up, 100))
    if up > 100:
        world.skip(up - 100)


def kinds(smtp):
    return [subject.split()[0] for subject in subjects_to(smtp, "shop")]


def test_the_second_says_again_and_lists_the_first(world, cart, smtp):
    flap(world, cart, 120, 6 * 24 * 3600)
    flap(world, cart, 120, 200)

    first, second = IncidentRecord.objects.order_by("opened_at")
    assert (first.earlier, second.earlier) == ([], [first.pk])
    assert ["again" in subject for subject in subjects_to(smtp, "shop")] == [False, False, True, False]
    assert "It has happened again, after 1 earlier incident" in text_of(mail_to(smtp, "shop")[2])


def test_one_of_more_than_a_week_ago_is_forgotten(world, cart, smtp):
    flap(world, cart, 120, 7 * 24 * 3600 + 100)
    flap(world, cart, 120, 200)

    assert [each.earlier for each in IncidentRecord.objects.all()] == [[], []]


def test_a_service_that_flaps_for_long_pages_once_and_fills_no_channel(world, cart, service, smtp):
    for _ in range(8):
        flap(world, cart, 120, 200)

    assert service.paged("shop") == ["trigger"]
    assert kinds(smtp) == ["[WARNING]", "Resolved:", "[WARNING]", "Resolved:", "[CRITICAL]"]
    world.skip(400)
    assert service.paged("shop") == ["trigger", "resolve"]
    assert len(service.posts_in("#shop-alerts")) == 6
    *_, held = IncidentRecord.objects.order_by("opened_at")
    assert (IncidentRecord.objects.count(), len(held.earlier), len(held.returns)) == (3, 2, 5)
    assert "came back 5 times" in text_of(smtp.messages[-1])


@pytest.mark.parametrize("fail", [Served.unready, Served.crash], ids=["as before", "for another cause"])
@pytest.mark.parametrize(("acknowledged", "pages"), [("never", 2), ("before", 2), ("since", 1)])
def test_a_return_that_stays_pages_again(world, cart, service, smtp, acknowledged, pages, fail):
    def take_it_on(moment):
        if moment == acknowledged:
            acknowledge(IncidentRecord.objects.get(ended_at=None), COMMAND_LINE, world.clock())

    for up in (3000, 3000, 100):
        flap(world, cart, 120, up)
    take_it_on("before")
    world.skip(3000)

    fail(cart, world.seconds)
    world.run(100)
    take_it_on("since")
    world.skip(450)
    assert len(service.pages) == 1
    world.run(170)

    assert len(service.pages) == pages
    assert ("This time it has not cleared" in " ".join(text_of(smtp.messages[-1]).split())) == (pages == 2)
    assert bool(IncidentRecord.objects.get(ended_at=None).acknowledged) == (acknowledged == "since")


@pytest.mark.parametrize(("lasts", "pages"), [(0, 0), (700, 1)])
def test_a_warning_that_is_left_neither_hides_a_return_nor_makes_it_longer(world, cart, service, lasts, pages):
    world.put(namespace("shop", "shop", "low"))
    for _ in range(2):
        fail_the_node(world, cart)
        revive_the_node(world, cart)
    fail_the_node(world, cart)
    revive_the_node(world)
    world.skip(300)
    before = len(service.pages)

    fail_the_node(world)
    world.skip(lasts + 10)
    revive_the_node(world)

    assert len(service.pages) - before == pages


def test_a_return_is_not_said_to_stay_while_the_cluster_is_out_of_sight(world, cart, service):
    for _ in range(3):
        flap(world, cart, 120, 200)
    cart.unready(world.seconds)
    world.run(100)

    cart.ready(world.seconds + 20)
    world.seconds += 700
    world.cycle()
    world.run(60)

    assert service.paged("shop") == ["trigger"]


def test_long_returns_that_are_like_the_ones_before_page_no_more(world, cart, service):
    for _ in range(6):
        cart.unready(world.seconds)
        world.run(100)
        world.skip(300)
        world.skip(500)
        cart.ready(world.seconds)
        world.run(100)
        world.skip(300)

    assert service.paged("shop") == ["trigger", "resolve"] * 2 + ["trigger"]


def test_a_return_with_another_cause_is_told(world, service, smtp):
    cart = Served(world, "cart", "worker-1", "worker-2", kind="Deployment")
    world.run(10)
    for _ in range(4):
        cart.crash(world.seconds)
        world.run(100)
        cart.ready(world.seconds)
        world.run(20)
        world.skip(700)
        world.skip(900)
    assert kinds(smtp) == ["[WARNING]", "Resolved:"] * 2 + ["[WARNING]"]

    world.put(failing_pod("cart-9", owner=("Deployment", "cart")))
    world.run(50)

    assert "image not found" in subjects_to(smtp, "shop")[-1]


def test_it_ends_after_twice_its_longest_gap(world, cart, smtp):
    """An alarm opens 70 s into each outage, so the longest gap is 1,070 s."""
    for up in (1000, 200, 2100):
        flap(world, cart, 120, up)
    assert kinds(smtp)[-1] != "Resolved:"

    world.run(60)

    assert kinds(smtp)[-1] == "Resolved:"
    last = IncidentRecord.objects.latest("opened_at")
    assert (last.ended_at - last.began_at).total_seconds() == 120


def test_three_in_more_than_two_hours_are_three_warnings(world, cart, smtp):
    for up in (3600, 3600, 200):
        flap(world, cart, 150, up)

    assert kinds(smtp) == ["[WARNING]", "Resolved:"] * 3


def test_a_restart_of_kubevitals_forgets_no_outage(world, cart, service):
    for _ in range(2):
        flap(world, cart, 140, 400)
    cart.unready(world.seconds)
    world.run(30)

    world.restart()
    world.run(60)

    assert service.paged("shop") == ["trigger"]


def test_a_quick_restart_after_two_outages_pages_nobody(world, cart, service, smtp):
    for _ in range(2):
        flap(world, cart, 200, 400)

    cart.starting(world.seconds)
    world.run(40)
    cart.ready(world.seconds)
    world.run(40)

    assert (service.paged("shop"), len(smtp.messages)) == ([], 4)


def test_deleting_it_ends_the_wait(world, cart, smtp):
    for _ in range(2):
        flap(world, cart, 100, 1000)
    cart.unready(world.seconds)
    world.run(120)

    world.remove("cart", "cart-0")
    world.run(100)

    assert kinds(smtp)[-1] == "Closed:"


def test_a_low_tier_is_never_paged(world, cart, service):
    world.put(namespace("shop", "shop", "low"))
    for _ in range(4):
        flap(world, cart, 150, 200)

    assert (service.paged("shop"), IncidentRecord.objects.count()) == ([], 3)


@pytest.mark.parametrize(("up", "harmless"), [(400, 4), (20, 1)])
def test_a_critical_tier_that_is_back_within_each_wait_is_paged_if_it_goes_on(world, cart, service, up, harmless):
    world.put(namespace("shop", "shop", "critical"))
    for _ in range(harmless):
        flap(world, cart, 20, up)
    assert service.paged("shop") == []

    for _ in range(4):
        flap(world, cart, 20, up)

    assert service.paged("shop") == ["trigger"]
