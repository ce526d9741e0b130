"""Tasks share a few PostgreSQL connections, and never get a dead one."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.db.utils import ConnectionHandler

from tests.support.processes import eventually
from workers import database_connections
from workers.database_connections import borrowed_connection, connection_lent_out


@pytest.fixture
def url(postgres, monkeypatch, django_db_blocker):
    url = postgres.new_database()
    place = {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "kubevitals", "NAME": url.rpartition("/")[2]}
    handler = ConnectionHandler({"default": {"ENGINE": "django.db.backends.postgresql", **place}})
    monkeypatch.setattr(database_connections, "connections", handler)
    monkeypatch.setattr(database_connections, "_idle", [])
    with django_db_blocker.unblock():
        yield url
        database_connections._close_idle(keep=0)


def server_process():
    with database_connections.connections["default"].cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


def task(meanwhile=lambda: None):
    with borrowed_connection():
        process = server_process()
        meanwhile()
        return process


def task_on_another_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(task).result()


def test_the_next_task_gets_the_same_connection(url):
    assert task_on_another_thread() == task_on_another_thread()


def test_a_connection_is_shared_only_while_its_task_waits(url):
    with borrowed_connection():
        own = server_process()
        with connection_lent_out():
            assert task_on_another_thread() == own
        assert task_on_another_thread() != server_process()


def test_a_connection_that_the_server_has_ended_is_replaced(url):
    ended = task()
    with psycopg.connect(url) as admin:
        admin.execute("SELECT pg_terminate_backend(%s, 30000)", [ended])

    assert task() != ended


def test_a_connection_that_has_gone_silent_is_replaced(url):
    frozen = task()
    os.kill(frozen, signal.SIGSTOP)
    try:
        assert task() != frozen
    finally:
        os.kill(frozen, signal.SIGCONT)


def test_eight_are_kept_after_a_burst(url):
    together = threading.Barrier(20)
    with ThreadPoolExecutor(20) as pool:
        assert len(set(pool.map(task, [together.wait] * 20))) == 20

    others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
    with psycopg.connect(url, autocommit=True) as admin:
        eventually(lambda: admin.execute(others).fetchone() == (8,))
