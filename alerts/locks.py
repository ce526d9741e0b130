"""One process at a time. The lock goes with its holder, so a killed one delays nobody. A frozen one loses it."""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.db import connection, transaction

from store.apps import FROZEN_AFTER_SECONDS


@contextmanager
def exclusive(job: str) -> Iterator[bool]:
    """Gives False at once if another has the job.

    On PostgreSQL the block is one transaction, which the server ends if its holder freezes. On SQLite a holder that
    wakes up goes on, so it must check as it writes that nobody has done its work.
    """
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [zlib.crc32(f"kubevitals {job}".encode())])
            yield cursor.fetchone()[0]
        return
    # SQLite's own lock would stop all polls meanwhile. Its users share a machine.
    path = Path(f"{connection.settings_dict['NAME']}-{job}.lock")
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.utime(file.fileno())
            is_ours = True
        except BlockingIOError:
            is_ours = False
            with suppress(FileNotFoundError):
                if abs(time.time() - path.stat().st_mtime) > FROZEN_AFTER_SECONDS:
                    # The holder keeps its lock, on a file that nobody will open again.
                    path.unlink()
        yield is_ours
