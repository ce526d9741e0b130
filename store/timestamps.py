"""Read PostgreSQL's timestamps. Django's own loader parses them in Python, which takes ten times as long."""

from datetime import UTC, datetime

from psycopg.abc import Buffer
from psycopg.adapt import Loader


class TimestampLoader(Loader):
    # Django sets this on the connection, and keeps a loader that names the same.
    timezone = UTC

    def load(self, data: Buffer) -> datetime:
        return datetime.fromisoformat(str(data, "ascii"))
