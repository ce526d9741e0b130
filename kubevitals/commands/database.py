"""`kubevitals database`: back up SQLite, and restore such a backup to SQLite or PostgreSQL."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from health.errors import InputError
from health.text.words import count_of
from kubevitals.conf import environment
from kubevitals.runtime.startup import start_django
from store.upkeep.backup import check_backup, copy_sqlite


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    backup = actions.add_parser("backup", help="copy the SQLite database to a new file, even while it is in use")
    backup.add_argument("file", type=Path)
    restore = actions.add_parser("restore", help="fill a new database, SQLite or PostgreSQL, from such a file")
    restore.add_argument("file", type=Path)


def run(arguments: Namespace) -> int:
    os.umask(0o077)
    # Django is not started yet: that would migrate a database that is being saved before its upgrade.
    settings = environment.database(environment.data_folder())
    sqlite = Path(settings["NAME"]) if "sqlite" in settings["ENGINE"] else None
    if arguments.action == "restore":
        _restore(arguments.file, sqlite)
    elif sqlite:
        copy_sqlite(sqlite, arguments.file)
        print(f"Saved {sqlite} as {arguments.file}.")
    else:
        raise InputError("DATABASE_URL names PostgreSQL; back it up with pg_dump (see docs/deployment.md)")
    return 0


def _restore(backup: Path, sqlite: Path | None) -> None:
    check_backup(backup)
    if sqlite:
        copy_sqlite(backup, sqlite)
        start_django()
        print(f"Restored {backup} as {sqlite}.")
        return
    start_django(migrate=True)
    from store.upkeep.to_postgresql import move_to_postgres

    print(f"Restored {count_of(move_to_postgres(backup), 'row')} from {backup} to PostgreSQL.")
