"""Migrating while the processes of the released version run."""

import psycopg
import pytest
from django.db import DatabaseError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from alerts.models import Message
from tests.support.instance import COMMAND, Instance
from tests.support.processes import eventually

RELEASED = [("store", "0014_drop_deletion_index"), ("alerts", "0008_weekly_review")]


@pytest.mark.parametrize("model", ["store.Cluster", "store.WorkerSlot", "alerts.Message", "alerts.IncidentRecord"])
def test_a_process_of_the_released_version_can_take_no_cluster_message_or_incident(model, db):
    released = MigrationLoader(connection).project_state(RELEASED).apps.get_model(model)

    with pytest.raises(DatabaseError, match="column"), transaction.atomic():
        released.objects.first()


def test_a_process_of_the_released_version_can_mark_as_sent_the_message_that_it_has_in_hand(db):
    now, released = timezone.now(), MigrationLoader(connection).project_state(RELEASED).apps.get_model("alerts.Message")
    message = Message.objects.create(created_at=now, due_at=now, sender="old")

    released.objects.filter(pk=message.pk).update(state="sent", error="", sender="", attempted_at=now, receipt="")

    assert Message.objects.get().state == Message.State.SENT


def test_a_migration_gives_way_to_a_backup_and_changes_nothing_if_it_fails(postgres, tmp_path, request):
    url = postgres.new_database()
    instance = Instance(tmp_path, DATABASE_URL=url)
    request.addfinalizer(instance.close)
    django = Instance(tmp_path, command=(COMMAND[0], "-m", "django"), DATABASE_URL=url)
    for app, name in RELEASED:
        assert django.call("migrate", app, name, "--settings=kubevitals.settings").returncode == 0

    with psycopg.connect(url, autocommit=True) as database:

        def applied():
            return database.execute("SELECT count(*) FROM django_migrations").fetchone()[0]

        before = applied()
        database.execute("ALTER TABLE store_workerslot ADD last_seen_at int")
        failed = instance.call("migrate")
        assert (failed.returncode, applied()) == (2, before)
        assert "last_seen_at" in failed.stderr
        database.execute("ALTER TABLE store_workerslot DROP last_seen_at")

        with psycopg.connect(url) as backup:
            backup.execute("LOCK TABLE store_podversion IN ACCESS SHARE MODE")
            migration = instance.start("migrate")
            eventually(lambda: "waits for tables" in migration.output(), what="it to give way")
            assert database.execute("SELECT count(claim) FROM store_cluster").fetchone() == (0,)
        assert migration.popen.wait(120) == 0
        assert applied() > before
