from datetime import timedelta

import pytest
from django.utils import timezone

from health.usage.readings import NodeReadings, NodeUsage, Usage
from health.util.quantity import GIB
from store.models import UsageStep
from store.queries.node_surveys import nearest_to_evicting
from tests.support.builders import NOW, lease, node
from tests.support.fleet import viewpoint, web_deployment, web_pod
from tests.support.stored import store_poll


def read_every_20_seconds(*figures, by_one_worker=True):
    """Each is the millicores of the node, and half of it those of its pod. Memory goes with it: 1,000 is all of it."""
    start, mirror = timezone.now() - timedelta(minutes=5), None
    for number, cpu in enumerate(figures):
        passed = timedelta(seconds=20 * number)
        usage = NodeUsage("test", NOW + passed, Usage(16 * GIB * cpu // 1000, cpu), {"shop/web-1": Usage(1, cpu // 2)})
        items = (node(), lease(now=NOW + passed), *web_deployment(), web_pod("web-1"))
        times = {"server_time": NOW + passed, "at": start + passed}
        stored = store_poll(*items, **times, mirror=mirror, readings={"worker-1": NodeReadings(usage)})
        mirror = stored if by_one_worker else None


@pytest.mark.parametrize("by_one_worker", [True, False])
def test_a_steps_peak_is_the_highest_of_the_readings_since_the_step_before(db, by_one_worker):
    read_every_20_seconds(300, 690, 500, 400, 200, 240, 220, 100, 100, 120, by_one_worker=by_one_worker)

    def steps(kind):
        return [step.figures["cpu"] for step in UsageStep.objects.filter(kind=kind).order_by("start")]

    assert steps("Node") == steps("Pool") == [(300, 300), (400, 690), (220, 240), (120, 120)]
    assert steps("Deployment") == [(150, 150), (200, 345), (110, 120), (60, 60)]


def test_nearest_to_evicting_has_the_latest_reading(db):
    read_every_20_seconds(580, 640)

    [(_, peaks)] = nearest_to_evicting(viewpoint(), viewpoint().nodes())

    assert peaks.memory_percent == 64
