"""An incident comes to the same key after a restore, and no other incident ever does."""

from datetime import timedelta
from functools import partial

import pytest

from alerts.retention import delete_expired
from store.config import Config
from store.models import FindingVersion
from store.polls.identity import Identity
from tests.support.alerting import failing_pod
from tests.support.builders import LONG_AGO, ago, condition, manifest, node, owned_by, pod
from tests.support.pagers import PAST_EVENTS, let_hours_pass, lost_in_a_restore, warn

BACK_OFFS = (0, 10, 20, 40, 80, 160, *[300] * 20)


@pytest.fixture(autouse=True)
def route(service):
    service.use("pagerduty")


def deployment(down_at=None):
    available = condition("Available") if down_at is None else condition("Available", "False", -down_at)
    status = {"availableReplicas": int(down_at is None), "conditions": [available]}
    return manifest("Deployment", "web", "shop", spec={"replicas": 1}, status=status)


# Each shows the cluster as it is now, if the trouble began at `began`.


def dead_node(world, began):
    world.dead["worker-1"] = began
    if world.seconds >= began + 50:
        world.put(node(status={"conditions": [condition("Ready", "Unknown", -began - 50)]}))


def crash_loop(world, began, *, is_new, has_probe):
    starts = [began + sum(wait + 3 for wait in BACK_OFFS[:count]) for count in range(len(BACK_OFFS))]
    *earlier, last = (start for start in starts if start <= world.seconds)
    run = {"exitCode": 1, "reason": "Error", "startedAt": ago(-last), "finishedAt": ago(-last - 2)}
    waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
    app = {"name": "app", "restartCount": len(earlier), "state": waiting, "lastState": {"terminated": run}}
    unready_at = began if has_probe else last + 2
    status = {"conditions": [condition("Ready", "False", -unready_at)], "containerStatuses": [app]}
    metadata = owned_by("Deployment", "web") | {"creationTimestamp": ago(-began if is_new else LONG_AGO)}
    world.put(pod(metadata=metadata, status=status), deployment(unready_at))


def no_replica(world, began):
    world.objects.pop(("Pod", "web-1"), None)
    world.put(deployment(began))


def image_pull(world, began):
    status = {"phase": "Pending", "conditions": [condition("Ready", "False", -began)]}
    stuck = failing_pod(
        "web-1", owner=("Deployment", "web"), metadata={"creationTimestamp": ago(-began)}, status=status
    )
    world.put(stuck, deployment(began + 1))


def failed_job(world, began):
    world.put(manifest("Job", "backup", "shop", status={"conditions": [condition("Failed", since=-began)]}))


LASTING = {
    "dead node": dead_node,
    "new pod that crashes": partial(crash_loop, is_new=True, has_probe=False),
    "old pod that crashes": partial(crash_loop, is_new=False, has_probe=True),
    "no replica": no_replica,
    "image pull": image_pull,
}


def suffer(world, trouble, began, steps=(20, 20, 20, 40, 40, 330, 60, 330)):
    for seconds in steps:
        trouble(world, began)
        world.skip(seconds)


def be_well(world):
    world.dead.clear()
    world.put(node(), pod(metadata=owned_by("Deployment", "web")), deployment())
    world.run(10)
    world.skip(700)


@pytest.mark.parametrize("backed_up", [(), (20, 20)], ids=["before it began", "before its page"])
@pytest.mark.parametrize("trouble", [*LASTING.values(), failed_job], ids=[*LASTING, "failed Job"])
def test_a_restore_in_mid_incident_pages_nobody_again(world, service, trouble, backed_up):
    be_well(world)
    began = world.seconds
    suffer(world, trouble, began, backed_up[: 1 if trouble is failed_job else 2])
    assert service.pages == []
    with lost_in_a_restore(world):
        suffer(world, trouble, began)
    pages, service.taken = list(service.pages), []

    suffer(world, trouble, began)

    assert ("trigger" in service.actions, service.pages) == (True, pages)
    be_well(world)
    assert bool(service.alerts) == (trouble is failed_job)


def test_a_node_whose_lease_was_only_stale_in_the_backup_finds_its_critical_alert_again(world, service):
    world.kill("worker-1")
    world.run(50)
    assert (FindingVersion.objects.filter(rule="node-down").exists(), service.pages) == (True, [])
    with lost_in_a_restore(world):
        suffer(world, dead_node, 0)

    suffer(world, dead_node, 0)

    sent = [event["payload"]["severity"] for event in service.taken]
    assert (sent.count("critical"), service.pages.count("critical")) == (2, 1)
    be_well(world)
    assert service.alerts == {}


@pytest.mark.parametrize("trouble", LASTING.values(), ids=LASTING)
def test_an_alert_that_a_restore_lost_track_of_does_not_swallow_the_next_outage(world, service, trouble):
    be_well(world)
    with lost_in_a_restore(world):
        suffer(world, trouble, world.seconds)
    be_well(world)
    pages, service.pages = service.pages, []

    suffer(world, trouble, world.seconds)

    assert service.pages == pages != []


def test_a_pod_that_crashed_at_its_start_and_then_worked_is_paged_for_each_outage(world, service):
    def fail_its_probe():
        run = {"exitCode": 1, "startedAt": ago(LONG_AGO), "finishedAt": ago(LONG_AGO - 2)}
        app = {"name": "app", "restartCount": 1, "state": {"running": {"startedAt": ago(LONG_AGO - 3)}}}
        unready = condition("Ready", "False", -world.seconds)
        status = {"conditions": [unready], "containerStatuses": [app | {"lastState": {"terminated": run}}]}
        world.put(pod(metadata=owned_by("Deployment", "web"), status=status))
        world.put(deployment(world.seconds))
        for seconds in (20, 400, 60, 400):
            world.skip(seconds)

    be_well(world)
    with lost_in_a_restore(world):
        fail_its_probe()
    be_well(world)

    fail_its_probe()

    assert service.pages.count("critical") == 2


@pytest.mark.parametrize("forgotten_by", ["a rename", "retention"])
def test_an_alert_that_was_left_open_and_forgotten_does_not_swallow_the_next(world, service, forgotten_by):
    PAST_EVENTS["dead node, deleted after its page"](world)
    let_hours_pass(world)
    if forgotten_by == "a rename":
        world.configure(routes=[{"name": "oncall", "pagerduty": service.channels["pagerduty"]}])
    else:
        delete_expired(Config(), world.clock() + timedelta(days=91))
    world.revive("worker-2")
    world.put(node("worker-2"))
    world.run(20)

    world.kill("worker-2")
    world.run(90)

    assert service.pages == ["critical"] * 2


def test_two_installations_whose_clusters_have_one_name_share_no_alert(world, service):
    world.poll = partial(world.poll, identity=Identity("one"))
    with lost_in_a_restore(world):
        warn(world)

    world.poll = partial(world.poll, identity=Identity("another"))
    warn(world)

    assert service.pages == ["warning"] * 2
