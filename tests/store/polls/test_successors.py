"""A cluster that takes over a name inherits nothing from the one before."""

from datetime import timedelta

import pytest

from health.usage.readings import NodeReadings
from store.models import ChangeRecord, FindingVersion, NodeReading
from store.models.findings import OPEN
from store.models.versions import CURRENT
from tests.support.alerting import failing_pod
from tests.support.builders import NOW, condition, lease, node, owned_by, pod
from tests.support.pod_builders import deployment
from tests.support.polling import stored_state
from tests.support.stored import store_poll

pytestmark = pytest.mark.django_db

EVICTED = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}
EVICTED |= {
    "conditions": [condition("DisruptionTarget", since=5, reason="TerminationByKubelet")],
    "containerStatuses": [],
}


def poll_at(seconds, *items, **options):
    at = NOW + timedelta(seconds=seconds)
    return store_poll(node(), lease(now=at), *items, at=at, server_time=at, **options)


def open_rules():
    return set(FindingVersion.objects.filter(CURRENT, OPEN).exclude(severity="info").values_list("rule", flat=True))


@pytest.mark.parametrize("worker", ["the same", "restarted", "one that had the earlier cluster"])
def test_nothing_of_the_earlier_cluster_stays(worker):
    earlier = (*deployment(), node("old"), lease("old"), pod("evicted", status=EVICTED))
    mirror = poll_at(0, *earlier, readings={"worker-1": NodeReadings()})
    other = poll_at(5, *earlier)
    assert (open_rules(), NodeReading.objects.count()) == ({"pod-evicted"}, 1)
    forbidden = {"missing": {"Deployment": "forbidden"}}

    mirror = poll_at(10, mirror=mirror, is_successor=True, **forbidden)
    mirror = poll_at(20, mirror={"the same": mirror, "restarted": None}.get(worker, other), **forbidden)

    assert [row[2] for row in stored_state("Node", "Pod", "Deployment")] == ["worker-1"]
    assert (open_rules(), ChangeRecord.objects.count(), NodeReading.objects.count()) == (set(), 0, 0)
    assert mirror.snapshot.readings == {}


@pytest.mark.parametrize(
    ("is_successor", "ending"), [pytest.param(False, "", id="recovered"), (True, "cluster-replaced")]
)
def test_a_successor_confirms_no_recovery(is_successor, ending):
    last_versions = FindingVersion.objects.filter(CURRENT, rule="container-failing")
    owner = ("Database", "pg")
    poll_at(0, failing_pod("pg-1", owner=owner))
    poll_at(60)
    assert last_versions.get().ending == "unconfirmed"

    healthy = pod("pg-2", metadata=owned_by(*owner))
    poll_at(120, healthy, is_successor=is_successor)
    poll_at(180, healthy)

    assert last_versions.get().ending == ending
