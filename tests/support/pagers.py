"""What happens to an incident that a pager holds: it gets worse, can't recover, or our database is restored."""

from contextlib import contextmanager
from importlib import import_module

from django.apps import apps
from django.db import transaction

from tests.support.alerting import failing_pod
from tests.support.builders import condition, manifest, node, owned_by


def warn(world):
    world.put(failing_pod("web-1", owner=("StatefulSet", "web")))
    world.run(40)


def turn_critical(world):
    down = {"conditions": [condition("Available", "False", 600)]}
    world.put(manifest("StatefulSet", "web", "shop", spec={"replicas": 1}, status=down))
    world.run(10)
    world.skip(330)


def recover(world):
    world.remove("web-1", "web")
    world.run(10)
    world.skip(80)


@contextmanager
def lost_in_a_restore(world):
    """The database goes back to how it was before the block. The cluster and the pagers go on."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
    world.restart()
    world.seconds += 300


def migrate_keys():
    import_module("alerts.migrations.0009_alert_keys_and_retries").add_keys(apps, None)


def _fail_a_job(world):
    failed = {"conditions": [condition("Failed", since=0, reason="BackoffLimitExceeded")], "failed": 1}
    world.put(manifest("Job", "backup", "shop", status=failed))


def _fail_a_job_after_its_pod(world):
    world.put(manifest("Job", "backup", "shop"), failing_pod("backup-1", metadata=owned_by("Job", "backup")))
    world.run(40)
    world.remove("backup-1")
    _fail_a_job(world)


def _delete_a_dead_node(after):
    def delete(world):
        world.put(node("worker-2"))
        world.kill("worker-2")
        world.run(after)
        world.remove("worker-2")

    return delete


PAST_EVENTS = {
    "failed Job": _fail_a_job,
    "failed Job, whose pod was paged": _fail_a_job_after_its_pod,
    "eviction": lambda world: world.put(world.evicted_pod("web-1", metadata={"uid": f"at-{world.seconds}"})),
    "dead node, deleted before its page": _delete_a_dead_node(50),
    "dead node, deleted after its page": _delete_a_dead_node(90),
}


def let_hours_pass(world):
    world.run(40)
    for seconds in (100, 400, 4000, 100, 400):
        world.skip(seconds)
