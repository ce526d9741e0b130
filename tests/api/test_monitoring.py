from datetime import timedelta

from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from store.models import Cluster
from tests.support.builders import lease, node
from tests.support.stored import store_poll


def scraped(api, name, **labels):
    samples = [
        sample for family in text_string_to_metric_families(api.get("/metrics").text) for sample in family.samples
    ]
    return [
        each.value for each in samples if each.name == f"kubevitals_{name}" and each.labels.items() >= labels.items()
    ]


def test_findings_are_counted_rather_than_listed(api):
    store_poll(node("a"), lease("a", 90), node("b"), lease("b", 90), cluster='odd"name\\')

    assert scraped(api, "findings", cluster='odd"name\\', rule="node-down", cause="lease-stale") == [2]
    assert scraped(api, "cluster_findings", severity="warning") == [0]


def test_a_cluster_is_up_only_while_its_data_is_current(api):
    store_poll(node(), cluster="a-live")
    store_poll(node(), cluster="b-stale", at=timezone.now() - timedelta(hours=1))
    Cluster.objects.create(name="c-never-polled", failures=3)
    Cluster.objects.create(name="d-removed", removed_at=timezone.now())

    assert scraped(api, "cluster_up") == [1, 0, 0]
    assert scraped(api, "poll_failures") == [0, 0, 3]
    assert scraped(api, "nodes") == [1, 1]


def test_a_stranger_may_ask_whether_it_is_up_and_ready(client, db):
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 200)


def test_it_is_not_ready_until_migrated(client, db):
    MigrationRecorder.Migration.objects.filter(app="store").delete()

    assert client.get("/readyz").status_code == 503


def test_without_its_database_it_is_up_but_not_ready(client, db):
    def refuse(*query):
        raise OperationalError

    with connection.execute_wrapper(refuse):
        assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
