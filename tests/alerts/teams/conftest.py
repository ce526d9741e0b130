import pytest

from tests.support.services import KEY, Services
from tests.support.teams import namespace, team_routes


@pytest.fixture
def service(world, settings, monkeypatch, tmp_path):
    """The teams shop and pay, and the namespace tools, which has none."""
    services = Services(world)
    monkeypatch.setenv("TEST_KEY", KEY)
    settings.ALERT_TO = []
    world.add_nodes(3)
    world.put(namespace("shop", "shop"), namespace("billing", "pay"), namespace("tools"))
    services.keys = tmp_path / "keys"
    services.keys.mkdir()
    world.configure(routes=team_routes(services, services.keys, "shop", "pay"))
    yield services
    services.stop()
