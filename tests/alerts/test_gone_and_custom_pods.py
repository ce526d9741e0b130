from alerts.models import IncidentRecord
from health.state.absorb import Change, KindUpdate
from tests.support import stored
from tests.support.alerting import failing_pod
from tests.support.builders import listed, owned_by, typed


def test_a_route_by_label_gets_an_evicted_pod_that_no_poll_saw_alive(world, smtp, monkeypatch):
    world.configure(routes=[{"name": "shop", "match": {"labels": {"team": "shop"}}, "to": ["shop@example.com"]}])
    world.add_nodes(1)
    gone = [Change(typed(world.evicted_pod("web-1", metadata={"labels": {"team": "shop"}})), deleted=True)]
    with monkeypatch.context() as patch:
        patch.setattr(stored, "listed", lambda *items: [*listed(*items), KindUpdate("Pod", changes=gone)])
        world.poll()

    world.run(120)

    assert "shop@example.com" in [message["To"] for message in smtp.messages]


def test_an_open_incident_is_not_announced_again_when_its_owner_gains_its_group(world, smtp):
    world.add_nodes(1)
    world.put(failing_pod("db-0", owner=("StatefulSet", "db")))
    world.run(120)
    [owner] = owned_by("StatefulSet", "db")["ownerReferences"]

    world.put(failing_pod("db-0", metadata={"ownerReferences": [owner | {"apiVersion": "apps.kruise.io/v1beta1"}]}))
    world.run(400)

    assert IncidentRecord.objects.count() == 1
    assert ["Worse" in subject for subject in smtp.subjects] == [False, True]
