import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest

from tests.support.processes import program


def alter(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def test_a_backup_holds_what_is_still_in_the_journal_and_restores_elsewhere(filled, install, tmp_path):
    restored, backup = install(), tmp_path / "a backup?.sqlite3"
    with closing(sqlite3.connect(filled.database)) as in_use:
        in_use.execute("PRAGMA wal_autocheckpoint=0")
        with in_use:
            in_use.execute("UPDATE store_cluster SET context = 'only in the journal'")
        assert b"only in the journal" not in filled.database.read_bytes()

        filled.succeed("database", "backup", backup)
    restored.succeed("database", "restore", backup)

    assert restored.inventory() == filled.inventory()
    assert backup.stat().st_mode & 0o077 == 0


def test_everything_moves_to_postgres_and_on_through_pg_dump(filled, install, postgres, tmp_path):
    first, second = postgres.new_database(), postgres.new_database()
    moved, restored = install(DATABASE_URL=first), install(DATABASE_URL=second)
    before = filled.inventory()

    filled.succeed("database", "backup", tmp_path / "backup")
    moved.succeed("database", "restore", tmp_path / "backup")

    assert moved.inventory() == before
    with psycopg.connect(first) as database:
        (microseconds,) = database.execute(
            "SELECT max(date_part('microseconds', valid_from)::int % 1000) FROM store_podversion"
        ).fetchone()
    assert microseconds > 0

    dump = subprocess.run([program("pg_dump"), "--format=custom", first], capture_output=True, check=True).stdout
    restore = [program("pg_restore"), "--no-owner", "--single-transaction", "--dbname", second]
    subprocess.run(restore, input=dump, check=True)

    assert restored.inventory() == before
    # New rows need ids beyond the restored ones.
    assert restored.succeed("token", "create", "after-the-move").startswith("kv_")
    assert restored.served_findings(filled.manifest["token"]) == filled.manifest["findings"]["watched"]


def test_postgres_with_data_in_it_is_left_alone(filled, install, postgres):
    used = install(DATABASE_URL=postgres.new_database())
    used.succeed("migrate")
    used.succeed("token", "create", "mine")
    before = used.inventory()

    refused = used.call("database", "restore", filled.database)

    assert (refused.returncode, "already holds data" in refused.stderr) == (2, True)
    assert used.inventory() == before


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        pytest.param("UPDATE store_sample SET pods = 1 << 40", "nothing was restored", id="a-row-is-refused"),
        pytest.param("DELETE FROM django_migrations WHERE app = 'alerts'", "earlier release", id="older"),
        pytest.param(
            "INSERT INTO django_migrations VALUES (999, 'store', '9999_x', '2099-01-01')", "later release", id="newer"
        ),
    ],
)
def test_a_move_that_fails_leaves_postgres_empty(change, complaint, filled, install, postgres):
    url = postgres.new_database()
    alter(filled.database, change)

    refused = install(DATABASE_URL=url).call("database", "restore", filled.database)

    assert (refused.returncode, complaint in refused.stderr) == (2, True), refused.stderr
    with psycopg.connect(url) as database:
        assert database.execute("SELECT count(*) FROM store_cluster").fetchone() == (0,)


def test_nothing_is_replaced_and_bad_files_are_named(filled, install, tmp_path):
    (tmp_path / "text").write_text("not a database, but long enough to have a header" * 9)
    (tmp_path / "cut").write_bytes(filled.database.read_bytes()[:200_000])
    alter(tmp_path / "foreign", "CREATE TABLE other (id)")
    before, empty = filled.database.read_bytes(), install()
    cases = [
        (filled, "backup", tmp_path / "text", "is never replaced"),
        (filled, "backup", tmp_path / "no/folder", "can't copy"),
        (filled, "restore", filled.database, "is never replaced"),
        (empty, "backup", tmp_path / "new", "there is no database"),
        (empty, "restore", tmp_path / "absent", "there is no database"),
        (empty, "restore", tmp_path / "text", "can't read"),
        (empty, "restore", tmp_path / "cut", "can't read"),
        (empty, "restore", tmp_path / "foreign", "not a kubevitals database"),
        (install(DATABASE_URL="postgres://127.0.0.1/unused"), "backup", tmp_path / "new", "pg_dump"),
    ]

    for instance, action, path, complaint in cases:
        refused = instance.call("database", action, path)
        assert (refused.returncode, complaint in refused.stderr) == (2, True), refused.stderr

    assert filled.database.read_bytes() == before
    assert list(tmp_path.glob("new*")) + list(tmp_path.glob("*.part")) == []
    assert not empty.database.exists()
