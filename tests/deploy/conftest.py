import pytest

from tests.support.chart import Release
from tests.system.conftest import install, mail  # noqa: F401


@pytest.fixture
def release(control_plane):
    release = Release(control_plane)
    yield release
    release.close()
