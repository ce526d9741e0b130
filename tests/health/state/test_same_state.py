import pytest

from health.state.absorb import absorb
from tests.support.builders import NOW, condition, listed, manifest, snapshot_of
from tests.support.call_builders import app, well, written
from tests.support.cluster_part_builders import autoscaler, capped
from tests.support.custom_builders import DATABASE, custom, not_ready, with_conditions
from tests.support.pod_builders import cases

READER = app("shop/cart", well(), container={"envFrom": [{"configMapRef": {"name": "read"}}]})


def config_map(name, age):
    return manifest("ConfigMap", name, "shop", metadata=written(age, **{"f:data": {}}))


def resource(status, generation=1):
    return custom(DATABASE, "db", metadata={"generation": generation}, status=status)


def ready(since):
    return with_conditions(condition("Ready", since=since))


CHANGES = {
    "a ConfigMap that nothing reads": (config_map("state", 20), config_map("state", 10), False),
    "a ConfigMap that is read": (config_map("read", 20), config_map("read", 10), True),
    "a resource that stays well": (resource(ready(20)), resource(ready(10), 2), False),
    "a resource that falls ill": (resource(ready(20)), resource(not_ready("denied")), True),
    "an error with a new request id": (resource(not_ready("denied: 8f3a")), resource(not_ready("denied: c41b")), False),
    "another error": (resource(not_ready("denied")), resource(not_ready("expired")), True),
    "a load that wobbles": (autoscaler(capped(), percent=200), autoscaler(capped(), percent=215), False),
    "a load that falls": (autoscaler(capped(), percent=200), autoscaler(capped(), percent=170), True),
}


@pytest.mark.parametrize(("old", "new", "is_stored"), **cases(CHANGES))
def test_what_a_controller_keeps_rewriting_is_stored_only_if_it_means_something_else(old, new, is_stored):
    snapshot = snapshot_of(*READER, old)

    assert bool(absorb(snapshot, listed(*READER, new), NOW).current) is is_stored
