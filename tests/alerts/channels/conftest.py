import pytest

from tests.support.services import KEY, Services


@pytest.fixture
def service(world, monkeypatch):
    services = Services(world)
    monkeypatch.setenv("TEST_KEY", KEY)
    world.add_nodes(1)
    yield services
    services.stop()
