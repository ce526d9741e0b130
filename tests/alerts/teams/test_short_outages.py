"""Outages that are each too short for an alarm add up if they come close together, and are no rollout's."""

import pytest

from alerts.models import IncidentRecord
from tests.support.alerting import text_of
from tests.support.builders import ago, condition, manifest, owned_by
from tests.support.outages import Served
from tests.support.pod_builders import HTTP_PROBE, pod_with, running, waiting
from tests.support.teams import mail_to, namespace, subjects_to


class Cart(Served):
    """One replica, whose pod keeps its age and its container for as long as it is not replaced."""

    born = -3600
    container = None

    def put(self, state, ready, **metadata):
        own = {"uid": f"uid-cart-{self.born}", "creationTimestamp": ago(-self.born)}
        conditions = [condition("Ready", ready, since=-self.world.seconds)]
        self.set(
            0,
            pod_with(
                state,
                status={"conditions": conditions},
                container=self.container,
                unready_for=None if ready == "True" else 0,
            ),
            **own,
            **metadata,
        )

    def stay(self, ready, seconds, **metadata):
        self.put(running(-self.born - 1), ready, **metadata)
        self.world.run(min(seconds, 200))
        if seconds > 200:
            self.world.skip(seconds - 200)

    def flap(self, down, up):
        self.stay("False", down)
        self.stay("True", up)

    def stop(self):
        self.stay("False", 10, deletionTimestamp=ago(-self.world.seconds - 30), deletionGracePeriodSeconds=30)
        self.world.remove("cart-0")

    def start(self, takes, up):
        self.born = self.world.seconds
        self.put(waiting("ContainerCreating"), "False")
        self.world.run(takes)
        self.stay("True", up)

    def roll_out(self, up):
        self.stop()
        self.start(40, up)

    def scale_to_zero_and_back(self, up):
        self.wanted = 0
        self.stop()
        self.count()
        self.world.run(20)
        self.wanted = 1
        self.start(40, up)


@pytest.fixture
def cart(request, world, service):
    served = Cart(world, "cart", "worker-1", kind=getattr(request, "param", "Deployment"))
    world.run(10)
    return served


def kinds(smtp):
    return [subject.split()[0] for subject in subjects_to(smtp, "shop")]


@pytest.mark.parametrize(
    ("down", "up", "times", "ended"), [(50, 50, 12, 0), (50, 300, 9, 2), (20, 100, 18, 0), (10, 30, 36, 0)]
)
def test_a_service_that_is_down_much_of_the_night_pages_once(world, cart, service, smtp, down, up, times, ended):
    for _ in range(times):
        cart.flap(down, up)

    assert service.paged("shop") == ["trigger"]
    assert kinds(smtp) == ["[WARNING]", "Resolved:"] * ended + ["[WARNING]", "[CRITICAL]"]
    assert "It keeps losing every replica" in text_of(mail_to(smtp, "shop")[-1])

    world.run(100)
    world.skip(1000)
    assert service.paged("shop") == ["trigger", "resolve"]
    assert len(service.posts_in("#shop-alerts")) == 3 + 2 * ended


def test_only_its_downtime_counts_and_a_rollout_that_mends_it_resolves_it(cart, service, smtp):
    for _ in range(12):
        cart.flap(20, 40)
    cart.roll_out(up=200)

    assert (service.paged("shop"), kinds(smtp)) == ([], ["[WARNING]", "Resolved:"])


def test_a_critical_tier_that_is_never_well_for_long_is_paged_soon(world, cart, service):
    world.put(namespace("shop", "shop", "critical"))
    for _ in range(3):
        cart.flap(20, 20)

    assert service.paged("shop") == ["trigger"]


@pytest.mark.parametrize(("flapped_before", "incidents"), [(2, 2), (0, 1)])
def test_it_is_not_put_down_to_a_dns_outage_that_began_later(world, cart, flapped_before, incidents):
    dns = Served(world, "coredns", "worker-2", namespace="kube-system", kind="Deployment")
    cart.container = {"readinessProbe": HTTP_PROBE}
    for _ in range(flapped_before):
        cart.flap(40, 40)
    dns.crash(world.seconds)
    world.run(10)

    cart.stay("False", 90)

    assert IncidentRecord.objects.filter(ended_at=None).exclude(standing="folded").count() == incidents


def test_a_restart_of_kubevitals_forgets_none(world, cart, service):
    for _ in range(9):
        cart.flap(50, 50)
        world.restart()

    assert service.paged("shop") == ["trigger"]


def test_a_low_tier_is_only_warned_of(world, cart, service, smtp):
    world.put(namespace("shop", "shop", "low"))
    for _ in range(10):
        cart.flap(50, 50)

    assert (service.paged("shop"), kinds(smtp)) == ([], ["[WARNING]"])


@pytest.mark.parametrize("cart", ["Deployment", "StatefulSet"], indirect=True)
@pytest.mark.parametrize("change", [Cart.roll_out, Cart.scale_to_zero_and_back])
def test_planned_restarts_raise_no_alarm_even_with_a_blip_after_them(cart, change):
    for _ in range(8):
        change(cart, up=50)
    cart.flap(50, 100)

    assert not IncidentRecord.objects.exists()


def test_a_slow_rollout_after_quick_ones_is_judged_alone(cart, service, smtp):
    for _ in range(8):
        cart.roll_out(up=50)
    cart.stop()
    cart.start(120, up=100)

    assert (service.paged("shop"), kinds(smtp)) == ([], ["[WARNING]", "Resolved:"])


def restart_slowly(world, cart, revision=None, was=None):
    """As that revision, if one is given. In a rollback, it `was` an earlier one."""
    cart.stop()
    if revision:
        notes = {"deployment.kubernetes.io/revision": str(revision)}
        made = ago(3600) if was else ago(-world.seconds)
        metadata = owned_by("Deployment", "cart") | {"annotations": notes, "creationTimestamp": made}
        world.put(manifest("ReplicaSet", f"cart-r{was or revision}", "shop", metadata=metadata))
    cart.start(110, up=1500)


@pytest.mark.parametrize(
    ("restarts", "pages"),
    [([(), (), ()], 1), ([(), (), (2,)], 0), ([(2,), (3,), ()], 0), ([(2,), (), (), (3, 1)], 0)],
    ids=["no release", "a release", "after releases", "a rollback"],
)
def test_slow_restarts_add_up_unless_they_are_for_a_release(world, cart, service, restarts, pages):
    for each in restarts:
        restart_slowly(world, cart, *each)

    assert len(service.pages) == pages


def test_outages_that_no_poll_finds_long_enough_for_an_alarm_add_up(world, cart, smtp):
    world.run(5)
    for _ in range(4):
        cart.flap(65, 135)

    assert kinds(smtp)[0] == "[WARNING]"


@pytest.mark.parametrize(("down", "up"), [(10, 1200), (50, 600)])
def test_blips_that_are_far_apart_raise_no_alarm(cart, down, up):
    for _ in range(9):
        cart.flap(down, up)

    assert not IncidentRecord.objects.exists()


def test_a_blip_long_after_two_outages_pages_nobody(cart, service, smtp):
    for _ in range(2):
        cart.flap(200, 900)
    cart.flap(30, 100)

    assert (service.paged("shop"), kinds(smtp)) == ([], ["[WARNING]", "Resolved:"] * 2)
