"""Old and new processes, and the old and the new tables, at the same time."""

from datetime import timedelta

import psycopg
import pytest
from django.db import DatabaseError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from alerts.liveness.last_cycle import note_cycle
from alerts.liveness.newest_settings import OwnSettings
from alerts.models import Message
from store.config import AlertSettings, Route
from tests.support.instance import COMMAND, Instance
from tests.support.processes import eventually

RELEASED = [("store", "0014_drop_deletion_index"), ("alerts", "0008_weekly_review")]
BEFORE, AFTER = AlertSettings(), AlertSettings(routes=(Route("added", to="shop@example.com"),))
EDITED = AlertSettings(hourly_cap=5)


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


def test_only_workers_with_the_newest_settings_alert_until_they_stop(db):
    start, (old, new, other_new) = timezone.now(), (OwnSettings() for _ in range(3))

    def cycles(worker, settings, second):
        now = start + timedelta(seconds=second)
        if is_its_turn := worker.are_in_force(settings, now):
            note_cycle(settings, now)
        return is_its_turn

    assert [cycles(old, BEFORE, second) for second in (0, 2)] == [True, True]
    assert [cycles(new, AFTER, 12), cycles(old, BEFORE, 13), cycles(other_new, AFTER, 14)] == [True, False, True]
    assert cycles(new, AFTER, 15)
    # The new ones have crashed.
    assert [cycles(old, BEFORE, second) for second in (40, 50, 52)] == [False, True, True]
    assert cycles(new, AFTER, 53)
    # An edit reaches one after the other. It doesn't bring back a worker that has been replaced.
    assert [cycles(old, BEFORE, 54), cycles(old, EDITED, 55)] == [False, False]
    assert [cycles(other_new, EDITED, 56), cycles(new, AFTER, 57), cycles(new, EDITED, 58)] == [True, False, True]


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
