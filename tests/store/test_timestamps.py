"""PostgreSQL's times are read right, however its server is set to write them."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db.utils import ConnectionHandler

MOMENTS = [
    datetime.min.replace(tzinfo=UTC),
    datetime(2026, 3, 4, 5, 6, 7, 120_000, tzinfo=UTC),
    datetime.max.replace(tzinfo=UTC),
]


@pytest.mark.one_database
@pytest.mark.parametrize("setting", ["TimeZone=Asia/Kolkata", "DateStyle=German"])
def test_a_time_comes_back_as_it_was_given_and_in_utc(postgres, django_db_blocker, setting):
    address = {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "kubevitals", "NAME": "postgres"}
    database = {"ENGINE": "django.db.backends.postgresql", "OPTIONS": {"options": f"-c {setting}"}, **address}
    connection = ConnectionHandler({"default": database})["default"]

    with django_db_blocker.unblock(), connection.temporary_connection() as cursor:
        cursor.execute("SELECT %s, %s, %s", MOMENTS)
        found = cursor.fetchone()

    assert [(each, each.utcoffset()) for each in found] == [(each, timedelta()) for each in MOMENTS]
