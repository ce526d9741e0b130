"""An answer that stays open between polls. What the server sends meanwhile waits in the socket, and needs no thread."""

import ssl
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from urllib3 import BaseHTTPResponse
from urllib3.util import wait_for_read


class OpenStream:
    def __init__(self, response: BaseHTTPResponse, batches: Iterator[list[bytes]]) -> None:
        """`batches` gives the lines that each chunk of `response` completes."""
        self._response = response
        self._batches = batches
        self._socket = _socket_of(response)
        # urllib3 has no public way to ask what it has read ahead.
        self._buffer = response._fp.fp  # type: ignore[attr-defined]  # noqa: SLF001
        # If so, only the socket can have news, which is cheaper to ask.
        self._is_drained = False

    @staticmethod
    def can_hold(response: BaseHTTPResponse) -> bool:
        return bool(response.chunked and _socket_of(response))

    def has_news(self, within: float = 0) -> bool:
        """Whether there is something to read. Its end and a broken connection count."""
        try:
            if self._is_drained and not wait_for_read(self._socket, 0):
                return bool(within) and wait_for_read(self._socket, within)
            self._is_drained = not self._has_read_ahead()
            return not self._is_drained or wait_for_read(self._socket, within)
        except (OSError, ValueError):
            return True

    def read(self) -> list[bytes] | None:
        """None at its end. Raises `ClusterError` if it is broken."""
        self._is_drained = False
        return next(self._batches, None)

    def close(self) -> None:
        self._response.close()

    def _has_read_ahead(self) -> bool:
        timeout = self._socket.gettimeout()
        self._socket.settimeout(0)
        try:
            with suppress(ssl.SSLWantReadError):
                return bool(self._buffer.peek(1))
            return False
        finally:
            self._socket.settimeout(timeout)


def _socket_of(response: BaseHTTPResponse) -> Any:
    """None if the server closes the connection after this answer."""
    return getattr(response.connection, "sock", None)
