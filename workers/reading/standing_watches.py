"""The watches that stay open between polls, so that a kind which has not changed costs no request."""

import time
from collections.abc import Collection

from msgspec import Struct

from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.client.open_stream import OpenStream

# Under the idle limit of common load balancers. A connection that dies in silence hides changes for no longer.
LIFE_SECONDS = 55
# The API server answers a watch at once.
_PATIENCE_SECONDS = 3
_FIRST_PAUSE_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 6 * 3600
# These get a new request at each poll, so a broken connection is noticed at once.
_ASKED_AT_EACH_POLL = ("Node", "Pod", "Event")


class StandingWatch(Struct):
    stream: OpenStream
    # How far it has been read.
    cursor: str
    # On the monotonic clock.
    ends_at: float


class StandingWatches:
    """By path. The readers of one poll each use their own, from threads of their own."""

    def __init__(self, connection: Connection, left_out: Collection[str] = _ASKED_AT_EACH_POLL) -> None:
        # The kinds that get none.
        self.left_out = left_out
        self._connection = connection
        self._watches: dict[str, StandingWatch] = {}
        # The server's version at the start of the last poll. All changes up to it have arrived, or should have.
        self.read_up_to = ""
        self._next_try = 0.0
        self._pause: float = _FIRST_PAUSE_SECONDS

    def at(self, path: str, cursor: str) -> StandingWatch | None:
        """The one that goes on from `cursor`. One that was read further belongs to a poll that was never stored."""
        watch = self._watches.get(path)
        now = time.monotonic()
        if (
            watch
            and watch.cursor == cursor
            and now >= self._next_try
            and (now < watch.ends_at or watch.stream.has_news())
        ):
            return watch
        self.end(path)
        return None

    def open(self, path: str, cursor: str) -> StandingWatch | None:
        self.end(path)
        if time.monotonic() < self._next_try:
            return None
        query = {"allowWatchBookmarks": "true", "timeoutSeconds": str(LIFE_SECONDS), "resourceVersion": cursor}
        try:
            stream = self._connection.open_stream(path, _PATIENCE_SECONDS, watch=1, **query)
        except ClusterError as error:
            if error.status:
                raise
            stream = None
        if stream is None:
            # It may only have been slow for a moment. The kinds that notice in one poll count once.
            if time.monotonic() >= self._next_try:
                self.give_up(self._pause)
                self._pause = min(4 * self._pause, _LONGEST_PAUSE_SECONDS)
            return None
        watch = self._watches[path] = StandingWatch(stream, cursor, time.monotonic() + LIFE_SECONDS)
        return watch

    def have_stood_since(self, moment: float) -> bool:
        """Whether there are some, and none was opened after that time on the monotonic clock."""
        ends = [watch.ends_at for watch in self._watches.values()]
        return bool(ends) and max(ends) < moment + LIFE_SECONDS

    def give_up(self, seconds: float = _LONGEST_PAUSE_SECONDS) -> None:
        """Some gateways hold an answer back until it is complete. Only short watches work through those."""
        self._next_try = time.monotonic() + seconds

    def end(self, path: str) -> None:
        if watch := self._watches.pop(path, None):
            watch.stream.close()

    def close(self) -> None:
        for path in list(self._watches):
            self.end(path)
