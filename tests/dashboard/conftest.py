import pytest

from tests.accounts.people import browser_of, person
from tests.support.fleet import store_fleet


@pytest.fixture
def reader(db):
    """A signed-in viewer of every cluster."""
    return browser_of(person("ada"))


@pytest.fixture
def first_poll(db):
    """Stores the fleet."""
    return store_fleet()
