"""Routine work sends nothing, and each recorded incident little."""

from datetime import timedelta

import pytest

from alerts.cycle import run_cycle
from store.models import EvictionRecord, PodVersion
from tests.support.builders import ago, condition, manifest, node, pod
from tests.support.stored import store_poll
from workers.demo.recordings import read_recording


def replay(scenario):
    """Each capture is polled again every 20 s until the next, and the last for two minutes."""
    captures, mirror = read_recording(scenario), None
    for (start, items), end in zip(captures.items(), [*list(captures)[1:], None], strict=True):
        at = start
        while at < (end or start + timedelta(minutes=2)):
            mirror = store_poll(*items, server_time=start, at=at, mirror=mirror)
            run_cycle(lambda at=at: at)
            at += timedelta(seconds=20)


@pytest.mark.parametrize(
    ("scenario", "first_subject"),
    [
        pytest.param("healthy", None, id="healthy"),
        pytest.param("node-loss", "[CRITICAL] prod: worker-1: node unreachable", id="node-loss"),
        pytest.param(
            "runtime-frozen", "[CRITICAL] prod: 2 incidents, first: worker-1: container runtime", id="runtime-frozen"
        ),
    ],
)
def test_a_recording_sends_at_most_one_alarm(world, smtp, scenario, first_subject):
    replay(scenario)

    assert PodVersion.objects.exists()
    alarms = [subject for subject in smtp.subjects if not subject.startswith("Resolved")]
    assert [subject.startswith(first_subject) for subject in alarms] == ([True] if first_subject else [])


def test_a_drain_within_budget_and_a_reboot_send_nothing(world, smtp):
    world.add_nodes(2)
    web = {"labels": {"app": "web"}}
    selector = {"selector": {"matchLabels": web["labels"]}}
    world.put(manifest("PodDisruptionBudget", "web", "shop", spec=selector, status={"disruptionsAllowed": 1}))
    world.put(*(pod(f"web-{number}", metadata=web) for number in range(2)))
    world.run(10)

    world.put(node("worker-1", spec={"unschedulable": True}))
    for number in range(2):
        evicted = condition("DisruptionTarget", since=-world.seconds, reason="EvictionByEvictionAPI")
        leaving = web | {"deletionTimestamp": ago(-world.seconds - 30), "deletionGracePeriodSeconds": 30}
        world.put(pod(f"web-{number}", metadata=leaving, status={"conditions": [evicted]}))
        world.put(pod(f"new-{number}", node="worker-2", metadata=web))
        world.run(30)
        world.remove(f"web-{number}")
    world.kill("worker-1")
    world.run(120)
    world.revive("worker-1")
    world.put(node("worker-1"))
    world.run(60)

    assert EvictionRecord.objects.count() == 2
    assert smtp.subjects == []
