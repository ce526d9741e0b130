"""Every figure on the Review, Fleet, cluster and incident pages is what its link shows."""

from datetime import timedelta
from urllib.parse import urlencode

import pytest
from django.utils import timezone

from alerts.acknowledgements import acknowledge
from alerts.models import IncidentRecord
from store.models import Cluster, RestartRecord
from store.queries.parameters import as_parameter
from tests.accounts.people import browser_of, person
from tests.dashboard.figures import Audit
from tests.support.builders import NOW, pod
from tests.support.fleet import EVERYONE, requesting
from tests.support.outages import Served
from workers.demo.replay import replay_demo

pytestmark = pytest.mark.slow

COUNTED = ("alerts", "findings", "nodes", "pods", "restarts", "evictions")
EVERY_KIND = {
    *((f"/{page}/", "count") for page in COUNTED),
    ("/nodes/", "ready"),
    ("/reservations/", "cpu"),
    ("/reservations/", "memory"),
    ("/downtime/", "seconds"),
    ("/downtime/", "loss"),
}


def audit_of(user, moments, *reviews):
    audit = Audit(browser_of(user))
    for at in moments:
        view = {"at": as_parameter(at)} if at else {}
        links = [*audit.check(f"/?{urlencode(view)}"), *audit.check(f"/alerts/?{urlencode(view | {'state': 'all'})}")]
        for link in {link for link in links if link.startswith(("/clusters/", "/incidents/"))}:
            audit.check(link)
        for query in reviews:
            audit.check(f"/review/?{urlencode(view | query)}")
    return audit


@pytest.mark.one_database
def test_in_the_demo(db, settings):
    settings.DEMO = True
    now = timezone.now()
    replay_demo(now)

    admin = audit_of(person("ada", "admin"), [None, now - timedelta(minutes=3)], {})
    team = audit_of(person("bo", namespaces=["shop"]), [None, now - timedelta(minutes=3)], {})

    assert admin.faults + team.faults == []
    assert admin.compared >= EVERY_KIND
    assert len(team.compared) > len(COUNTED)


@pytest.fixture
def eventful(world, monkeypatch):
    """Ten minutes in which two teams have outages, a node dies, and more pods fail than one page lists."""
    monkeypatch.setattr(timezone, "now", world.clock)
    world.add_nodes(2)
    web, db = Served(world, "web", "worker-1", "worker-2"), Served(world, "pg", "worker-1", namespace="db")
    world.put(pod("greedy", spec={"containers": requesting("9")}), pod("done", status={"phase": "Succeeded"}))
    world.run(20)
    Cluster.objects.update(watched_since=NOW - timedelta(hours=1))
    db.crash(20)
    web.crash(20)
    world.run(100)
    acknowledge(IncidentRecord.objects.earliest("opened_at", "title"), EVERYONE, world.clock())
    db.ready(120)
    web.ready(120)
    world.put(pod("orphan", node="deleted-node"), *(world.evicted_pod(f"bare-{number}") for number in range(55)))
    world.run(120)
    world.kill("worker-1")
    world.run(100)
    # The same name with no owner, and a record that a rewound page must not know of yet.
    late = {"at": NOW + timedelta(seconds=30), "recorded_at": world.clock(), "cluster": Cluster.objects.get()}
    RestartRecord.objects.create(**late, namespace="shop", name="web-0", count=2, reason="OOMKilled")
    world.run(10)


@pytest.mark.parametrize("namespaces", [None, ["shop"]], ids=["admin", "team"])
def test_in_a_history_with_ended_incidents(eventful, namespaces):
    past = {"since": as_parameter(NOW + timedelta(seconds=50)), "until": as_parameter(NOW + timedelta(seconds=200))}
    moments = [None, NOW + timedelta(seconds=100), NOW + timedelta(seconds=300)]

    audit = audit_of(
        person("ada", "admin" if not namespaces else "viewer", namespaces=namespaces),
        moments,
        {},
        past,
        {"namespace": "db"},
    )

    assert audit.faults == []
    assert audit.compared >= EVERY_KIND | {("/alerts/", "recover")}
    assert namespaces or ("/alerts/", "acknowledge") in audit.compared
