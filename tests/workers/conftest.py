import pytest

from tests.support.proxy import FaultyProxy


@pytest.fixture
def proxy(control_plane):
    proxy = FaultyProxy(control_plane)
    yield proxy
    proxy.close()
