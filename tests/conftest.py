import fcntl

import pytest
from django.db import connections
from hypothesis import HealthCheck, settings

from tests.support.control_plane import ControlPlane
from tests.support.data_servers import Postgres, Redis
from tests.support.instance import Instance
from tests.support.lab import Lab
from tests.support.proxy import FaultyProxy

pytest_plugins = ["tests.support.bytecode", "tests.support.selection"]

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


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory, worker_id):
    """An empty database to copy, as migrating takes seconds. The workers of a parallel run share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "migrated"
    folder.mkdir(exist_ok=True)
    instance = Instance(folder)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not instance.database.exists():
            done = instance.call("migrate")
            assert done.returncode == 0, done.stderr
    return instance.database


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
