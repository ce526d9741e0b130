"""Each way in which an incident can end has its own honest message."""

import pytest

from alerts.models import IncidentRecord
from store.models import FindingVersion
from tests.support.alerting import failing_pod, text_of
from tests.support.builders import ago, condition, manifest, merged, node, owned_by
from tests.support.pod_builders import OF_WEB, deployment, exited, pod_with, running, waiting

NO_IMAGE = waiting("ImagePullBackOff", "not found")
IGNORED = {"metadata": {"annotations": {"kubevitals/ignore": "container-failing"}}}


@pytest.fixture(autouse=True)
def nodes(world):
    world.add_nodes(2)


def set_rule(world, **settings):
    world.configure_all({"rules": {"container-failing": settings}})


def down(replicas=1):
    status = {"conditions": [condition("Available", "False", 600)]}
    return manifest("Deployment", "web", "shop", spec={"replicas": replicas}, status=status)


EDITS = {
    "turned-off": (lambda world: set_rule(world, enabled=False), "rule was turned off"),
    "lowered": (lambda world: set_rule(world, severity="info"), "now only info"),
    "ignored": (lambda world: world.put(merged(failing_pod("web-1"), IGNORED)), "kubevitals/ignore"),
}


@pytest.mark.parametrize("ending", EDITS)
def test_what_is_put_out_of_sight_is_closed_and_is_not_new_when_it_comes_back(world, smtp, ending):
    edit, said = EDITS[ending]
    world.put(failing_pod("web-1"))
    world.run(40)

    edit(world)
    world.run(90)
    set_rule(world)
    world.put(failing_pod("web-1"))
    world.run(50)

    _, closed, again = smtp.messages
    assert closed["Subject"].startswith("Closed: prod: shop/web-1: image not found")
    assert said in text_of(closed)
    assert "No recovery was seen" in text_of(closed)
    assert "It was reported before, and closed without a recovery" in text_of(again)
    assert IncidentRecord.objects.exclude(ended_at=None).get().ending == ending


@pytest.mark.parametrize(("left", "said"), [([], "(deleted)"), ([down(replicas=0)], "(scaled to zero)")])
def test_a_workload_that_is_taken_away_has_not_recovered(world, smtp, left, said):
    world.put(down())
    world.run(40)

    world.remove("web")
    world.put(*left)
    world.run(90)

    assert smtp.subjects[1] == f"Closed: prod: shop/web: no available replica {said}"


def test_a_dead_node_that_is_cordoned_and_deleted_has_not_recovered(world, smtp):
    world.kill("worker-1")
    world.run(90)
    world.put(node(spec={"unschedulable": True}))
    world.run(10)

    world.remove("worker-1")
    world.run(90)

    assert smtp.subjects[1:] == ["Closed: prod: worker-1: no heartbeat from the node (deleted)"]


@pytest.fixture
def straggler(world):
    world.leave_a_straggler()


@pytest.mark.parametrize(
    ("meanwhile", "said"),
    [
        (lambda world: None, "Resolved: prod: worker-1: no heartbeat from the node"),
        (lambda world: FindingVersion.objects.filter(rule="node-down", valid_to=None).delete(), "(unknown)"),
        (lambda world: FindingVersion.objects.filter(rule="node-down").update(ending="ignored"), "(ignored)"),
    ],
    ids=["seen well", "no longer on record", "put out of sight"],
)
def test_a_lead_that_ended_long_before_its_incident_still_says_how(world, smtp, straggler, meanwhile, said):
    meanwhile(world)

    world.remove("web-1")
    world.run(90)

    assert smtp.subjects[1].endswith(said)


def test_a_node_that_is_dead_again_is_not_resolved_by_the_end_of_its_earlier_incident(world, smtp, straggler):
    world.kill("worker-1")
    world.run(20)
    world.remove("web-1")
    world.run(120)

    assert [subject for subject in smtp.subjects if subject.startswith("Resolved")] == []
    assert IncidentRecord.objects.exclude(ended_at=None).get().ending == "superseded"


def test_an_incident_of_past_events_is_not_stored_as_recovered(world):
    world.put(world.evicted_pod("web-1"))
    world.run(50)
    world.skip(400)

    assert IncidentRecord.objects.get().ending == "expired"


@pytest.mark.parametrize("owner", [{}, owned_by("CronJob", "backup")], ids=["a lone Job", "a CronJob"])
def test_a_failed_run_never_resolves_by_growing_old(world, smtp, owner):
    failed = {"conditions": [condition("Failed", since=0, reason="BackoffLimitExceeded")], "failed": 1}
    run = pod_with(exited(0), phase="Failed", unready_for=0, metadata=owned_by("Job", "backup-1"))
    schedule = manifest(
        "CronJob", "backup", "shop", spec={"schedule": "0 11 * * *"}, status={"lastScheduleTime": ago(60)}
    )
    world.put(run, manifest("Job", "backup-1", "shop", metadata=owner, status=failed), *([schedule] if owner else []))
    world.run(40)

    for _ in range(8):
        world.skip(600)
        world.run(70)

    assert [subject[:9] for subject in smtp.subjects] == ["[WARNING]"]


def test_a_crash_loop_ends_when_the_pod_came_back_not_when_we_were_sure(world, smtp):
    world.put(pod_with(waiting("CrashLoopBackOff"), exited(0), restarts=4, unready_for=0))
    world.run(120)

    ready = {"status": {"conditions": [condition("Ready", since=-120)]}}
    world.put(merged(pod_with(running(-120), exited(-100), restarts=5), ready))
    world.run(10)
    world.skip(700)
    world.run(80)

    ended = FindingVersion.objects.exclude(resolved_at=None).get(rule="container-failing")
    assert f"{ended.resolved_at:%H:%M:%S}" == "12:02:00"
    assert smtp.subjects[1] == "Resolved: prod: shop/web-1: crash loop"
    assert "Last reported: Container app of pod shop/web-1 keeps exiting with code 1" in text_of(smtp.messages[1])
    assert "It lasted 2 min, from 2030-01-01 12:00:00 UTC until 2030-01-01 12:02:00 UTC" in text_of(smtp.messages[1])


def replica(name, state, made):
    metadata = {"name": name, "uid": name, "creationTimestamp": ago(made), **OF_WEB}
    return pod_with(state, unready_for=None if "running" in state else made, metadata=metadata)


BOTH_AVAILABLE = deployment(spec={"replicas": 2}, status={"availableReplicas": 2})


@pytest.fixture
def one_replica_fails(world):
    world.configure_all({"rules": {"workload-unavailable": {"enabled": False}}})
    world.put(*deployment(spec={"replicas": 2}, status={"availableReplicas": 1}), replica("web-0", running(), 9000))
    world.put(replica("web-1", NO_IMAGE, 600))
    world.run(40)
    world.remove("web-1")


@pytest.mark.parametrize(("starts", "opening"), [(True, "Resolved:"), (False, "Closed:")])
def test_the_end_waits_to_see_whether_a_replacement_works(world, smtp, one_replica_fails, starts, opening):
    world.run(120)
    assert len(smtp.messages) == 1

    world.put(*([*BOTH_AVAILABLE, replica("web-2", running(-160), -160)] if starts else []))
    world.run(20)
    world.skip(600)

    assert [subject.split()[0] for subject in smtp.subjects[1:]] == [opening]


def test_a_pod_whose_replacement_failed_too_recovers_with_its_workload(world, smtp, one_replica_fails):
    world.put(replica("web-2", NO_IMAGE, 500))
    world.run(100)

    world.remove("web-2")
    world.put(*BOTH_AVAILABLE, replica("web-3", running(-140), -140))
    world.run(80)

    assert [subject.split()[0] for subject in smtp.subjects[1:]] == ["Resolved:"]
