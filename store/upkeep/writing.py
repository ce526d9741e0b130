"""Whether kubevitals can write. One that can only read looks like one whose workers have stopped."""

import sqlite3
import tempfile
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db import Error, connection

_PROBE_BYTES = 64 * 1024


class WriteFault(NamedTuple):
    # Names no path, so that anyone may be told.
    what: str
    mend: str


def write_fault(*, is_stalled: bool = False) -> WriteFault | None:
    """Tries to write, and changes nothing. SQLite's being locked is a fault only if work `is_stalled`."""
    if fault := folder_fault():
        return fault
    try:
        _write_nothing(wait_milliseconds=1000 if is_stalled else 0)
    except Error as error:
        if getattr(error.__cause__, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            mend = "Look for a frozen kubevitals process, or another program that has the file open, and end it."
            return WriteFault("The database is locked by another process", mend) if is_stalled else None
        mend = (
            "Check the owner and mode of its files, and that their disk is not mounted read-only."
            if connection.vendor == "sqlite"
            else "Check that DATABASE_URL names the primary server, and that its disk or quota is not full."
        )
        return WriteFault(f"The database can't be written: {str(error).strip().splitlines()[0]}", mend)
    return None


def folder_fault() -> WriteFault | None:
    """On a full disk SQLite may not even open for reading, as it needs room for an index file."""
    folders: dict[Path, str] = {}
    if connection.vendor == "sqlite":
        folders[Path(connection.settings_dict["NAME"]).parent] = "The database's folder"
    # Without Redis, tasks are files.
    if not settings.REDIS_URL:
        folders[Path(settings.DATA_DIR)] = "The data folder"
    for folder, name in folders.items():
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(bytes(_PROBE_BYTES))
        except FileNotFoundError:
            continue
        except OSError as error:
            mend = "Free or add space on its disk, and check that it is not read-only. Work then goes on by itself."
            return WriteFault(f"{name} can't be written: {error.strerror}", mend)
    return None


def _write_nothing(wait_milliseconds: int) -> None:
    statement = "UPDATE django_migrations SET name = name WHERE 1 = 0"
    with connection.cursor() as cursor:
        if connection.vendor != "sqlite":
            cursor.execute(statement)
            return
        (usual_wait,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {wait_milliseconds}")
        try:
            cursor.execute(statement)
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_wait}")
