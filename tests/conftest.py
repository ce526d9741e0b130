import pytest
from hypothesis import HealthCheck, settings

from tests.support.control_plane import ControlPlane
from tests.support.lab import Lab

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def running_control_plane(folder):
    plane = ControlPlane(folder)
    try:
        yield plane.start()
    finally:
        plane.stop()


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """One API server for all tests, with no controllers."""
    yield from running_control_plane(tmp_path_factory.mktemp("control-plane"))


@pytest.fixture
def own_control_plane(tmp_path_factory):
    """For a test that restarts the API server or starts controllers."""
    yield from running_control_plane(tmp_path_factory.mktemp("control-plane"))


@pytest.fixture
def lab(control_plane):
    lab = Lab(control_plane)
    yield lab
    lab.close()
    lab.clear()
