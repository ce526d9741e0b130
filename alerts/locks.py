"""One process at a time. The lock goes with its holder, so a killed one delays nobody, and no clock is involved."""

import fcntl
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import connection, transaction


@contextmanager
def exclusive(job: str) -> Iterator[bool]:
    """Gives False at once if another has the job. On PostgreSQL the block is also one transaction."""
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [zlib.crc32(f"kubevitals {job}".encode())])
            yield cursor.fetchone()[0]
        return
    # SQLite's own lock would stop all polls while a mail server takes its time. Its users share a machine.
    with Path(f"{connection.settings_dict['NAME']}-{job}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = True
        except BlockingIOError:
            is_ours = False
        yield is_ours
