import pytest
from django.db import connections
from hypothesis import HealthCheck, settings

from tests.support.control_plane import ControlPlane
from tests.support.data_servers import Postgres, Redis
from tests.support.lab import Lab
from tests.support.proxy import FaultyProxy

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


@pytest.fixture
def proxy(control_plane):
    proxy = FaultyProxy(control_plane)
    yield proxy
    proxy.close()


@pytest.fixture(scope="session")
def postgres():
    server = Postgres("fsync=off")
    yield server
    server.close()


@pytest.fixture
def redis(tmp_path):
    server = Redis(tmp_path)
    yield server
    server.process.kill()


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run only the database tests, on PostgreSQL")
    parser.addoption("--fail-on-skip", action="store_true", help="count a skipped test as a failure")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_collection_modifyitems(config, items):
    if config.getoption("--postgres"):
        on_database = [
            item for item in items if "_django_db_helper" in item.fixturenames or item.get_closest_marker("django_db")
        ]
        items[:] = [item for item in on_database if not item.get_closest_marker("one_database")]


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if request.config.getoption("--postgres"):
        port = request.getfixturevalue("postgres").port
        connections.settings["default"] |= {
            "ENGINE": "django.db.backends.postgresql",
            "OPTIONS": {},
            "USER": "kubevitals",
        }
        connections.settings["default"] |= {"HOST": "127.0.0.1", "PORT": port, "NAME": "postgres"}
        connections.settings["default"]["TEST"]["NAME"] = "tests"
        del connections["default"]
