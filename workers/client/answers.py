"""Read an API server's answers within limits of size and time, and say in plain words why one failed."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import msgspec
import urllib3
from isal import igzip_lib
from urllib3 import exceptions

from health.text.words import one_line
from workers.client.errors import ClusterError

# For a whole answer, so that one which trickles ends too.
REQUEST_SECONDS = 40
_REFUSAL_SECONDS = 5
LARGEST_ANSWER = 512 * 2**20
LARGEST_LINE = 16 * 2**20
READ_SIZE = 2**18
CAUSES = {401: "unauthorized", 403: "forbidden"}


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class AnswerReader:
    def __init__(self, server: str) -> None:
        self._server = server

    @contextmanager
    def errors_explained(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.HTTPError, OSError) as error:
            raise self._failure(error) from error

    def lines_in(self, chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
        """It reads on while a line is incomplete, unless that chunk has completed another."""
        rest = b""
        for chunk in chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            if lines:
                yield list(filter(None, lines))
            self._refuse_beyond(LARGEST_LINE, len(rest))
        if rest.strip():
            raise self._unreachable("its answer was cut short")

    def body(self, response: urllib3.BaseHTTPResponse, patience: float | None) -> bytes:
        chunks, size = [], 0
        is_gzipped = response.headers.get("Content-Encoding") == "gzip"
        for chunk in self.chunks(response, patience, decode=not is_gzipped):
            chunks.append(chunk)
            size += len(chunk)
            self._refuse_beyond(LARGEST_ANSWER, size)
        return self._inflated(b"".join(chunks)) if is_gzipped else b"".join(chunks)

    def _inflated(self, packed: bytes) -> bytes:
        """With urllib3's zlib, this would be a fifth of a `check`."""
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
        # A buffer that has to grow costs twice as much as the inflating.
        stated_size = min(int.from_bytes(packed[-4:], "little"), LARGEST_ANSWER)
        try:
            body = inflater.decompress(packed, stated_size + 1)
            if not inflater.eof:
                body += inflater.decompress(b"", LARGEST_ANSWER + 1 - len(body))
        except igzip_lib.IsalError as error:  # type: ignore[misc]
            raise self._unreachable("its answer is damaged") from error
        self._refuse_beyond(LARGEST_ANSWER, len(body))
        if not inflater.eof:
            raise self._unreachable("its answer was cut short")
        return body

    def _refuse_beyond(self, limit: int, size: int) -> None:
        if size > limit:
            raise self._unreachable(f"an answer was larger than {limit >> 20} MiB")

    def chunks(
        self, response: urllib3.BaseHTTPResponse, patience: float | None, *, decode: bool = True
    ) -> Iterator[bytes]:
        limit = patience or REQUEST_SECONDS
        deadline = time.monotonic() + limit
        while chunk := response.read1(READ_SIZE, decode_content=decode):
            if time.monotonic() > deadline:
                raise self._unreachable(f"an answer took over {limit:g} s")
            yield chunk

    def refusal(self, response: urllib3.BaseHTTPResponse) -> ClusterError:
        try:
            message = msgspec.json.decode(self.body(response, _REFUSAL_SECONDS), type=Status).message
        except (ValueError, ClusterError):
            response.close()
            message = response.reason or ""
        response.release_conn()
        wait = response.headers.get("Retry-After", "")
        return ClusterError(
            CAUSES.get(response.status, "unreachable"),
            f"{self._server} answered {response.status}: {one_line(message, 300)}",
            status=response.status,
            retry_after=timedelta(seconds=int(wait[:6]) if wait.isdecimal() else response.status == 429),
        )

    def _failure(self, error: Exception) -> ClusterError:
        if isinstance(error, exceptions.ProxyError):
            return self._unreachable("the proxy can't be reached or refuses the connection")
        if isinstance(error, exceptions.NameResolutionError):
            return self._unreachable("its name does not resolve")
        if isinstance(error, exceptions.NewConnectionError):
            return self._unreachable(getattr(error.__cause__, "strerror", None) or "no connection")
        if isinstance(error, exceptions.TimeoutError | TimeoutError):
            return self._unreachable("it did not answer in time")
        if isinstance(error, exceptions.SSLError):
            return self._unreachable(f"TLS failed: {one_line(str(error), 200)}")
        return self._unreachable("its answer was cut short")

    def _unreachable(self, reason: str) -> ClusterError:
        return ClusterError("unreachable", f"Can't read from {self._server}: {reason}.")


def date_of(response: urllib3.BaseHTTPResponse) -> datetime:
    try:
        return parsedate_to_datetime(response.headers.get("Date", "")).astimezone(UTC)
    except ValueError:
        return datetime.now(UTC)
