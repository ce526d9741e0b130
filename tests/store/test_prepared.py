from datetime import timedelta

from store.models import Cluster
from store.prepared import Prepared
from tests.support.builders import NOW


@Prepared
def polled_after(context, moment):
    return Cluster.objects.filter(context=context, polled_at__gt=moment - timedelta(seconds=1)).order_by("polled_at")


def test_each_call_uses_its_own_values(db):
    for number, context in enumerate(["a", "a", "100%s'"]):
        Cluster.objects.create(name=f"c{number}", context=context, polled_at=NOW + timedelta(seconds=number))

    assert polled_after.first("a", NOW).name == "c0"
    assert polled_after.first("a", NOW + timedelta(seconds=1)).name == "c1"
    assert polled_after.first("100%s'", NOW).name == "c2"
    assert polled_after.first("b", NOW) is None


def test_an_update_stores_what_django_would(db):
    cluster = Cluster.objects.create(name="lab", context="a", polled_at=NOW, retry_at=NOW)

    assert polled_after.update("b", NOW, failures=1) == 0
    assert polled_after.update("a", NOW, cursors={"Pod": "7"}, retry_at=None, seen_at=NOW) == 1

    cluster.refresh_from_db()
    assert (cluster.cursors, cluster.retry_at, cluster.seen_at, cluster.failures) == ({"Pod": "7"}, None, NOW, 0)
