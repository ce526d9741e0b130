"""What every command that uses the database does first. Any failure is an `InputError`."""

import fcntl
import os
import signal
import threading

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, InterfaceError, connection

from health.errors import InputError
from kubevitals.conf.environment import unwritable
from kubevitals.runtime.installation import note_if_unused, use_recorded_address
from store.config.file import current_config
from store.upkeep.schema import migrate_postgresql, needs_migration

SUPERVISED_VARIABLE = "KUBEVITALS_SUPERVISED"


def start_django(*, migrate: bool = False, joining: bool = False) -> None:
    """SQLite is always migrated. PostgreSQL is shared, so it is migrated only when asked.

    `joining` is for a command that acts on an installation which other processes run.
    """
    if os.environ.pop(SUPERVISED_VARIABLE, None):
        threading.Thread(target=_stop_with_supervisor, name="supervisor-watch", daemon=True).start()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kubevitals.settings")
    # The database, its journal and the mail files hold cluster data.
    os.umask(0o077)
    current_config()
    if joining:
        use_recorded_address()
    django.setup()
    try:
        if connection.vendor == "sqlite":
            _migrate_sqlite()
        elif migrate:
            migrate_postgresql()
        elif needs_migration():
            raise InputError("the database is not migrated; run 'kubevitals migrate'")
        if joining:
            note_if_unused()
    except (DatabaseError, InterfaceError) as error:
        where = connection.settings_dict["NAME"] if connection.vendor == "sqlite" else "at DATABASE_URL"
        raise InputError(f"can't use the database {where}: {str(error).strip().splitlines()[0]}") from error
    finally:
        connection.close()


def _migrate_sqlite() -> None:
    try:
        lock = (settings.DATA_DIR / "migrate.lock").open("w")
    except OSError as error:
        raise unwritable(settings.DATA_DIR, error) from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if needs_migration():
            call_command("migrate", verbosity=0)


def _stop_with_supervisor() -> None:
    """Standard input is a pipe from `kubevitals run`. It closes when that ends, even by kill -9."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
